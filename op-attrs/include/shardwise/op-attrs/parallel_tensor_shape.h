#pragma once

#include <string_view>

#include <shardwise/op-attrs/allowances.h>
#include <shardwise/op-attrs/cut.h>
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
  /// For the dimensions whose cut is not plain. Use `get_cut` and `set_cut`.
  PlacedLevels levels{};

  int rank() const { return dims.size(); }

  auto operator<=>(ParallelTensorShape const&) const = default;
  static constexpr auto fields() {
    using S = ParallelTensorShape;
    return std::tuple{
        required("dims", &S::dims), required("dtype", &S::dtype), defaulted("sum_degree", &S::sum_degree),
        defaulted("discard_copy_degree", &S::discard_copy_degree), defaulted("levels", &S::levels)};
  }
};

/// As for a `TensorShape`; also that degrees are positive, and the piece count fits. Only with `Cuts::ANY`
/// may a piece be empty.
Status validate(ParallelTensorShape const& shape, Allowances allowances = {});

inline Cut get_cut(ParallelTensorShape const& shape, int dim) {
  return find_cut(shape.levels, dim, shape.dims[dim].degree);
}

/// Sets the dimension's degree too.
void set_cut(ParallelTensorShape& shape, int dim, Cut const& cut);

// Of a shape that is valid with `Cuts::ANY`.
bool has_empty_piece(ParallelTensorShape const& shape);
bool has_blocks(ParallelTensorShape const& shape);
/// The same pieces, with each cut in the fewest levels. Outputs always come so.
ParallelTensorShape simplify(ParallelTensorShape shape);

/// The tensor whole, on one device.
ParallelTensorShape lift_to_parallel(TensorShape const& shape);

Result<ParallelTensorShape> lift_to_parallel_with_degrees(TensorShape const& shape, SumDegree sum_degree,
                                                          DiscardCopyDegree discard_copy_degree,
                                                          Dims const& shard_degrees,
                                                          Allowances allowances = {});

/// The tensor that the pieces stand for.
TensorShape get_reduced_shape(ParallelTensorShape const& shape);

/// The first piece, which is also a largest one: see `get_piece_size`.
TensorShape get_piece_shape(ParallelTensorShape const& shape);

Dims get_shard_degrees(ParallelTensorShape const& shape);

/// The product of all degrees of a valid shape.
std::int64_t get_num_pieces(ParallelTensorShape const& shape);

/// The same shards, with the sum and discard-copy degrees swapped. Only floating-point tensors have a
/// gradient; any other shape stays as it is.
ParallelTensorShape get_gradient_shape(ParallelTensorShape shape);

/// `f32[64/4, 3*64/2, 10/2/2, 112] sum=2 copy=3`
std::string to_string(ParallelTensorShape const& shape);

/// Reads what `to_string` writes. The error gives the column and what was expected there.
Parsed<ParallelTensorShape> parse_shape(std::string_view text);

}  // namespace shardwise
