#pragma once

#include <bit>

#include <shardwise/op-attrs/inline_vector.h>

namespace shardwise {

/// A set of small indices: inputs, dimensions or factors. It ignores those that are not from 0 to 31.
class IndexSet {
 public:
  static constexpr int CAPACITY = 32;

  class Iterator {
   public:
    constexpr explicit Iterator(std::uint32_t left) : left_(left) {}

    constexpr int operator*() const { return std::countr_zero(left_); }
    constexpr void operator++() { left_ &= left_ - 1; }
    constexpr bool operator==(Iterator const&) const = default;

   private:
    std::uint32_t left_;
  };

  constexpr IndexSet() = default;
  constexpr IndexSet(std::initializer_list<int> indices) {
    for (int const index : indices) {
      insert(index);
    }
  }

  constexpr void insert(int index) { bits_ |= bit(index); }
  constexpr bool contains(int index) const { return (bits_ & bit(index)) != 0; }
  constexpr bool empty() const { return bits_ == 0; }
  constexpr int size() const { return std::popcount(bits_); }
  /// Of a set that is not empty.
  constexpr int first() const { return *begin(); }

  constexpr Iterator begin() const { return Iterator{bits_}; }
  constexpr Iterator end() const { return Iterator{0}; }
  InlineVector<int, CAPACITY> list() const { return {begin(), end()}; }

  constexpr IndexSet operator|(IndexSet other) const { return from_bits(bits_ | other.bits_); }
  constexpr IndexSet operator&(IndexSet other) const { return from_bits(bits_ & other.bits_); }
  constexpr IndexSet operator-(IndexSet other) const { return from_bits(bits_ & ~other.bits_); }

  auto operator<=>(IndexSet const&) const = default;

 private:
  static constexpr std::uint32_t bit(int index) {
    auto const place = static_cast<unsigned>(index);
    return std::uint32_t{place < CAPACITY} << (place % CAPACITY);
  }
  static constexpr IndexSet from_bits(std::uint32_t bits) {
    IndexSet set;
    set.bits_ = bits;
    return set;
  }

  std::uint32_t bits_ = 0;
};

template <>
inline constexpr bool IS_PRINTABLE<IndexSet> = true;

inline std::string to_string(IndexSet set) {
  return detail::print_list(set);
}

}  // namespace shardwise

template <>
struct std::hash<shardwise::IndexSet> : shardwise::ValueHash {};
