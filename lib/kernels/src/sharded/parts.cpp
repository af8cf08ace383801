#include "sharded/parts.h"

namespace shardwise::kernels {
namespace {

/// The windows whose whole reach within the input lies in `owned`.
Range get_interior_windows(PoolAxis const& axis, Range owned) {
  return {owned.begin == 0 ? 0 : axis.get_windows_meeting({0, owned.begin}).end,
          owned.end == axis.input_size ? axis.output_size
                                       : axis.get_windows_meeting({owned.end, axis.input_size}).begin};
}

}  // namespace

TaskParts get_parts(ShardedPool const& pool, int64_t task) {
  TaskPieces const& pieces = pool.tasks()[task];
  Box const& owned = pieces.inputs[0].box;
  Box const& made = pieces.outputs[0].box;
  PoolProblem const whole =
      make_problem(pool.attrs(), get_reduced_shape(pool.input()), get_reduced_shape(pool.output()));
  PoolProblem const sized = make_problem(pool.attrs(), pool.input_piece(task), pool.output_piece(task));
  int const first_axis = 3 - (owned.size() - 2);
  int const first_dim =
      std::visit([](auto const& attrs) { return get_first_spatial_dim(attrs.layout); }, pool.attrs());
  auto const get_dim = [&](int axis) { return first_dim + axis - first_axis; };

  auto const make_part = [&](Box const& makes, bool is_interior) {
    Part part{owned, makes, sized};
    for (int axis = first_axis; axis <= WIDTH; ++axis) {
      PoolAxis const& global = whole.axes[axis];
      int const dim = get_dim(axis);
      if (!is_interior) {
        part.reads[dim] = get_needed_range(global.window, global.input_size, makes[dim]);
      }
      part.problem.axes[axis] = crop(global, part.reads[dim], makes[dim]);
    }
    return part;
  };

  // The borders are peeled off axis by axis, so the corners belong to the outer axes.
  TaskParts parts;
  Box rest = made;
  for (int axis = first_axis; axis <= WIDTH; ++axis) {
    int const dim = get_dim(axis);
    if (owned[dim].contains(pieces.reads[0][dim])) {
      continue;
    }
    Range const inner = intersect(made[dim], get_interior_windows(whole.axes[axis], owned[dim]));
    if (inner.empty()) {
      parts.borders.push_back(make_part(rest, false));
      return parts;
    }
    for (Range const side : {Range{made[dim].begin, inner.begin}, Range{inner.end, made[dim].end}}) {
      if (!side.empty()) {
        rest[dim] = side;
        parts.borders.push_back(make_part(rest, false));
      }
    }
    rest[dim] = inner;
  }
  parts.interior = make_part(rest, true);
  return parts;
}

}  // namespace shardwise::kernels
