#pragma once

#include <string_view>

#include <shardwise/op-attrs/tensor_shape.h>

namespace shardwise {

/// How many terms add up to the tensor's value.
struct SumDegree {
  std::int64_t value = 1;

  auto operator<=>(SumDegree const&) const = default;
  static constexpr auto fields() { return std::tuple{required("value", &SumDegree::value)}; }
};

/// How many identical copies exist.
struct DiscardCopyDegree {
  std::int64_t value = 1;

  auto operator<=>(DiscardCopyDegree const&) const = default;
  static constexpr auto fields() { return std::tuple{required("value", &DiscardCopyDegree::value)}; }
};

/// A dimension's whole size, and the number of slices it is cut into.
struct ShardParallelDim {
  std::int64_t size = 1;
  std::int64_t degree = 1;

  auto operator<=>(ShardParallelDim const&) const = default;
  static constexpr auto fields() {
    return std::tuple{required("size", &ShardParallelDim::size),
                      required("degree", &ShardParallelDim::degree)};
  }
};

struct ParallelTensorShape {
  InlineVector<ShardParallelDim, MAX_RANK> dims{};
  DataType dtype = DataType::F32;
  SumDegree sum_degree{};
  DiscardCopyDegree discard_copy_degree{};

  int rank() const { return dims.size(); }

  auto operator<=>(ParallelTensorShape const&) const = default;
  static constexpr auto fields() {
    using S = ParallelTensorShape;
    return std::tuple{required("dims", &S::dims), required("dtype", &S::dtype),
                      defaulted("sum_degree", &S::sum_degree),
                      defaulted("discard_copy_degree", &S::discard_copy_degree)};
  }
};

/// As for a `TensorShape`; also that degrees are positive, no piece is empty, and the piece count fits.
Status validate(ParallelTensorShape const& shape);

/// The tensor whole, on one device.
ParallelTensorShape lift_to_parallel(TensorShape const& shape);

Result<ParallelTensorShape> lift_to_parallel_with_degrees(TensorShape const& shape, SumDegree sum_degree,
                                                          DiscardCopyDegree discard_copy_degree,
                                                          Dims const& shard_degrees);

/// The tensor that the pieces stand for.
TensorShape get_reduced_shape(ParallelTensorShape const& shape);

/// The first piece, which is also a largest one.
TensorShape get_piece_shape(ParallelTensorShape const& shape);

Dims get_shard_degrees(ParallelTensorShape const& shape);

/// The product of all degrees of a valid shape.
std::int64_t get_num_pieces(ParallelTensorShape const& shape);

/// The same shards, with the sum and discard-copy degrees swapped.
ParallelTensorShape get_gradient_shape(ParallelTensorShape shape);

/// `f32[64/4, 64, 112/2, 112] sum=2 copy=3`
std::string to_string(ParallelTensorShape const& shape);

/// Reads what `to_string` writes. The error gives the column and what was expected there.
Parsed<ParallelTensorShape> parse_shape(std::string_view text);

}  // namespace shardwise
