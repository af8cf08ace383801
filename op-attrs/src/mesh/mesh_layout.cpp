#include <shardwise/op-attrs/mesh_layout.h>

#include <shardwise/op-attrs/describing.h>

namespace shardwise {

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
    placements[*axis] = {PlacementKind::SHARD, dim, static_cast<int>(overtaken)};
  }
}

MeshLayout without_unit_axes(MeshLayout layout) {
  if (!layout.mesh.contains(1)) {
    return layout;
  }
  Placements const given = layout.placements;
  for (int dim = 0; dim < layout.tensor.rank(); ++dim) {
    MeshAxes order;
    for (int const axis : get_cut_order(given, dim)) {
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
  for (int axis = 0; axis < layout.mesh.size(); ++axis) {
    auto const [kind, dim, overtakes] = layout.placements[axis];
    SHARDWISE_TRY(require_known("a placement's kind", kind));
    if (kind != PlacementKind::SHARD) {
      if (dim != 0 || overtakes != 0) {
        return refuse(Problem::ATTRIBUTE_NOT_APPLICABLE, "a placement's dim");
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
  }
  SHARDWISE_TRY(validate(shape));

  for (int dim = 0; dim < shape.rank(); ++dim) {
    if (cuts[dim] < 2) {
      continue;
    }
    // Once there are two pieces, a later cut matches the flat one only if it divides a full piece evenly, and
    // cuts the short last piece at the same step.
    auto const [size, degree] = shape.dims[dim];
    std::int64_t pieces = 1;
    for (int const axis : get_cut_order(layout.placements, dim)) {
      std::int64_t const ways = layout.mesh[axis];
      std::int64_t const full = ceil_div(size, pieces);
      std::int64_t const last = size - (pieces - 1) * full;
      if (pieces > 1 && ways > 1 && (full % ways != 0 || last < 1 || ceil_div(last, ways) != full / ways)) {
        return refuse_at({"the tensor", -1, dim}, Problem::NESTED_CUTS_DIFFER, {}, size, degree);
      }
      pieces *= layout.mesh[axis];
    }
  }
  return shape;
}

Piece get_device_piece(MeshLayout const& layout, std::int64_t device) {
  Mesh const position = unravel(device, layout.mesh);
  Piece piece;
  for (int dim = 0; dim < layout.tensor.rank(); ++dim) {
    std::int64_t index = 0;
    std::int64_t degree = 1;
    for (int const axis : get_cut_order(layout.placements, dim)) {
      index = index * layout.mesh[axis] + position[axis];
      degree *= layout.mesh[axis];
    }
    piece.box.push_back(get_piece_range(layout.tensor.dims[dim], degree, index));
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
    if (placement.kind != PlacementKind::SHARD) {
      placement = placement.kind == PlacementKind::SUM ? Placement::copy() : Placement::sum();
    }
  }
  return layout;
}

std::string to_string(Placements const& placements) {
  std::string text;
  for (Placement const& placement : placements) {
    text += (text.empty() ? "" : ", ") + std::string{to_string(placement.kind)};
    if (placement.kind == PlacementKind::SHARD) {
      text += '(' + std::to_string(placement.dim) +
              (placement.overtakes != 0 ? ", overtakes " + std::to_string(placement.overtakes) : "") + ')';
    }
  }
  return text;
}

std::string to_string(MeshLayout const& layout) {
  std::string sizes;
  for (std::int64_t const size : layout.mesh) {
    sizes += (sizes.empty() ? "" : "x") + std::to_string(size);
  }
  return to_string(layout.tensor) + " on " + sizes + ": [" + to_string(layout.placements) + ']';
}

}  // namespace shardwise
