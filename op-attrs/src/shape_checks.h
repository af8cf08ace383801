#pragma once

#include <shardwise/op-attrs/parallel_tensor_shape.h>

namespace shardwise {

/// Multiplies in place, and says whether the product fits.
inline bool multiply(std::int64_t& product, std::int64_t factor) {
  return !__builtin_mul_overflow(product, factor, &product);
}

/// Turns a count of elements into one of whole bytes, and says whether that fits.
inline bool convert_to_bytes(std::int64_t& count, DataType dtype) {
  int const bits = get_format(dtype).bits;
  count = bits < 8 && count > 0 ? ceil_div(count, 8 / bits) : count;
  return multiply(count, size_of(dtype));
}

/// For a shape with valid sizes and degrees.
bool check_levels(ParallelTensorShape const& shape, Place const& place, Allowances allowances,
                  ShapeError& error);

/// `validate`, naming the input at fault.
inline bool check_shape(ParallelTensorShape const& shape, int operand, Allowances allowances,
                        ShapeError& error) {
  auto const at = [&](int dim) { return Place{{}, operand, dim}; };
  if (shape.dims.overflowed()) {
    return refuse_into(error, at(-1), Problem::OVER_LIMIT, "the rank", MAX_RANK);
  }
  if (!is_known(shape.dtype)) {
    return refuse_into(error, at(-1), Problem::UNSUITABLE_TYPE, "a known type", shape.dtype);
  }
  bool const is_plain = shape.levels.empty() && !shape.levels.overflowed();
  std::int64_t elements = 1;
  std::int64_t pieces = 1;
  for (int dim = 0; dim < shape.rank(); ++dim) {
    auto const [size, degree] = shape.dims[dim];
    if (size < 1) {
      return refuse_into(error, at(dim), Problem::SIZE_TOO_SMALL, {}, size, 1);
    }
    if (!multiply(elements, size)) {
      return refuse_into(error, at(-1), Problem::COUNT_OVERFLOWS, "elements");
    }
    if (degree == 1) {
      continue;
    }
    if (degree < 1) {
      return refuse_into(error, at(dim), Problem::DEGREE_NOT_POSITIVE, "shard", degree);
    }
    if (is_plain && !allowances.any_cut && !splits_into(size, degree)) {
      return refuse_unless(Cuts::ANY, error, at(dim), Problem::EMPTY_SHARD, {}, size, degree);
    }
    if (!multiply(pieces, degree)) {
      return refuse_into(error, at(-1), Problem::COUNT_OVERFLOWS, "pieces");
    }
  }
  std::int64_t const sum = shape.sum_degree.value;
  std::int64_t const copies = shape.discard_copy_degree.value;
  if (sum < 1) {
    return refuse_into(error, at(-1), Problem::DEGREE_NOT_POSITIVE, "sum", sum);
  }
  if (copies < 1) {
    return refuse_into(error, at(-1), Problem::DEGREE_NOT_POSITIVE, "discard-copy", copies);
  }
  if (!multiply(pieces, sum) || !multiply(pieces, copies)) {
    return refuse_into(error, at(-1), Problem::COUNT_OVERFLOWS, "pieces");
  }
  if (shape.dtype == DataType::BOOL && sum > 1) {
    return refuse_into(error, at(-1), Problem::PARTIAL_BOOLEANS, {}, sum);
  }
  return is_plain || check_levels(shape, at(-1), allowances, error);
}

/// Refuses the first dimension of a valid shape that has an empty piece.
bool check_no_piece_is_empty(ParallelTensorShape const& shape, Place place, ShapeError& error);

}  // namespace shardwise
