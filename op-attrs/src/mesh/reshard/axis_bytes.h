#pragma once

#include <bit>
#include <cstdint>

namespace shardwise {

/// A set of mesh axes, with a bit for each. It can index a table.
using AxisSet = unsigned;

constexpr AxisSet only(int axis) {
  return 1U << axis;
}

constexpr bool has_several(AxisSet axes) {
  return (axes & (axes - 1)) != 0;
}

/// Calls `visit(axis)` in ascending order.
template <typename Visit>
constexpr void for_each_axis(AxisSet axes, Visit const& visit) {
  for (; axes != 0; axes &= axes - 1) {
    visit(std::countr_zero(axes));
  }
}

/// Quicker than `std::popcount` on processors that need not have an instruction for it.
constexpr int count_axes(AxisSet axes) {
  constexpr std::uint64_t BITS_OF_NIBBLES = 0x4332322132212110;
  return static_cast<int>((BITS_OF_NIBBLES >> (axes % 16 * 4) & 15) +
                          (BITS_OF_NIBBLES >> (axes / 16 * 4) & 15));
}

/// A number below 128 for each of up to 8 mesh axes, in one word, so that all are compared at once.
class AxisBytes {
 public:
  static constexpr int LIMIT = 128;

  constexpr AxisBytes() = default;
  static constexpr AxisBytes filled(int value) { return AxisBytes{ONES * static_cast<std::uint64_t>(value)}; }

  constexpr int operator[](int axis) const { return static_cast<std::uint8_t>(word_ >> (8 * axis)); }
  constexpr void set(int axis, int value) {
    word_ ^= static_cast<std::uint64_t>((*this)[axis] ^ value) << (8 * axis);
  }

  constexpr AxisSet find_differences(AxisBytes other) const {
    return gather(mark_above(word_ ^ other.word_, 0));
  }
  constexpr AxisSet find(int value) const { return find_differences(filled(value)) ^ 0xff; }
  constexpr AxisSet find_above(int value) const { return gather(mark_above(word_, value)); }
  /// Whether each axis has its number in one of the three.
  constexpr bool is_made_of(AxisBytes a, AxisBytes b, AxisBytes c) const {
    return (mark_above(word_ ^ a.word_, 0) & mark_above(word_ ^ b.word_, 0) &
            mark_above(word_ ^ c.word_, 0)) == 0;
  }

  constexpr std::uint64_t word() const { return word_; }
  constexpr bool operator==(AxisBytes const&) const = default;

 private:
  static constexpr std::uint64_t ONES = 0x0101010101010101;

  constexpr explicit AxisBytes(std::uint64_t word) : word_(word) {}

  /// The top bit of each byte that is above `most`.
  static constexpr std::uint64_t mark_above(std::uint64_t word, int most) {
    return (word + filled(LIMIT - 1 - most).word_) & (ONES << 7);
  }
  /// The product moves each byte's top bit to its place in the last byte.
  static constexpr AxisSet gather(std::uint64_t marks) {
    return static_cast<AxisSet>(marks * 0x0002040810204081 >> 56);
  }

  std::uint64_t word_ = 0;
};

}  // namespace shardwise
