#include <shardwise/op-attrs/mesh_layout.h>

#include <shardwise/op-attrs/describing.h>

#include "mesh/axis_cuts.h"

namespace shardwise {
namespace {

void drop_unit_axes(MeshLayout& layout) {
  for (int dim = 0; dim < layout.tensor.rank(); ++dim) {
    MeshAxes order;
    for (int const axis : get_cut_order(layout.placements, dim)) {
      if (layout.mesh[axis] > 1) {
        order.push_back(axis);
      }
    }
    set_cut_order(layout.placements, dim, order);
  }
  for (int axis = 0; axis < layout.mesh.size(); ++axis) {
    if (layout.mesh[axis] == 1) {
      layout.placements[axis] = Placement::copy();
    }
  }
}

}  // namespace

Status validate(Mesh const& mesh) {
  if (mesh.overflowed()) {
    return refuse(Problem::OVER_LIMIT, "the number of mesh axes", MAX_MESH_AXES);
  }
  std::int64_t devices = 1;
  for (std::int64_t const size : mesh) {
    SHARDWISE_TRY(require_at_least("a mesh axis's size", size, 1));
    if (size > MAX_DEVICES / devices) {
      return refuse(Problem::OVER_LIMIT, "the number of devices", MAX_DEVICES);
    }
    devices *= size;
  }
  return {};
}

std::int64_t get_device_count(Mesh const& mesh) {
  std::int64_t devices = 1;
  for (std::int64_t const size : mesh) {
    devices *= size;
  }
  return devices;
}

MeshAxes get_cut_order(Placements const& placements, int dim) {
  MeshAxes order;
  for (int axis = 0; axis < placements.size(); ++axis) {
    if (placements[axis].shards(dim)) {
      order.push_back(axis);
      for (int moves = placements[axis].overtakes, at = order.size() - 1; moves > 0 && at > 0;
           --moves, --at) {
        std::swap(order[at], order[at - 1]);
      }
    }
  }
  return order;
}

void set_cut_order(Placements& placements, int dim, MeshAxes const& order) {
  for (int const* axis = order.begin(); axis != order.end(); ++axis) {
    auto const overtaken = std::count_if(axis, order.end(), [&](int later) { return later < *axis; });
    placements[*axis] = {PlacementKind::SHARD, dim, static_cast<int>(overtaken), placements[*axis].blocks};
  }
}

MeshLayout simplify(MeshLayout layout) {
  if (layout.mesh.contains(1)) {
    drop_unit_axes(layout);
  }
  for (int dim = 0; has_blocks(layout.placements) && dim < layout.tensor.rank(); ++dim) {
    reorder_without_blocks(layout, dim);
  }
  return layout;
}

Result<ParallelTensorShape> get_parallel_shape(MeshLayout const& layout) {
  SHARDWISE_TRY(validate(layout.mesh));
  if (layout.placements.overflowed()) {
    return refuse(Problem::OVER_LIMIT, "the number of mesh axes", MAX_MESH_AXES);
  }
  if (layout.placements.size() != layout.mesh.size()) {
    return refuse(Problem::LAYOUT_AXIS_COUNT, "placements", layout.placements.size(), layout.mesh.size());
  }
  ParallelTensorShape shape = lift_to_parallel(layout.tensor);
  std::array<int, MAX_RANK> cuts{};
  IndexSet nested_or_in_blocks;
  for (int axis = 0; axis < layout.mesh.size(); ++axis) {
    auto const& [kind, dim, overtakes, blocks] = layout.placements[axis];
    SHARDWISE_TRY(require_known("a placement's kind", kind));
    if (kind != PlacementKind::SHARD) {
      if (dim != 0 || overtakes != 0 || blocks != Blocks{}) {
        return refuse(Problem::ATTRIBUTE_NOT_APPLICABLE,
                      blocks != Blocks{} ? Label{"a placement's blocks"} : Label{"a placement's dim"});
      }
      (kind == PlacementKind::SUM ? shape.sum_degree.value : shape.discard_copy_degree.value) *=
          layout.mesh[axis];
      continue;
    }
    if (dim < 0 || dim >= shape.rank()) {
      return refuse_at({"the tensor"}, Problem::NO_SUCH_DIM, "a placement", dim, shape.rank());
    }
    SHARDWISE_TRY(require_at_least("overtakes", overtakes, 0));
    if (overtakes > cuts[dim]++) {
      return refuse(Problem::ATTRIBUTE_TOO_BIG, "overtakes", overtakes, cuts[dim] - 1);
    }
    shape.dims[dim].degree *= layout.mesh[axis];
    if (blocks != Blocks{}) {
      SHARDWISE_TRY(validate(Cut{{layout.mesh[axis], blocks}}));
      nested_or_in_blocks.insert(dim);
    } else if (cuts[dim] > 1 && shape.dims[dim].size % shape.dims[dim].degree != 0) {
      nested_or_in_blocks.insert(dim);
    }
  }
  SHARDWISE_TRY(validate(shape, Cuts::ANY));
  for (int const dim : nested_or_in_blocks) {
    Cut const cut = get_nested_cut(layout, get_cut_order(layout.placements, dim));
    set_cut(shape, dim, simplify(shape.dims[dim].size, cut));
  }
  return shape;
}

Piece get_device_piece(MeshLayout const& layout, std::int64_t device) {
  Mesh const position = unravel(device, layout.mesh);
  Piece piece{get_whole_box(layout.tensor.dims)};
  for (int dim = 0; dim < layout.tensor.rank(); ++dim) {
    if (MeshAxes const order = get_cut_order(layout.placements, dim); !order.empty()) {
      std::int64_t const size = layout.tensor.dims[dim];
      piece.box.set_runs(dim, get_runs(size, simplify(size, get_nested_cut(layout, order)),
                                       get_index_along(layout.mesh, order, position)));
    }
  }
  for (int axis = 0; axis < layout.mesh.size(); ++axis) {
    if (PlacementKind const kind = layout.placements[axis].kind; kind != PlacementKind::SHARD) {
      std::int64_t& index = kind == PlacementKind::SUM ? piece.term : piece.copy;
      index = index * layout.mesh[axis] + position[axis];
    }
  }
  return piece;
}

MeshLayout get_gradient_layout(MeshLayout layout) {
  for (Placement& placement : layout.placements) {
    if (placement.kind != PlacementKind::SHARD && is_floating(layout.tensor.dtype)) {
      placement = placement.kind == PlacementKind::SUM ? Placement::copy() : Placement::sum();
    }
  }
  return layout;
}

std::string to_string(Placement const& placement) {
  if (placement.kind != PlacementKind::SHARD) {
    return std::string{to_string(placement.kind)};
  }
  return fmt::format("shard({}{}{})", placement.dim,
                     is_one_block(placement.blocks) ? "" : fmt::format(", blocks {}", placement.blocks),
                     placement.overtakes == 0 ? "" : fmt::format(", overtakes {}", placement.overtakes));
}

std::string to_string(Placements const& placements) {
  return fmt::format("{}", fmt::join(placements, ", "));
}

std::string to_string(MeshLayout const& layout) {
  return fmt::format("{} on {}: [{}]", layout.tensor, fmt::join(layout.mesh, "x"), layout.placements);
}

}  // namespace shardwise
