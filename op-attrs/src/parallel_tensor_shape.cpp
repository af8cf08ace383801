#include <shardwise/op-attrs/parallel_tensor_shape.h>

#include "shape_checks.h"

namespace shardwise {

Status validate(ParallelTensorShape const& shape) {
  ShapeError error = detail::NEW_ERROR;
  return check_shape(shape, -1, error) ? Status{} : tl::unexpected{error};
}

ParallelTensorShape lift_to_parallel(TensorShape const& shape) {
  return {shape.dims.map([](std::int64_t size) { return ShardParallelDim{size, 1}; }), shape.dtype};
}

Result<ParallelTensorShape> lift_to_parallel_with_degrees(TensorShape const& shape, SumDegree sum_degree,
                                                          DiscardCopyDegree discard_copy_degree,
                                                          Dims const& shard_degrees) {
  if (shard_degrees.overflowed()) {
    return refuse(Problem::OVER_LIMIT, "the rank", MAX_RANK);
  }
  if (shard_degrees.size() != shape.rank()) {
    return refuse(Problem::WRONG_RANK, "the shard degrees", shape.rank(), shard_degrees.size());
  }
  ParallelTensorShape lifted = lift_to_parallel(shape);
  for (int dim = 0; dim < shape.rank(); ++dim) {
    lifted.dims[dim].degree = shard_degrees[dim];
  }
  lifted.sum_degree = sum_degree;
  lifted.discard_copy_degree = discard_copy_degree;
  SHARDWISE_TRY(validate(lifted));
  return lifted;
}

TensorShape get_reduced_shape(ParallelTensorShape const& shape) {
  return {shape.dims.map([](ShardParallelDim dim) { return dim.size; }), shape.dtype};
}

TensorShape get_piece_shape(ParallelTensorShape const& shape) {
  auto const first_piece = [](ShardParallelDim dim) {
    return dim.size > 0 && dim.degree > 0 ? ceil_div(dim.size, dim.degree) : 0;
  };
  return {shape.dims.map(first_piece), shape.dtype};
}

Dims get_shard_degrees(ParallelTensorShape const& shape) {
  return shape.dims.map([](ShardParallelDim dim) { return dim.degree; });
}

std::int64_t get_num_pieces(ParallelTensorShape const& shape) {
  std::int64_t pieces = shape.sum_degree.value * shape.discard_copy_degree.value;
  for (ShardParallelDim const dim : shape.dims) {
    pieces *= dim.degree;
  }
  return pieces;
}

ParallelTensorShape get_gradient_shape(ParallelTensorShape shape) {
  std::swap(shape.sum_degree.value, shape.discard_copy_degree.value);
  return shape;
}

}  // namespace shardwise
