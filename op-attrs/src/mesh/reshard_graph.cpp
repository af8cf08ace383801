#include "mesh/reshard_graph.h"

namespace shardwise {
namespace {

/// Keeps the sum of any plan's bytes within 63 bits.
constexpr std::int64_t MAX_RESHARD_BYTES = std::int64_t{1} << 56;

}  // namespace

Status ReshardGraph::check_links(std::span<Link const> links, Mesh const& mesh) {
  if (!links.empty() && static_cast<int>(links.size()) != mesh.size()) {
    return refuse(Problem::LAYOUT_AXIS_COUNT, "links", links.size(), mesh.size());
  }
  for (Link const& link : links) {
    // Within these bounds no plan's time overflows.
    if (!(link.bytes_per_second >= 1 && link.latency_seconds >= 0 && link.latency_seconds < 1e100)) {
      return refuse(Problem::UNUSABLE_LINK, {}, &link - links.data());
    }
  }
  return {};
}

Status ReshardGraph::check_size(TensorShape const& tensor) {
  if (get_num_elements(tensor) > MAX_RESHARD_BYTES / size_of(tensor.dtype)) {
    return refuse(Problem::OVER_LIMIT, "the size in bytes", MAX_RESHARD_BYTES);
  }
  return {};
}

ReshardGraph::ReshardGraph(TensorShape const& tensor, Mesh const& mesh, AxisRoles const& roles,
                           std::span<Link const> links)
    : mesh_(mesh) {
  std::copy(links.begin(), links.end(), links_.begin());
  MeshLayout layout{tensor, mesh};
  nodes_.reserve(16);
  add_nodes(layout, roles);
}

void ReshardGraph::add_nodes(MeshLayout& layout, AxisRoles const& roles) {
  int const axis = layout.placements.size();
  if (axis == layout.mesh.size()) {
    add_node(layout);
    return;
  }
  for (Placement role : roles[axis]) {
    int const earlier =
        role.kind == PlacementKind::SHARD ? get_cut_order(layout.placements, role.dim).size() : 0;
    for (; role.overtakes <= earlier; ++role.overtakes) {
      layout.placements.push_back(role);
      add_nodes(layout, roles);
      layout.placements.pop_back();
    }
  }
}

void ReshardGraph::add_node(MeshLayout const& layout) {
  Result<ParallelTensorShape> const shape = get_parallel_shape(layout);
  if (!shape) {
    return;
  }
  Node& node = nodes_.emplace_back(
      Node{layout.placements, *shape, get_num_elements(get_piece_shape(*shape)) * size_of(shape->dtype)});
  for (Placement const& placement : layout.placements) {
    if (placement.kind == PlacementKind::SHARD) {
      MeshAxes const order = get_cut_order(layout.placements, placement.dim);
      for (int level = 0; level < order.size(); ++level) {
        node.level[order[level]] = level;
      }
      node.cuts_last[order.back()] = true;
    }
  }
}

std::optional<ReshardStep> ReshardGraph::find_step(Node const& from, Node const& to) const {
  MeshAxes changed;
  for (int axis = 0; axis < mesh_.size(); ++axis) {
    if (from.placements[axis].kind != to.placements[axis].kind ||
        from.placements[axis].dim != to.placements[axis].dim || from.level[axis] != to.level[axis]) {
      changed.push_back(axis);
    }
  }
  if (changed.size() == 1) {
    return find_collective(from, to, changed[0]);
  }
  if (from.shape != to.shape) {
    return std::nullopt;
  }
  // Shards, terms and copies are numbered across all their axes, so an axis can keep its role and still
  // have pieces move along it.
  ReshardStep step{Collective::PERMUTE, {}, to.placements, from.piece_bytes};
  for (int axis = 0; axis < mesh_.size(); ++axis) {
    bool const is_renumbered = mesh_[axis] > 1 && get_place_value(from, axis) != get_place_value(to, axis);
    if (changed.contains(axis) || is_renumbered) {
      step.axes.push_back(axis);
      step.seconds = std::max(step.seconds, get_seconds(axis, 1, step.bytes));
    }
  }
  return step;
}

/// An axis can join or split pieces only if no other cuts them further.
std::optional<ReshardStep> ReshardGraph::find_collective(Node const& from, Node const& to, int axis) const {
  using enum PlacementKind;
  using enum Collective;
  PlacementKind const before = from.placements[axis].kind;
  PlacementKind const after = to.placements[axis].kind;
  if ((before == SHARD && !from.cuts_last[axis]) || (after == SHARD && !to.cuts_last[axis])) {
    return std::nullopt;
  }
  std::int64_t const others = mesh_[axis] - 1;
  auto const step = [&](Collective collective, std::int64_t rounds, std::int64_t bytes_per_round) {
    std::int64_t const bytes = rounds * bytes_per_round;
    return ReshardStep{collective, {axis}, to.placements, bytes, get_seconds(axis, rounds, bytes)};
  };
  std::int64_t const share = ceil_div(from.piece_bytes, mesh_[axis]);
  switch (before) {
    case COPY:
      return step(after == SHARD ? SLICE : MAKE_PARTIAL, 0, 0);
    case SUM:
      return after == SHARD ? step(REDUCE_SCATTER, others, to.piece_bytes)
                            : step(ALL_REDUCE, 2 * others, share);
    case SHARD:
      return after == SUM    ? step(ZERO_FILL, 0, 0)
             : after == COPY ? step(ALL_GATHER, others, from.piece_bytes)
                             : step(ALL_TO_ALL, others, share);
  }
  return std::nullopt;
}

/// By how much one step along `axis` raises the number of a device's shard, term or copy.
std::int64_t ReshardGraph::get_place_value(Node const& node, int axis) const {
  Placement const own = node.placements[axis];
  std::int64_t value = 1;
  for (int other = 0; other < mesh_.size(); ++other) {
    bool const is_later =
        own.kind == PlacementKind::SHARD ? node.level[other] > node.level[axis] : other > axis;
    if (is_later && node.placements[other].kind == own.kind && node.placements[other].dim == own.dim) {
      value *= mesh_[other];
    }
  }
  return value;
}

double ReshardGraph::get_seconds(int axis, std::int64_t rounds, std::int64_t bytes) const {
  Link const link = links_[axis];
  return static_cast<double>(rounds) * link.latency_seconds +
         static_cast<double>(bytes) / link.bytes_per_second;
}

}  // namespace shardwise
