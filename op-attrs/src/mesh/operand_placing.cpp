#include "mesh/operand_placing.h"

#include <utility>

#include "engine/roles.h"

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

/// For a factor whose cut may fall differently on each operand.
bool spread_over_operand(Signature const& signature, OperandRef ref, TaskGrid const& grid, int factor,
                         std::span<int const> axes, MeshLayout& layout) {
  if (!indexes(factor, get_operand(signature, ref))) {
    return true;
  }
  for (int const axis : axes) {
    Placement& placement = layout.placements[axis];
    placement = is_partial_along(signature, ref, factor) ? Placement::sum() : Placement::copy();
  }
  std::optional<SpreadLevels> const levels = spread_cut(signature, ref, factor, grid.get_cut(factor));
  return levels && place_axes(*levels, axes, layout);
}

bool cuts_as(MeshLayout const& layout, ParallelTensorShape const& shape) {
  bool const is_even = std::all_of(shape.dims.begin(), shape.dims.end(), [](ShardParallelDim dim) {
    return dim.degree == 1 || dim.size % dim.degree == 0;
  });
  return (is_even && shape.levels.empty()) || get_parallel_shape(layout) == simplify(shape);
}

/// Calls `visit(ref, operand)` for the inputs and then the outputs, as long as it returns true.
bool for_all_operands(OperatorLayout& layout, auto const& visit) {
  for (bool const is_output : {false, true}) {
    int index = 0;
    for (MeshLayout& operand : is_output ? layout.outputs : layout.inputs) {
      if (!visit(OperandRef{is_output, index++}, operand)) {
        return false;
      }
    }
  }
  return true;
}

}  // namespace

OperandPlacer::OperandPlacer(Signature const& signature) : signature_(signature) {
  int const grid_axes = signature.factors.size() + signature.linear_sets.size() + 1;
  plain_roles_.reserve(static_cast<std::size_t>(signature.input_count() + signature.output_count()) *
                       grid_axes);
  for (bool const is_output : {false, true}) {
    for (int index = 0; index < (is_output ? signature.output_count() : signature.input_count()); ++index) {
      OperandRef const ref{is_output, index};
      for (int axis = 0; axis < grid_axes; ++axis) {
        int const dim = find_dim(get_operand(signature, ref).axes, axis);
        plain_roles_.push_back(dim >= 0                                 ? Placement::shard(dim)
                               : is_partial_along(signature, ref, axis) ? Placement::sum()
                                                                        : Placement::copy());
      }
    }
  }
}

void OperandPlacer::add_operands(Parallelization const& shapes, Mesh const& mesh, OperatorLayout& layout) {
  auto const put_on_mesh = [&](std::vector<ParallelTensorShape> const& operands) {
    std::vector<MeshLayout> layouts;
    layouts.reserve(operands.size());
    for (ParallelTensorShape const& shape : operands) {
      layouts.push_back({get_reduced_shape(shape), mesh, Placements::filled(mesh.size(), {})});
    }
    return layouts;
  };
  layout.inputs = put_on_mesh(shapes.inputs);
  layout.outputs = put_on_mesh(shapes.outputs);
}

bool OperandPlacer::place(OperatorLayout& layout) const {
  MeshAxes const grid_axes = layout.grid_axes;
  Placement const* roles = plain_roles_.data();
  for_all_operands(layout, [&](OperandRef /*ref*/, MeshLayout& operand) {
    for (int axis = 0; axis < grid_axes.size(); ++axis) {
      operand.placements[axis] = roles[grid_axes[axis]];
    }
    roles += layout.grid.degrees.size();
    return true;
  });

  PlacedLevels const& levels = layout.grid.levels;
  for (int const *first = layout.cut_order.begin(), *last = first; first != layout.cut_order.end();
       first = last) {
    int const factor = grid_axes[*first];
    last = std::find_if(first, std::as_const(layout.cut_order).end(),
                        [&](int axis) { return grid_axes[axis] != factor; });
    if (factor >= signature_.factors.size()) {
      break;
    }
    bool const is_plain = has_one_cut(signature_.factors[factor].kind) && std::is_sorted(first, last) &&
                          std::none_of(levels.begin(), levels.end(), [&](PlacedLevel const& placed) {
                            return placed.dim == factor && !is_one_block(placed.level.blocks);
                          });
    if (!is_plain && !for_all_operands(layout, [&](OperandRef ref, MeshLayout& operand) {
          return spread_over_operand(signature_, ref, layout.grid, factor, {first, last}, operand);
        })) {
      return false;
    }
  }
  return true;
}

bool OperandPlacer::has_pieces(OperatorLayout const& layout, Parallelization const& shapes) {
  return std::equal(layout.inputs.begin(), layout.inputs.end(), shapes.inputs.begin(), cuts_as) &&
         std::equal(layout.outputs.begin(), layout.outputs.end(), shapes.outputs.begin(), cuts_as);
}

std::int64_t get_device_task(OperatorLayout const& layout, std::int64_t device) {
  Mesh const& mesh = layout.outputs[0].mesh;
  return get_index_along(mesh, layout.cut_order, unravel(device, mesh));
}

}  // namespace shardwise
