#include "mesh/reshard/graph.h"

#include "mesh/axis_cuts.h"
#include "shape_checks.h"

namespace shardwise {
namespace {

/// Keeps the sum of any plan's bytes within 63 bits.
constexpr std::int64_t MAX_RESHARD_BYTES = std::int64_t{1} << 56;

constexpr std::size_t COLLECTIVE_COUNT = ENUM_NAMES<Collective>.size();

MeshAxes list_axes(AxisSet axes) {
  MeshAxes list;
  for_each_axis(axes, [&](int axis) { list.push_back(axis); });
  return list;
}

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

ReshardGraph::ReshardGraph(TensorShape const& tensor, Mesh const& mesh, std::span<Link const> links)
    : tensor_(tensor),
      mesh_(mesh),
      bytes_(static_cast<double>(get_num_elements(tensor)) * get_element_bytes(tensor.dtype)),
      spans_(only(mesh.size())),
      joint_links_(spans_.size() * COLLECTIVE_COUNT),
      slots_(spans_.size() * 64, NONE) {
  std::copy(links.begin(), links.end(), links_.begin());
  roles_.reserve(std::size_t{3} * mesh.size());
  for (int axis = 0; axis < mesh.size(); ++axis) {
    roles_.push_back({Placement::copy()});
    first_role_[axis + 1] = axis + 1;
    auto const [rate, latency] = links_[axis];
    if (mesh[axis] > 1) {
      best_link_ = {std::max(best_link_.bytes_per_second, rate),
                    std::min(best_link_.latency_seconds, latency)};
    }
    for (AxisSet earlier = 0; earlier < only(axis); ++earlier) {
      Span& span = spans_[earlier | only(axis)] = spans_[earlier];
      span.devices *= mesh[axis];
      span.size_code = 0;
      while (spans_[span.size_code].devices != span.devices) {
        ++span.size_code;
      }
      span.slowest = {std::min(span.slowest.bytes_per_second, rate),
                      std::max(span.slowest.latency_seconds, latency)};
    }
  }
  nodes_.reserve(slots_.size() / 4);
  members_.reserve(slots_.size() / 4);
  group_starts_.reserve(64);
}

Result<int> ReshardGraph::add(Placements const& placements) {
  Spelling spelling{.levels = get_levels(placements)};
  for (int axis = 0; axis < mesh_.size(); ++axis) {
    SHARDWISE_ASSIGN(int const role, add_role(axis, placements[axis]));
    set_role(spelling, axis, role);
  }
  return find_node(spelling);
}

Result<int> ReshardGraph::add_role(int axis, Placement placement) {
  placement.overtakes = 0;
  auto const first = roles_.begin() + first_role_[axis];
  auto const last = roles_.begin() + first_role_[axis + 1];
  auto const number = static_cast<int>(
      std::find_if(first, last, [&](Role const& known) { return known.placement == placement; }) - first);
  if (first + number != last) {
    return number;
  }
  if (number == MAX_ROLES) {
    return refuse(Problem::OVER_LIMIT, "an axis's role count", MAX_ROLES);
  }
  Role role{placement, placement.kind == PlacementKind::SUM ? SUMS : placement.dim,
            static_cast<int>(roles_.size())};
  for (int other = 0; other < mesh_.size(); ++other) {
    for (int index = first_role_[other] + 1; index < first_role_[other + 1]; ++index) {
      if (mesh_[other] == mesh_[axis] && roles_[index].placement.blocks == placement.blocks) {
        role.cut = roles_[index].cut;
      }
    }
  }
  roles_.insert(last, role);
  for (int later = axis + 1; later <= mesh_.size(); ++later) {
    ++first_role_[later];
  }
  has_blocks_ |= !is_one_block(placement.blocks);
  // The role brings new moves and new members of groups.
  moves_.clear();
  members_.clear();
  group_starts_.resize(1);
  for (Node& node : nodes_) {
    node.first_move = node.group = NONE;
  }
  return number;
}

MeshLayout ReshardGraph::get_layout(Spelling const& spelling) const {
  MeshLayout layout{tensor_, mesh_};
  for (int axis = 0; axis < mesh_.size(); ++axis) {
    layout.placements.emplace_back(get_role(spelling, axis).placement).overtakes =
        count_axes(spelling.degrees.find(spelling.degrees[axis]) & (only(axis) - 1) &
                   spelling.levels.find_above(spelling.levels[axis]));
  }
  return layout;
}

Cut ReshardGraph::get_cut(Spelling const& spelling, int dim) const {
  AxisSet const axes = spelling.degrees.find(dim);
  Cut cut = Cut::filled(count_axes(axes), {});
  for_each_axis(axes, [&](int axis) {
    cut[spelling.levels[axis]] = {mesh_[axis], get_role(spelling, axis).placement.blocks};
  });
  return cut;
}

AxisBytes ReshardGraph::get_levels(Placements const& placements) {
  AxisBytes levels;
  for (int axis = 0; axis < placements.size(); ++axis) {
    if (placements[axis].kind == PlacementKind::SHARD) {
      MeshAxes const order = get_cut_order(placements, placements[axis].dim);
      levels.set(axis, static_cast<int>(std::find(order.begin(), order.end(), axis) - order.begin()));
    }
  }
  return levels;
}

/// The slot that has this spelling's node, or the empty one that is to have it.
inline int& ReshardGraph::find_slot(Spelling const& spelling) {
  constexpr std::uint64_t GOLDEN_RATIO = 0x9e3779b97f4a7c15;
  std::uint64_t const hash = (spelling.roles.word() + (spelling.levels.word() << 4)) * GOLDEN_RATIO;
  for (std::size_t place = hash >> (std::countl_zero(std::uint64_t{slots_.size()}) + 1);; ++place) {
    int& slot = slots_[place & (slots_.size() - 1)];
    if (slot == NONE ||
        (nodes_[slot].spelling.roles == spelling.roles && nodes_[slot].spelling.levels == spelling.levels)) {
      return slot;
    }
  }
}

int ReshardGraph::find_node(Spelling const& spelling) {
  int& slot = find_slot(spelling);
  if (slot != NONE) {
    return slot;
  }
  slot = size();
  nodes_.push_back(make_node(spelling));
  if (nodes_.size() * 3 > slots_.size()) {
    slots_.assign(slots_.size() * 4, NONE);
    for (int node = 0; node < size(); ++node) {
      find_slot(nodes_[node].spelling) = node;
    }
  }
  return size() - 1;
}

inline ReshardGraph::Node ReshardGraph::make_node(Spelling const& spelling) const {
  Node node{spelling};
  for (int axis = 0; has_blocks_ && axis < mesh_.size(); ++axis) {
    node.has_blocks |= !is_one_block(get_role(spelling, axis).placement.blocks);
  }
  for (int dim = 0; dim < tensor_.rank(); ++dim) {
    AxisSet const axes = spelling.degrees.find(dim);
    node.piece_bytes *= node.has_blocks ? get_piece_size(tensor_.dims[dim], get_cut(spelling, dim), 0)
                                        : ceil_div(tensor_.dims[dim], spans_[axes].devices);
    node.cut_further |= axes & ~spelling.levels.find(std::max(count_axes(axes) - 1, 0));
  }
  convert_to_bytes(node.piece_bytes, tensor_.dtype);
  node.least_permutation_seconds = get_collective_seconds(best_link_, static_cast<double>(node.piece_bytes));
  return node;
}

void ReshardGraph::reserve_moves(int node) {
  nodes_[node].first_move = static_cast<int>(moves_.size());
  moves_.resize(moves_.size() + roles_.size());
}

ReshardGraph::Move ReshardGraph::make_move(int node, int axis, int role) {
  Spelling spelling = nodes_[node].spelling;
  set_role(spelling, axis, role);
  int const degree = spelling.degrees[axis];
  spelling.levels.set(axis, degree < MAX_RANK ? count_axes(spelling.degrees.find(degree)) - 1 : 0);
  int const to = find_node(spelling);
  return {to, get_seconds(get_traffic(node, to, only(axis)), only(axis))};
}

InlineVector<AxisSet, 4> ReshardGraph::find_joint_axes(int from, int to) const {
  AxisBytes const before = nodes_[from].spelling.degrees;
  AxisBytes const after = nodes_[to].spelling.degrees;
  AxisSet const old_shards = nodes_[from].spelling.shards();
  AxisSet const new_shards = nodes_[to].spelling.shards();
  AxisSet exchanged = old_shards & new_shards & before.find_differences(after);
  // Axes that swap dimensions do not send an equal share to everyone.
  for_each_axis(exchanged,
                [&](int axis) { exchanged = (after.find(before[axis]) & exchanged) != 0 ? 0 : exchanged; });
  InlineVector<AxisSet, 4> joint;
  for (AxisSet const axes : {old_shards & after.find(COPIES), before.find(SUMS) & after.find(COPIES),
                             before.find(SUMS) & new_shards, exchanged}) {
    if (has_several(axes)) {
      joint.push_back(axes);
    }
  }
  return joint;
}

ReshardGraph::Move ReshardGraph::find_joint_move(int node, AxisSet axes, int goal) {
  Spelling const before = nodes_[node].spelling;
  Spelling const wanted = nodes_[goal].spelling;
  Spelling after = before;
  for_each_axis(axes, [&](int axis) {
    // The axes cut after those that stay, and among themselves as in the goal.
    int const degree = wanted.degrees[axis];
    AxisSet const earlier =
        (before.degrees.find(degree) & ~axes) |
        (wanted.degrees.find(degree) & axes & ~only(axis) & ~wanted.levels.find_above(wanted.levels[axis]));
    set_role(after, axis, wanted.roles[axis]);
    after.levels.set(axis, degree < MAX_RANK ? count_axes(earlier) : 0);
  });
  int const to = find_node(after);
  return {to, get_seconds(get_traffic(node, to, axes), axes)};
}

void ReshardGraph::find_least_seconds(int from, int to, AxisSet joint, std::span<double> by_axes) const {
  constexpr double BELOW_ROUNDING = 1 - 1e-9;
  Spelling const& before = nodes_[from].spelling;
  Spelling const& after = nodes_[to].spelling;
  AxisSet const exchanged = before.shards() & after.shards() & before.roles.find_differences(after.roles);
  AxisSet const reduced = before.degrees.find(SUMS) & after.degrees.find(COPIES);
  double const least_piece = bytes_ / static_cast<double>(spans_[before.shards() | after.shards()].devices);
  by_axes[0] = 0;
  for (int axis = 0; axis < mesh_.size(); ++axis) {
    // Every step sends a whole piece over the axis's link, but for an all-to-all and a joint all-reduce.
    double bytes = least_piece;
    if ((exchanged & only(axis)) != 0) {
      bytes -= bytes / static_cast<double>(mesh_[axis]);
    } else if ((reduced & only(axis)) != 0) {
      bytes /= static_cast<double>(spans_[reduced ^ only(axis)].devices);
    }
    double const any_step = get_collective_seconds(links_[axis], bytes) * BELOW_ROUNDING;
    double const shared_step = (joint & only(axis)) != 0
                                   ? any_step
                                   : get_collective_seconds(links_[axis], least_piece) * BELOW_ROUNDING;
    // The axis either takes a step of its own, or one that may serve the others too.
    for (AxisSet others = 0; others < only(axis); ++others) {
      by_axes[others | only(axis)] =
          std::min(by_axes[others] + any_step, std::max(by_axes[others], shared_step));
    }
  }
}

[[gnu::always_inline]] inline ReshardGraph::Traffic ReshardGraph::get_traffic(int from, int to,
                                                                              AxisSet axes) const {
  using enum Collective;
  int const axis = std::countr_zero(axes);
  int const before = nodes_[from].spelling.degrees[axis];
  int const after = nodes_[to].spelling.degrees[axis];
  if (before == COPIES) {
    return {after == SUMS ? MAKE_PARTIAL : SLICE, 0};
  }
  if (after == SUMS) {
    return {ZERO_FILL, 0};
  }
  std::int64_t const devices = spans_[axes].devices;
  // Padding to equal pieces can pass the tensor's size by far, but not what a plan's sum can hold.
  auto const to_others = [&](std::int64_t each) {
    std::int64_t all = each;
    return multiply(all, devices) && all <= MAX_RESHARD_BYTES * 2 ? all - each : MAX_RESHARD_BYTES * 2;
  };
  std::int64_t const held = nodes_[from].piece_bytes;
  if (before == SUMS) {
    return after == COPIES ? Traffic{ALL_REDUCE, 2 * to_others(ceil_div(held, devices))}
                           : Traffic{REDUCE_SCATTER, to_others(nodes_[to].piece_bytes)};
  }
  if (after == COPIES) {
    return {ALL_GATHER, to_others(held)};
  }
  // Between other blocks of one dimension, some device may keep nothing.
  Blocks const& old_blocks = get_role(nodes_[from].spelling, axis).placement.blocks;
  Blocks const& new_blocks = get_role(nodes_[to].spelling, axis).placement.blocks;
  bool const keeps_a_share = before != after || cuts_within(old_blocks, new_blocks, devices) ||
                             cuts_within(new_blocks, old_blocks, devices);
  return {ALL_TO_ALL, keeps_a_share ? to_others(ceil_div(held, devices)) : held};
}

inline double ReshardGraph::get_seconds(Traffic traffic, AxisSet axes) {
  std::optional<Link>& link =
      joint_links_[axes * COLLECTIVE_COUNT + static_cast<std::size_t>(traffic.collective)];
  if (!link) [[unlikely]] {
    link = get_joint_link(traffic.collective, list_axes(axes), mesh_, links_);
  }
  return get_collective_seconds(*link, static_cast<double>(traffic.bytes));
}

std::optional<ReshardStep> ReshardGraph::describe_step(int from, int to, AxisSet axes) {
  Placements const after = simplify(get_layout(nodes_[to].spelling)).placements;
  if (axes != 0) {
    Traffic const traffic = get_traffic(from, to, axes);
    return ReshardStep{traffic.collective, list_axes(axes), after, traffic.bytes, get_seconds(traffic, axes)};
  }
  AxisSet const permuted = get_permuted_axes(nodes_[from], nodes_[to]);
  if (permuted == 0) {
    return std::nullopt;
  }
  return ReshardStep{Collective::PERMUTE, list_axes(permuted), after, nodes_[from].piece_bytes,
                     get_permutation_seconds(nodes_[from], permuted)};
}

}  // namespace shardwise
