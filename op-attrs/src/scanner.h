#pragma once

#include <charconv>
#include <string>

#include <shardwise/op-attrs/error.h>

namespace shardwise {

constexpr bool is_space(char letter) {
  return letter == ' ' || letter == '\t' || letter == '\r' || letter == '\n';
}

/// Reads the tokens of a one-line notation, with any spaces between them.
class Scanner {
 public:
  /// Errors show `example` as the form to follow.
  Scanner(std::string_view text, std::string_view example) : text_(text), example_(example) {}

  bool at_end() { return rest().empty(); }

  bool accept(std::string_view token) {
    bool const found = rest().starts_with(token);
    position_ += found ? token.size() : 0;
    return found;
  }

  Parsed<void> require(std::string_view token) {
    if (!accept(token)) {
      return expected('\'' + std::string{token} + '\'');
    }
    return {};
  }

  /// The letters, digits and underscores that come next.
  std::string_view peek_word() { return get_leading_word(rest()); }

  /// Whether `token` comes next, and is not just the start of a longer word.
  bool has_word_next(std::string_view token) {
    return rest().starts_with(token) && get_leading_word(rest().substr(token.size())).empty();
  }

  Parsed<std::int64_t> number() {
    std::string_view const digits = rest();
    std::int64_t value = 0;
    auto const [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value);
    if (error != std::errc{}) {
      return expected(error == std::errc::result_out_of_range ? "a number below 2^63" : "a whole number");
    }
    position_ += static_cast<std::size_t>(end - digits.data());
    return value;
  }

  /// A Python string, in which a backslash keeps a quote or a backslash, or starts `\xHH`.
  Parsed<std::string> quoted() {
    char const quote = accept("'") ? '\'' : (accept("\"") ? '"' : '\0');
    std::string value;
    while (quote != '\0' && position_ < text_.size()) {
      char letter = text_[position_++];
      if (letter == quote) {
        return value;
      }
      if (letter == '\\') {
        std::string_view const escape = text_.substr(position_, 3);
        if (unsigned code = 0; escape.size() == 3 && escape[0] == 'x' &&
                               std::from_chars(&escape[1], &escape[1] + 2, code, 16).ptr == &escape[1] + 2) {
          letter = static_cast<char>(code);
          position_ += 3;
        } else if (escape.find_first_of("\\'\"") == 0) {
          letter = text_[position_++];
        } else {
          break;
        }
      }
      value += letter;
    }
    return expected("a name in quotes");
  }

  tl::unexpected<Error> expected(std::string const& what) const {
    return failure(ErrorCode::UNREADABLE, "expected " + what + " at column " + std::to_string(position_ + 1) +
                                              ", as in " + std::string{example_});
  }

 private:
  static std::string_view get_leading_word(std::string_view text) {
    return text.substr(
        0, text.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_"));
  }

  std::string_view rest() {
    while (position_ < text_.size() && is_space(text_[position_])) {
      ++position_;
    }
    return text_.substr(position_);
  }

  std::string_view text_;
  std::string_view example_;
  std::size_t position_ = 0;
};

}  // namespace shardwise
