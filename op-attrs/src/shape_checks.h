#pragma once

#include <shardwise/op-attrs/parallel_tensor_shape.h>

namespace shardwise {

/// Multiplies in place, and says whether the product fits.
inline bool multiply(std::int64_t& product, std::int64_t factor) {
  return !__builtin_mul_overflow(product, factor, &product);
}

inline std::int64_t count_pieces(ParallelTensorShape const& shape) {
  std::int64_t pieces = shape.sum_degree.value * shape.discard_copy_degree.value;
  for (ShardParallelDim const dim : shape.dims) {
    pieces *= dim.degree;
  }
  return pieces;
}

/// `validate`, inline for the engine, naming the input at fault.
inline Status check_shape(ParallelTensorShape const& shape, int operand) {
  auto const at = [&](int dim) { return Place{{}, operand, dim}; };
  if (shape.dims.overflowed()) [[unlikely]] {
    return refuse_at(at(-1), Problem::OVER_LIMIT, "the rank", MAX_RANK);
  }
  if (!is_known(shape.dtype)) [[unlikely]] {
    return refuse_at(at(-1), Problem::UNSUITABLE_TYPE, "a known type", shape.dtype);
  }
  std::int64_t elements = 1;
  std::int64_t pieces = 1;
  for (int dim = 0; dim < shape.rank(); ++dim) {
    auto const [size, degree] = shape.dims[dim];
    if (size < 1) [[unlikely]] {
      return refuse_at(at(dim), Problem::SIZE_TOO_SMALL, {}, size, 1);
    }
    if (!multiply(elements, size)) [[unlikely]] {
      return refuse_at(at(-1), Problem::COUNT_OVERFLOWS, "elements");
    }
    if (degree != 1) {
      if (degree < 1) [[unlikely]] {
        return refuse_at(at(dim), Problem::DEGREE_NOT_POSITIVE, "shard", degree);
      }
      if (!splits_into(size, degree)) {
        return refuse_at(at(dim), Problem::EMPTY_SHARD, {}, size, degree);
      }
      pieces *= degree;
    }
  }
  if (shape.sum_degree.value < 1) [[unlikely]] {
    return refuse_at(at(-1), Problem::DEGREE_NOT_POSITIVE, "sum", shape.sum_degree.value);
  }
  if (shape.discard_copy_degree.value < 1) [[unlikely]] {
    return refuse_at(at(-1), Problem::DEGREE_NOT_POSITIVE, "discard-copy", shape.discard_copy_degree.value);
  }
  if (!multiply(pieces, shape.sum_degree.value) || !multiply(pieces, shape.discard_copy_degree.value))
      [[unlikely]] {
    return refuse_at(at(-1), Problem::COUNT_OVERFLOWS, "pieces");
  }
  if (shape.dtype == DataType::BOOL && shape.sum_degree.value > 1) [[unlikely]] {
    return refuse_at(at(-1), Problem::PARTIAL_BOOLEANS, {}, shape.sum_degree.value);
  }
  return {};
}

}  // namespace shardwise
