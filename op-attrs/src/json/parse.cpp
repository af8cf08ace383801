#include <shardwise/op-attrs/json.h>

#include <fmt/format.h>

#include "json/tree_builder.h"

namespace shardwise {
namespace {

/// What people bring from other languages, by its first character.
constexpr std::array<std::pair<std::string_view, std::string_view>, 3> FOREIGN_SYNTAX{{
    {"/#", "JSON has no comments"},
    {"'", "JSON's strings take double quotes"},
    {"TFNI", R"(JSON spells these true, false, null, "inf" and "-inf")"},
}};

bool is_bad_literal(Json::exception const& error) {
  return std::string_view{error.what()}.find("invalid literal") != std::string_view::npos;
}

/// Builds the tree, and finds what the library's own parser lets through or places only by byte offset. It
/// has the members of `nlohmann::json_sax`.
class StrictParser {
 public:
  StrictParser(std::string_view text, TextPosition start) : text_(text), start_(start) {}

  Parsed<Json> parse() {
    // The library would take a NUL for the end, and drop the rest in silence.
    if (std::size_t const nul = text_.find('\0'); nul != std::string_view::npos) {
      fail_at(nul, "a NUL byte; JSON must be saved as UTF-8");
    } else if (Json::sax_parse(text_, this)) {
      return tree_.take();
    }
    return tl::unexpected{error_};
  }

  bool null() { return add(nullptr); }
  bool boolean(bool value) { return add(value); }
  bool number_integer(Json::number_integer_t value) { return add(value); }
  bool number_unsigned(Json::number_unsigned_t value) { return add(value); }
  bool number_float(Json::number_float_t value, std::string const& /*text*/) { return add(value); }
  bool string(std::string const& value) { return add(value); }
  static bool binary(Json::binary_t const& /*value*/) { return false; }
  bool start_object(std::size_t /*size*/) { return open(Json::value_t::object); }
  bool start_array(std::size_t /*size*/) { return open(Json::value_t::array); }
  bool end_object() { return close(); }
  bool end_array() { return close(); }

  bool key(std::string const& name) { return tree_.add_key(name) || fail_for_repeated(name); }

  bool parse_error(std::size_t bytes_read, std::string const& /*token*/, Json::exception const& error) {
    std::size_t const offset = std::min(bytes_read - 1, text_.size());
    std::size_t const previous = text_.substr(0, offset).find_last_not_of(" \t\r\n");
    if (offset < text_.size() && (text_[offset] == '}' || text_[offset] == ']') &&
        previous != std::string_view::npos && text_[previous] == ',') {
      return fail_at(previous, fmt::format("a trailing comma before '{}'", text_[offset]));
    }
    if (offset < text_.size()) {
      for (auto const& [starts, cause] : FOREIGN_SYNTAX) {
        if (starts.find(text_[offset]) != std::string_view::npos && is_bad_literal(error)) {
          return fail_at(offset, cause);
        }
      }
    }
    // The library's sentence starts with its own identifier and position.
    std::string_view cause = error.what();
    for (std::string_view const separator : {"] ", " - "}) {
      if (std::size_t const at = cause.find(separator); at != std::string_view::npos) {
        cause.remove_prefix(at + separator.size());
      }
    }
    return fail_at(offset, cause.substr(0, 200));
  }

 private:
  bool fail_at(std::size_t offset, std::string_view cause) {
    TextPosition position = start_;
    for (char const letter : text_.substr(0, offset)) {
      position = letter == '\n' ? TextPosition{position.line + 1, 1}
                                : TextPosition{position.line, position.column + 1};
    }
    error_ = fmt::format("line {}, column {}: {}", position.line, position.column, cause);
    return false;
  }

  bool fail_for_repeated(std::string const& name) {
    std::string const path = tree_.get_path();
    error_ = fmt::format("line {}: the key {} appears twice{}{}", start_.line, dump_json(name),
                         path.empty() ? "" : " in ", path);
    return false;
  }

  bool fail_for_depth() {
    error_ = fmt::format("line {}: the nesting is past the limit of {}", start_.line, MAX_JSON_DEPTH);
    return false;
  }

  template <typename Value>
  bool add(Value const& value) {
    tree_.add(value);
    return true;
  }

  bool open(Json::value_t kind) {
    if (tree_.depth() == MAX_JSON_DEPTH) {
      return fail_for_depth();
    }
    tree_.open(kind);
    return true;
  }

  bool close() {
    tree_.close();
    return true;
  }

  std::string_view text_;
  TextPosition start_;
  TreeBuilder tree_;
  std::string error_;
};

}  // namespace

Parsed<Json> parse_json(std::string_view text, TextPosition start) {
  return StrictParser{text, start}.parse();
}

}  // namespace shardwise
