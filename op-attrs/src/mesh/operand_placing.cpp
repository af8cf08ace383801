#include "mesh/operand_placing.h"

#include "engine/roles.h"
#include "mesh/axis_cuts.h"

namespace shardwise {
namespace {

/// Gives the mesh axes of one factor, in their order, to the levels into which its cut falls in an operand.
/// False if an axis would span two levels.
bool place_axes(SpreadLevels levels, std::span<int const> axes, MeshLayout& layout) {
  PlacedLevel* next = levels.begin();
  for (int const axis : axes) {
    next =
        std::find_if(next, levels.end(), [](PlacedLevel const& placed) { return placed.level.degree > 1; });
    if (next == levels.end() || next->level.degree % layout.mesh[axis] != 0) {
      return false;
    }
    next->level.degree /= layout.mesh[axis];
    if (next->dim != NO_DIM) {
      MeshAxes order = get_cut_order(layout.placements, next->dim);
      order.push_back(axis);
      layout.placements[axis].blocks = next->level.blocks;
      set_cut_order(layout.placements, next->dim, order);
    }
  }
  return true;
}

bool place_operand(Signature const& signature, OperandRef ref, OperatorLayout const& tasks,
                   MeshLayout& layout) {
  for (int const grid_axis : tasks.grid_axes) {
    layout.placements.push_back(is_partial_along(signature, ref, grid_axis) ? Placement::sum()
                                                                            : Placement::copy());
  }
  for (int const* first = tasks.cut_order.begin(); first != tasks.cut_order.end();) {
    int const factor = tasks.grid_axes[*first];
    int const* const last =
        std::find_if(first, tasks.cut_order.end(), [&](int axis) { return tasks.grid_axes[axis] != factor; });
    if (indexes(factor, get_operand(signature, ref))) {
      std::optional<SpreadLevels> const levels =
          spread_cut(signature, ref, factor, tasks.grid.get_cut(factor));
      if (!levels || !place_axes(*levels, {first, last}, layout)) {
        return false;
      }
    }
    first = last;
  }
  return true;
}

/// Each mesh axis is a level of its own, which may make other pieces than the grid's fewer levels do.
bool has_pieces(MeshLayout const& layout, ParallelTensorShape const& shape) {
  bool const is_even = std::all_of(shape.dims.begin(), shape.dims.end(), [](ShardParallelDim dim) {
    return dim.degree == 1 || dim.size % dim.degree == 0;
  });
  return (is_even && shape.levels.empty()) || get_parallel_shape(layout) == simplify(shape);
}

}  // namespace

std::optional<OperatorLayout> place_operands(Signature const& signature, Parallelization const& shapes,
                                             Mesh const& mesh, MeshAxes const& grid_axes,
                                             MeshAxes const& cut_order) {
  OperatorLayout layout{{}, {}, shapes.grid, grid_axes, cut_order};
  for (bool const is_output : {false, true}) {
    std::vector<ParallelTensorShape> const& wanted = is_output ? shapes.outputs : shapes.inputs;
    std::vector<MeshLayout>& placed = is_output ? layout.outputs : layout.inputs;
    placed.reserve(wanted.size());
    for (ParallelTensorShape const& shape : wanted) {
      MeshLayout operand{get_reduced_shape(shape), mesh};
      if (!place_operand(signature, {is_output, static_cast<int>(placed.size())}, layout, operand) ||
          !has_pieces(operand, shape)) {
        return std::nullopt;
      }
      placed.push_back(operand);
    }
  }
  return layout;
}

std::int64_t get_device_task(OperatorLayout const& layout, std::int64_t device) {
  Mesh const& mesh = layout.outputs[0].mesh;
  return get_index_along(mesh, layout.cut_order, unravel(device, mesh));
}

}  // namespace shardwise
