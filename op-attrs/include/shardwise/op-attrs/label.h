#pragma once

#include <array>
#include <bit>
#include <compare>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace shardwise {

/// A short name held by value, so that errors and signatures own their text and still never allocate.
class Label {
 public:
  static constexpr std::size_t MAX_LENGTH = 23;

  constexpr Label() = default;

  template <std::size_t N>
  [[gnu::always_inline]] constexpr Label(char const (&literal)[N]) : words_(pack({literal, N - 1})) {
    static_assert(N <= MAX_LENGTH + 1, "a label has at most 23 characters");
  }

  /// Keeps the first `MAX_LENGTH` characters.
  constexpr explicit Label(std::string_view text) : words_(pack(text.substr(0, MAX_LENGTH))) {}

  std::string_view view() const { return reinterpret_cast<char const*>(words_.data()); }
  constexpr bool empty() const { return words_[0] == 0; }
  constexpr Label copy_members() const { return {words_[0], words_[1], words_[2]}; }

  constexpr bool operator==(Label const&) const = default;
  std::strong_ordering operator<=>(Label const& other) const { return view() <=> other.view(); }

 private:
  using Words = std::array<std::uint64_t, (MAX_LENGTH + 1) / 8>;

  constexpr Label(std::uint64_t first, std::uint64_t second, std::uint64_t third)
      : words_{first, second, third} {}

  // A literal folds to whole words. Written letter by letter, a label stalls the load that copies it.
  [[gnu::always_inline]] static constexpr Words pack(std::string_view text) {
    Words words{};
#ifndef __CUDACC__
#pragma GCC unroll 24
#endif
    for (std::size_t i = 0; i < text.size(); ++i) {
      std::size_t const byte = std::endian::native == std::endian::little ? i % 8 : 7 - i % 8;
      words[i / 8] |= std::uint64_t{static_cast<unsigned char>(text[i])} << (8 * byte);
    }
    return words;
  }

  Words words_{};
};

}  // namespace shardwise
