#include <shardwise/op-attrs/operator_layouts.h>

#include "engine/grid_axes.h"
#include "engine/roles.h"

namespace shardwise {
namespace {

/// Empty where the mesh axes do not fit the operand's degrees.
std::optional<MeshLayout> place_operand(Signature const& signature, OperandRef ref,
                                        ParallelTensorShape const& shape, Mesh const& mesh,
                                        MeshAxes const& grid_axes) {
  Axes const& axes = get_operand(signature, ref).axes;
  MeshLayout layout{get_reduced_shape(shape), mesh};
  // A flattened factor has several dimensions, which its mesh axes use up from the outside in.
  Dims uncut = get_shard_degrees(shape);
  for (int axis = 0; axis < mesh.size(); ++axis) {
    Placement placement =
        is_partial_along(signature, ref, grid_axes[axis]) ? Placement::sum() : Placement::copy();
    for (int dim = 0; dim < axes.size(); ++dim) {
      if (axes[dim].factor == grid_axes[axis] && uncut[dim] > 1) {
        uncut[dim] /= mesh[axis];
        placement = Placement::shard(dim);
        break;
      }
    }
    layout.placements.push_back(placement);
  }
  return get_parallel_shape(layout) == shape ? std::optional{layout} : std::nullopt;
}

std::optional<OperatorLayout> place_operands(Signature const& signature, Parallelization const& shapes,
                                             Mesh const& mesh, MeshAxes const& grid_axes) {
  OperatorLayout layout{{}, {}, shapes.grid, grid_axes};
  for (bool const is_output : {false, true}) {
    std::vector<MeshLayout>& placed = is_output ? layout.outputs : layout.inputs;
    for (ParallelTensorShape const& shape : is_output ? shapes.outputs : shapes.inputs) {
      std::optional<MeshLayout> const operand =
          place_operand(signature, {is_output, static_cast<int>(placed.size())}, shape, mesh, grid_axes);
      if (!operand) {
        return std::nullopt;
      }
      placed.push_back(*operand);
    }
  }
  return layout;
}

/// Gives each mesh axis in turn to every grid axis that has room for it.
class LayoutSearch {
 public:
  /// No axis of the grid goes past its entry in `most`.
  LayoutSearch(Signature const& signature, Mesh const& mesh, Allowances allowances, GridPosition const& most)
      : signature_(signature),
        mesh_(mesh),
        most_(most),
        candidates_(signature, allowances),
        degrees_(GridPosition::filled(most.size(), 1)) {}

  Status visit() {
    if (grid_axes_.size() == mesh_.size()) {
      SHARDWISE_ASSIGN(std::optional<Parallelization> const shapes, candidates_.try_degrees(degrees_));
      if (std::optional<OperatorLayout> layout =
              shapes ? place_operands(signature_, *shapes, mesh_, grid_axes_) : std::nullopt) {
        found_.push_back(std::move(*layout));
      }
      return {};
    }
    std::int64_t const size = mesh_[grid_axes_.size()];
    for (int axis = size == 1 ? degrees_.size() - 1 : 0; axis < degrees_.size(); ++axis) {
      if (degrees_[axis] * size <= most_[axis]) {
        degrees_[axis] *= size;
        grid_axes_.push_back(axis);
        SHARDWISE_TRY(visit());
        grid_axes_.pop_back();
        degrees_[axis] /= size;
      }
    }
    return {};
  }

  std::vector<OperatorLayout> take() { return std::move(found_); }

 private:
  Signature const& signature_;
  Mesh mesh_;
  GridPosition most_;
  Candidates candidates_;
  GridPosition degrees_;
  MeshAxes grid_axes_;
  std::vector<OperatorLayout> found_;
};

Result<std::vector<OperatorLayout>> search(Signature const& signature, Mesh const& mesh,
                                           Allowances allowances, GridPosition const& most) {
  SHARDWISE_TRY(require_no_communication(signature, "layout on a fixed mesh"));
  SHARDWISE_TRY(validate(mesh));
  LayoutSearch layouts{signature, mesh, allowances, most};
  SHARDWISE_TRY(layouts.visit());
  return layouts.take();
}

bool holds_same_pieces(MeshLayout const& a, MeshLayout const& b) {
  return without_unit_axes(a).placements == without_unit_axes(b).placements;
}

}  // namespace

std::int64_t get_device_task(OperatorLayout const& layout, std::int64_t device) {
  Mesh const& mesh = layout.outputs[0].mesh;
  Mesh const on_mesh = unravel(device, mesh);
  GridPosition on_grid = GridPosition::filled(layout.grid.degrees.size(), 0);
  for (int axis = 0; axis < mesh.size(); ++axis) {
    std::int64_t& position = on_grid[layout.grid_axes[axis]];
    position = position * mesh[axis] + on_mesh[axis];
  }
  return ravel(on_grid, layout.grid.degrees);
}

Result<std::vector<OperatorLayout>> get_valid_layouts(Signature const& signature, Mesh const& mesh,
                                                      Allowances allowances) {
  return search(signature, mesh, allowances, get_largest_degrees(signature, allowances));
}

Result<std::vector<ParallelTensorShape>> get_parallel_shapes(std::span<MeshLayout const> layouts) {
  std::vector<ParallelTensorShape> shapes;
  for (MeshLayout const& layout : layouts) {
    if (layout.mesh != layouts[0].mesh) {
      return refuse(Problem::LAYOUTS_UNRELATED, "meshes");
    }
    SHARDWISE_ASSIGN(shapes.emplace_back(), get_parallel_shape(layout));
  }
  return shapes;
}

Result<OperatorLayout> find_layout(Inference const& inference, std::span<MeshLayout const> inputs,
                                   Allowances allowances) {
  for (int index = 0; index < static_cast<int>(inputs.size()); ++index) {
    Placements const placements = without_unit_axes(inputs[index]).placements;
    if (std::any_of(placements.begin(), placements.end(),
                    [](Placement placement) { return placement.overtakes != 0; })) {
      return blame(inference.signature, refuse_at({inference.signature.input_at(index).name, index},
                                                  Problem::OUT_OF_MESH_ORDER, {}));
    }
  }
  Mesh const mesh = inputs.empty() ? Mesh{} : inputs[0].mesh;
  SHARDWISE_ASSIGN(std::vector<OperatorLayout> layouts,
                   search(inference.signature, mesh, allowances, inference.grid.degrees));
  for (OperatorLayout& layout : layouts) {
    if (std::equal(inputs.begin(), inputs.end(), layout.inputs.begin(), holds_same_pieces)) {
      return std::move(layout);
    }
  }
  return blame(inference.signature, refuse(Problem::MESH_AXES_DISAGREE, {}));
}

}  // namespace shardwise
