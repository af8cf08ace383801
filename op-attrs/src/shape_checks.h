#pragma once

#include <shardwise/op-attrs/parallel_tensor_shape.h>

#include "engine/outline.h"

namespace shardwise {

/// Multiplies in place, and says whether the product fits.
inline bool multiply(std::int64_t& product, std::int64_t factor) {
  return !__builtin_mul_overflow(product, factor, &product);
}

/// `refuse_into` for a malformed query, which no planner asks twice. A plain outline leaves the error as it
/// was, for the general rules to fill in.
template <typename Outline>
bool reject(ShapeError& error, tl::unexpected<ShapeError> const& refusal) {
  if constexpr (!Outline::IS_PLAIN) {
    error = refusal.value();
  }
  return false;
}

/// `validate`, naming the input at fault.
template <typename Outline = rules::AnyOutline>
bool check_shape(ParallelTensorShape const& shape, int operand, ShapeError& error) {
  auto const at = [&](int dim) { return Place{{}, operand, dim}; };
  if (shape.dims.overflowed()) {
    return reject<Outline>(error, refuse_at(at(-1), Problem::OVER_LIMIT, "the rank", MAX_RANK));
  }
  if (!is_known(shape.dtype)) {
    return reject<Outline>(error, refuse_at(at(-1), Problem::UNSUITABLE_TYPE, "a known type", shape.dtype));
  }
  std::int64_t elements = 1;
  std::int64_t pieces = 1;
  bool const has_valid_dims = rules::for_all(Outline::rank(shape.rank()), [&](int dim) {
    auto const [size, degree] = shape.dims[dim];
    if (size < 1) {
      return reject<Outline>(error, refuse_at(at(dim), Problem::SIZE_TOO_SMALL, {}, size, 1));
    }
    if (!multiply(elements, size)) {
      return reject<Outline>(error, refuse_at(at(-1), Problem::COUNT_OVERFLOWS, "elements"));
    }
    if (degree == 1) {
      return true;
    }
    if (degree < 1) {
      return reject<Outline>(error, refuse_at(at(dim), Problem::DEGREE_NOT_POSITIVE, "shard", degree));
    }
    if (!splits_into(size, degree)) [[unlikely]] {
      return refuse_into(error, at(dim), Problem::EMPTY_SHARD, {}, size, degree);
    }
    pieces *= degree;
    return true;
  });
  if (!has_valid_dims) {
    return false;
  }
  std::int64_t const sum = shape.sum_degree.value;
  std::int64_t const copies = shape.discard_copy_degree.value;
  if (sum < 1) {
    return reject<Outline>(error, refuse_at(at(-1), Problem::DEGREE_NOT_POSITIVE, "sum", sum));
  }
  if (copies < 1) {
    return reject<Outline>(error, refuse_at(at(-1), Problem::DEGREE_NOT_POSITIVE, "discard-copy", copies));
  }
  if (!multiply(pieces, sum) || !multiply(pieces, copies)) {
    return reject<Outline>(error, refuse_at(at(-1), Problem::COUNT_OVERFLOWS, "pieces"));
  }
  if (shape.dtype == DataType::BOOL && sum > 1) [[unlikely]] {
    return refuse_into(error, at(-1), Problem::PARTIAL_BOOLEANS, {}, sum);
  }
  return true;
}

}  // namespace shardwise
