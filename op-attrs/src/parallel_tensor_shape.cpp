#include <shardwise/op-attrs/parallel_tensor_shape.h>

#include <utility>

#include "shape_checks.h"

namespace shardwise {

bool check_levels(ParallelTensorShape const& shape, Place const& place, Allowances allowances,
                  ShapeError& error) {
  if (shape.levels.overflowed()) {
    return refuse_into(error, place, Problem::OVER_LIMIT, "the number of levels", MAX_CUT_LEVELS);
  }
  int previous = -1;
  for (PlacedLevel const& placed : shape.levels) {
    if (placed.dim < std::max(previous, 0) || placed.dim >= shape.rank()) {
      return refuse_into(error, place, Problem::MALFORMED_CUT, "its dimensions");
    }
    if (std::exchange(previous, placed.dim) == placed.dim) {
      continue;
    }
    Cut const cut = get_cut(shape, placed.dim);
    if (Status const valid = validate(cut); !valid) {
      error = valid.error();
      error.operand = place.operand;
      error.dim = placed.dim;
      return false;
    }
    if (get_degree(cut) != shape.dims[placed.dim].degree) {
      return refuse_into(error, {{}, place.operand, placed.dim}, Problem::MALFORMED_CUT, "its degrees");
    }
  }
  return allowances.any_cut || check_no_piece_is_empty(shape, place, error);
}

bool check_no_piece_is_empty(ParallelTensorShape const& shape, Place place, ShapeError& error) {
  for (place.dim = 0; place.dim < shape.rank(); ++place.dim) {
    auto const [size, degree] = shape.dims[place.dim];
    if (Cut const cut = get_cut(shape, place.dim);
        is_plain(cut) ? !splits_into(size, degree) : has_empty_piece(size, cut)) {
      return refuse_unless(Cuts::ANY, error, place,
                           is_plain(cut) ? Problem::EMPTY_SHARD : Problem::EMPTY_INNER_SHARD, {}, size,
                           degree);
    }
  }
  return true;
}

Status validate(ParallelTensorShape const& shape, Allowances allowances) {
  ShapeError error = detail::NEW_ERROR;
  return check_shape(shape, -1, allowances, error) ? Status{} : tl::unexpected{error};
}

void set_cut(ParallelTensorShape& shape, int dim, Cut const& cut) {
  shape.dims[dim].degree = get_degree(cut);
  replace_cut(shape.levels, dim, cut);
}

bool has_empty_piece(ParallelTensorShape const& shape) {
  ShapeError ignored;
  return !check_no_piece_is_empty(shape, {}, ignored);
}

bool has_blocks(ParallelTensorShape const& shape) {
  return std::any_of(shape.levels.begin(), shape.levels.end(), [](PlacedLevel const& placed) {
    return placed.level.degree > 1 && placed.level.blocks.count > 1;
  });
}

ParallelTensorShape simplify(ParallelTensorShape shape) {
  for (int dim = 0; dim < shape.rank() && !shape.levels.empty(); ++dim) {
    set_cut(shape, dim, simplify(shape.dims[dim].size, get_cut(shape, dim)));
  }
  return shape;
}

ParallelTensorShape lift_to_parallel(TensorShape const& shape) {
  return {shape.dims.map([](std::int64_t size) { return ShardParallelDim{size, 1}; }), shape.dtype};
}

Result<ParallelTensorShape> lift_to_parallel_with_degrees(TensorShape const& shape, SumDegree sum_degree,
                                                          DiscardCopyDegree discard_copy_degree,
                                                          Dims const& shard_degrees, Allowances allowances) {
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
  SHARDWISE_TRY(validate(lifted, allowances));
  return lifted;
}

TensorShape get_reduced_shape(ParallelTensorShape const& shape) {
  return {shape.dims.map([](ShardParallelDim dim) { return dim.size; }), shape.dtype};
}

TensorShape get_piece_shape(ParallelTensorShape const& shape) {
  auto const first_piece = [](ShardParallelDim dim) {
    return dim.size > 0 && dim.degree > 0 ? ceil_div(dim.size, dim.degree) : 0;
  };
  TensorShape piece{shape.dims.map(first_piece), shape.dtype};
  if (!shape.levels.empty() && validate(shape, Cuts::ANY)) {
    for (PlacedLevel const& placed : shape.levels) {
      piece.dims[placed.dim] = get_piece_size(shape.dims[placed.dim].size, get_cut(shape, placed.dim), 0);
    }
  }
  return piece;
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
  if (is_floating(shape.dtype)) {
    std::swap(shape.sum_degree.value, shape.discard_copy_degree.value);
  }
  return shape;
}

}  // namespace shardwise
