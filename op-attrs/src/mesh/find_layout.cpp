#include "engine/roles.h"
#include "mesh/axis_cuts.h"
#include "mesh/operand_placing.h"

namespace shardwise {
namespace {

/// With a level for each mesh axis, so that the outputs are cut as the mesh cuts them.
ParallelTensorShape get_nested_shape(MeshLayout const& layout, ParallelTensorShape shape) {
  for (int dim = 0; dim < shape.rank(); ++dim) {
    if (shape.dims[dim].degree > 1) {
      set_cut(shape, dim, get_nested_cut(layout, get_cut_order(layout.placements, dim)));
    }
  }
  return shape;
}

/// The grid axis that the inputs' placements on a mesh axis point to. Placing the operands checks it.
int find_grid_axis(Signature const& signature, TaskGrid const& grid, std::span<MeshLayout const> inputs,
                   int axis) {
  auto const count = static_cast<int>(inputs.size());
  int const copy_axis = grid.degrees.size() - 1;
  for (int index = 0; index < count; ++index) {
    if (Placement const& placement = inputs[index].placements[axis]; placement.kind == PlacementKind::SHARD) {
      int const factor = signature.input_at(index).axes[placement.dim].factor;
      return factor == NO_FACTOR ? copy_axis : factor;
    }
  }
  for (int set_axis = signature.factors.size(); set_axis < copy_axis; ++set_axis) {
    bool fits = grid.degrees[set_axis] > 1;
    for (int index = 0; fits && index < count; ++index) {
      fits = is_partial_along(signature, {false, index}, set_axis) ==
             (inputs[index].placements[axis].kind == PlacementKind::SUM);
    }
    if (fits) {
      return set_axis;
    }
  }
  bool const splits_weights =
      count == signature.first_weight && signature.copies_become != NO_FACTOR && grid.copies() == 1;
  return splits_weights && inputs[0].mesh[axis] > 1 ? signature.copies_become : copy_axis;
}

/// When a mesh axis cuts, as the first input tells that is sharded by all the axes of its grid axis.
std::pair<int, std::ptrdiff_t> get_cut_rank(std::span<MeshLayout const> inputs, MeshAxes const& grid_axes,
                                            int axis) {
  for (MeshLayout const& input : inputs) {
    bool is_cut_by_all = true;
    for (int other = 0; other < grid_axes.size(); ++other) {
      is_cut_by_all &=
          grid_axes[other] != grid_axes[axis] || input.placements[other].kind == PlacementKind::SHARD;
    }
    if (is_cut_by_all) {
      int const dim = input.placements[axis].dim;
      MeshAxes const order = get_cut_order(input.placements, dim);
      return {dim, std::find(order.begin(), order.end(), axis) - order.begin()};
    }
  }
  return {};
}

/// The shapes that the grid implies. Where derived weights put copies to use, each mesh axis cuts them in
/// turn.
Result<Parallelization> get_operands(Signature const& signature, TaskGrid const& grid,
                                     std::span<MeshLayout const> inputs, MeshAxes const& grid_axes,
                                     Allowances allowances) {
  Cut derived;
  for (int axis = 0; axis < grid_axes.size() && std::ssize(inputs) == signature.first_weight; ++axis) {
    if (grid_axes[axis] == signature.copies_become) {
      derived.push_back({inputs[0].mesh[axis]});
    }
  }
  if (derived.size() > 1) {
    PlacedLevels levels = grid.levels;
    replace_cut(levels, signature.copies_become, derived);
    return get_parallelization(signature, grid.degrees, levels, allowances);
  }
  SHARDWISE_ASSIGN(std::vector<ParallelTensorShape> outputs, get_output_shapes(signature, grid));
  return Parallelization{get_input_shapes(signature, grid), std::move(outputs), grid};
}

/// Placing an operand leaves out blocks that make no difference to its pieces.
bool holds_same_pieces(MeshLayout const& given, MeshLayout const& placed) {
  auto const get_order = [](Placement placement) {
    placement.blocks = {};
    return placement;
  };
  return given == placed || (given.placements.map(get_order) == placed.placements.map(get_order) &&
                             get_parallel_shape(given) == get_parallel_shape(placed));
}

}  // namespace

Result<std::vector<ParallelTensorShape>> get_parallel_shapes(std::span<MeshLayout const> layouts) {
  std::vector<ParallelTensorShape> shapes;
  shapes.reserve(layouts.size());
  for (MeshLayout const& layout : layouts) {
    if (layout.mesh != layouts[0].mesh) {
      return refuse(Problem::LAYOUTS_UNRELATED, "meshes");
    }
    SHARDWISE_ASSIGN(shapes.emplace_back(), get_parallel_shape(layout));
  }
  return shapes;
}

Result<OperatorLayout> find_layout(Signature const& signature, std::span<MeshLayout const> inputs,
                                   Allowances allowances) {
  SHARDWISE_ASSIGN(std::vector<ParallelTensorShape> shapes, get_parallel_shapes(inputs));
  std::vector<MeshLayout> simplest(inputs.size());
  for (std::size_t index = 0; index < inputs.size(); ++index) {
    simplest[index] = simplify(inputs[index]);
    shapes[index] = get_nested_shape(simplest[index], shapes[index]);
  }
  TaskGrid grid;
  if (ShapeError error; !validate_inputs(shapes, allowances, error) ||
                        !find_task_grid(signature, shapes, allowances, grid, error)) {
    return blame(signature, tl::unexpected{error});
  }
  SHARDWISE_TRY(require_no_communication(signature, "layout on a fixed mesh"));

  Mesh const mesh = inputs.empty() ? Mesh{} : inputs[0].mesh;
  MeshAxes grid_axes;
  GridPosition degrees = GridPosition::filled(grid.degrees.size(), 1);
  for (int axis = 0; axis < mesh.size(); ++axis) {
    grid_axes.push_back(find_grid_axis(signature, grid, simplest, axis));
    degrees[grid_axes.back()] *= mesh[axis];
  }
  if (degrees == grid.degrees) {
    SHARDWISE_ASSIGN(Parallelization const operands,
                     get_operands(signature, grid, inputs, grid_axes, allowances));
    OperatorLayout layout{{}, {}, operands.grid, grid_axes, {}};
    OperandPlacer::add_operands(operands, mesh, layout);
    layout.cut_order =
        sort_by_grid_axis(grid_axes, [&](int axis) { return get_cut_rank(simplest, grid_axes, axis); });
    if (OperandPlacer{signature}.place(layout) && OperandPlacer::has_pieces(layout, operands) &&
        std::equal(simplest.begin(), simplest.end(), layout.inputs.begin(), holds_same_pieces)) {
      return layout;
    }
  }
  return blame(signature, refuse(Problem::MESH_AXES_DISAGREE, {}));
}

}  // namespace shardwise
