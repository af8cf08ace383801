#pragma once

#include <cstdint>
#include <string>

#include <shardwise/op-attrs/fields.h>
#include <shardwise/op-attrs/inline_vector.h>

namespace shardwise {

inline constexpr int MAX_RANK = 8;

/// One number for each dimension.
using Dims = InlineVector<std::int64_t, MAX_RANK>;

/// Half-open.
struct Range {
  std::int64_t begin = 0;
  std::int64_t end = 0;

  constexpr std::int64_t size() const { return end - begin; }
  constexpr bool empty() const { return end <= begin; }
  constexpr bool contains(Range other) const { return begin <= other.begin && other.end <= end; }

  auto operator<=>(Range const&) const = default;
  static constexpr auto fields() {
    return std::tuple{required("begin", &Range::begin), required("end", &Range::end)};
  }
};

/// A block of a tensor: one range for each dimension.
using Box = InlineVector<Range, MAX_RANK>;

constexpr Range intersect(Range a, Range b) {
  return {std::max(a.begin, b.begin), std::min(a.end, b.end)};
}

/// Of two boxes of one rank. Some range is empty where they do not overlap.
Box intersect(Box const& a, Box const& b);
Box get_whole_box(Dims const& dims);
Dims get_dims(Box const& box);
std::int64_t get_num_elements(Box const& box);

std::string to_string(Range range);
std::string to_string(Box const& box);

/// The position of element `index`, in row-major order, of an array of these sizes.
template <int Capacity>
InlineVector<std::int64_t, Capacity> unravel(std::int64_t index,
                                             InlineVector<std::int64_t, Capacity> const& sizes) {
  InlineVector<std::int64_t, Capacity> position = sizes;
  for (int axis = sizes.size() - 1; axis >= 0; --axis) {
    position[axis] = index % sizes[axis];
    index /= sizes[axis];
  }
  return position;
}

/// The inverse of `unravel`.
template <int Capacity>
std::int64_t ravel(InlineVector<std::int64_t, Capacity> const& position,
                   InlineVector<std::int64_t, Capacity> const& sizes) {
  std::int64_t index = 0;
  for (int axis = 0; axis < sizes.size(); ++axis) {
    index = index * sizes[axis] + position[axis];
  }
  return index;
}

/// For positive numbers.
constexpr std::int64_t ceil_div(std::int64_t size, std::int64_t divisor) {
  return divisor == 1 ? size : (size - 1) / divisor + 1;
}

/// A dimension is cut every `ceil(size / degree)` elements; this says whether the last piece gets any.
constexpr bool splits_into(std::int64_t size, std::int64_t degree) {
  // Past the square of the degree it always does, which spares a division.
  if (std::int64_t square = 0;
      degree == 1 || (!__builtin_mul_overflow(degree, degree, &square) && square <= size)) {
    return true;
  }
  return degree <= size &&
         static_cast<std::uint64_t>(ceil_div(size, degree)) * static_cast<std::uint64_t>(degree - 1) <
             static_cast<std::uint64_t>(size);
}

/// Slice `index` of those that `step` cuts `size` elements into. Past their end it is empty.
constexpr Range get_slice(std::int64_t size, std::int64_t step, std::int64_t index) {
  // A step is at most twice what an even cut would take, so unsigned numbers hold the products.
  std::uint64_t const begin = static_cast<std::uint64_t>(step) * static_cast<std::uint64_t>(index);
  std::int64_t const first = static_cast<std::int64_t>(std::min(begin, static_cast<std::uint64_t>(size)));
  return {first, first + std::min(step, size - first)};
}

/// Piece `index` of a plain cut.
constexpr Range get_piece_range(std::int64_t size, std::int64_t degree, std::int64_t index) {
  return get_slice(size, ceil_div(size, degree), index);
}

}  // namespace shardwise
