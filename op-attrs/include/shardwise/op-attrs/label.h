#pragma once

#include <array>
#include <compare>
#include <cstddef>
#include <string_view>

namespace shardwise {

/// A short name held by value, so that errors and signatures own their text and still never allocate.
class Label {
 public:
  static constexpr std::size_t MAX_LENGTH = 23;

  constexpr Label() = default;

  template <std::size_t N>
  constexpr Label(char const (&literal)[N]) {
    static_assert(N <= MAX_LENGTH + 1, "a label has at most 23 characters");
    for (std::size_t i = 0; i + 1 < N; ++i) {
      text_[i] = literal[i];
    }
  }

  /// Keeps the first `MAX_LENGTH` characters.
  constexpr explicit Label(std::string_view text) {
    for (std::size_t i = 0; i < text.size() && i < MAX_LENGTH; ++i) {
      text_[i] = text[i];
    }
  }

  constexpr std::string_view view() const { return text_.data(); }
  constexpr bool empty() const { return text_[0] == '\0'; }

  auto operator<=>(Label const&) const = default;

 private:
  std::array<char, MAX_LENGTH + 1> text_{};
};

}  // namespace shardwise
