#include "mesh/reshard_graph.h"

#include "mesh/axis_cuts.h"
#include "shape_checks.h"

namespace shardwise {
namespace {

/// Keeps the sum of any plan's bytes within 63 bits.
constexpr std::int64_t MAX_RESHARD_BYTES = std::int64_t{1} << 56;

/// The place in `Degrees` of the degree to which an axis in this role belongs.
int get_degree_index(Placement const& role) {
  return role.kind == PlacementKind::SHARD ? role.dim : MAX_RANK + static_cast<int>(role.kind);
}

std::uint64_t pack(ReshardGraph::Spelling const& spelling) {
  static_assert(MAX_MESH_AXES <= 6 && ReshardGraph::MAX_ROLES <= 128);
  std::uint64_t key = 0;
  for (int axis = 0; axis < MAX_MESH_AXES; ++axis) {
    key = (key * ReshardGraph::MAX_ROLES + spelling.roles[axis]) * MAX_MESH_AXES + spelling.levels[axis];
  }
  return key;
}

/// Where an axis's level is among the cuts of all dimensions.
int find_level(PlacedLevels const& cuts, int dim, int level) {
  return level + static_cast<int>(std::count_if(cuts.begin(), cuts.end(),
                                                [&](PlacedLevel const& placed) { return placed.dim < dim; }));
}

ReshardGraph::PerAxis get_levels(Placements const& placements) {
  ReshardGraph::PerAxis levels{};
  for (int axis = 0; axis < placements.size(); ++axis) {
    if (placements[axis].kind == PlacementKind::SHARD) {
      MeshAxes const order = get_cut_order(placements, placements[axis].dim);
      levels[axis] = static_cast<std::uint8_t>(std::find(order.begin(), order.end(), axis) - order.begin());
    }
  }
  return levels;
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
    : tensor_(tensor), mesh_(mesh) {
  std::copy(links.begin(), links.end(), links_.begin());
  roles_.reserve(std::size_t{3} * mesh.size());
  for (int axis = 0; axis < mesh.size(); ++axis) {
    roles_.push_back(Placement::copy());
    first_role_[axis + 1] = axis + 1;
    if (mesh[axis] > 1) {
      best_link_ = {std::max(best_link_.bytes_per_second, links_[axis].bytes_per_second),
                    std::min(best_link_.latency_seconds, links_[axis].latency_seconds)};
    }
  }
  nodes_.reserve(16);
  moves_.reserve(64);
  members_.reserve(16);
  group_starts_.reserve(16);
}

Result<int> ReshardGraph::add(Placements const& placements) {
  Spelling spelling{.levels = get_levels(placements)};
  for (int axis = 0; axis < mesh_.size(); ++axis) {
    SHARDWISE_ASSIGN(int const role, add_role(axis, placements[axis]));
    spelling.roles[axis] = static_cast<std::uint8_t>(role);
  }
  return find_node(spelling);
}

Result<int> ReshardGraph::add_role(int axis, Placement role) {
  role.overtakes = 0;
  auto const first = roles_.begin() + first_role_[axis];
  auto const last = roles_.begin() + first_role_[axis + 1];
  auto const number = static_cast<int>(std::find(first, last, role) - first);
  if (first + number != last) {
    return number;
  }
  if (number == MAX_ROLES) {
    return refuse(Problem::OVER_LIMIT, "the roles of one axis", MAX_ROLES);
  }
  roles_.insert(last, role);
  for (int later = axis + 1; later <= mesh_.size(); ++later) {
    ++first_role_[later];
  }
  has_blocks_ |= !is_one_block(role.blocks);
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
    Placement& placement = layout.placements.emplace_back(get_role(spelling, axis));
    for (int earlier = 0; earlier < axis && placement.kind == PlacementKind::SHARD; ++earlier) {
      placement.overtakes += static_cast<int>(layout.placements[earlier].shards(placement.dim) &&
                                              spelling.levels[earlier] > spelling.levels[axis]);
    }
  }
  return layout;
}

ReshardGraph::Degrees ReshardGraph::get_degrees(Spelling const& spelling) const {
  Degrees degrees;
  degrees.fill(1);
  for (int axis = 0; axis < mesh_.size(); ++axis) {
    degrees[get_degree_index(get_role(spelling, axis))] *= mesh_[axis];
  }
  return degrees;
}

bool ReshardGraph::is_even(Degrees const& degrees) const {
  for (int dim = 0; dim < tensor_.rank(); ++dim) {
    if (degrees[dim] > 1 && tensor_.dims[dim] % degrees[dim] != 0) {
      return false;
    }
  }
  return true;
}

/// A level for each sharding axis, in the order of dimensions and then of cutting.
PlacedLevels ReshardGraph::get_cuts(Spelling const& spelling) const {
  PlacedLevels cuts;
  for (int axis = 0; axis < mesh_.size(); ++axis) {
    if (Placement const& role = get_role(spelling, axis); role.kind == PlacementKind::SHARD) {
      cuts.push_back({role.dim});
    }
  }
  PlacedLevels const dims = cuts;
  for (int axis = 0; axis < mesh_.size(); ++axis) {
    if (Placement const& role = get_role(spelling, axis); role.kind == PlacementKind::SHARD) {
      cuts[find_level(dims, role.dim, spelling.levels[axis])] = {role.dim, {mesh_[axis], role.blocks}};
    }
  }
  return cuts;
}

/// Among the first `axes`.
int ReshardGraph::count_cuts(Spelling const& spelling, int dim, int axes) const {
  int count = 0;
  for (int axis = 0; axis < axes; ++axis) {
    count += static_cast<int>(get_role(spelling, axis).shards(dim));
  }
  return count;
}

int ReshardGraph::find_node(Spelling const& spelling) {
  auto const [known, is_new] = numbers_.try_emplace(pack(spelling), size());
  if (!is_new) {
    return known->second;
  }
  Node& node = nodes_.emplace_back(Node{spelling, false, 1});
  for (int axis = 0; has_blocks_ && axis < mesh_.size(); ++axis) {
    node.has_blocks |= !is_one_block(get_role(spelling, axis).blocks);
  }
  Degrees const degrees = get_degrees(spelling);
  PlacedLevels const cuts = node.has_blocks ? get_cuts(spelling) : PlacedLevels{};
  for (int dim = 0; dim < tensor_.rank(); ++dim) {
    node.piece_bytes *= node.has_blocks ? get_piece_size(tensor_.dims[dim], find_cut(cuts, dim, 1), 0)
                                        : ceil_div(tensor_.dims[dim], degrees[dim]);
  }
  convert_to_bytes(node.piece_bytes, tensor_.dtype);
  node.least_permutation_seconds = get_seconds(best_link_, 1, node.piece_bytes);
  return known->second;
}

void ReshardGraph::reserve_moves(int node) {
  nodes_[node].first_move = static_cast<int>(moves_.size());
  moves_.resize(moves_.size() + roles_.size(), {UNKNOWN, 0, 0});
}

/// An axis can join or split pieces only if no other cuts them further.
ReshardGraph::Move ReshardGraph::find_move(int node, int change) {
  int axis = 0;
  while (change >= first_role_[axis + 1]) {
    ++axis;
  }
  int const role = change - first_role_[axis];
  Spelling spelling = nodes_[node].spelling;
  if (Placement const& before = get_role(spelling, axis);
      spelling.roles[axis] == role ||
      (before.kind == PlacementKind::SHARD &&
       spelling.levels[axis] + 1 != count_cuts(spelling, before.dim, mesh_.size()))) {
    return {NONE, axis, 0};
  }
  spelling.roles[axis] = static_cast<std::uint8_t>(role);
  Placement const& after = get_role(spelling, axis);
  spelling.levels[axis] = static_cast<std::uint8_t>(
      after.kind == PlacementKind::SHARD ? count_cuts(spelling, after.dim, mesh_.size()) - 1 : 0);
  int const to = find_node(spelling);
  Traffic const traffic = get_traffic(node, to, axis);
  return {to, axis, get_seconds(links_[axis], traffic.rounds, traffic.bytes)};
}

ReshardGraph::Traffic ReshardGraph::get_traffic(int from, int to, int axis) const {
  using enum PlacementKind;
  using enum Collective;
  Placement const& before = get_role(nodes_[from].spelling, axis);
  Placement const& after = get_role(nodes_[to].spelling, axis);
  if (before.kind == COPY) {
    return {after.kind == SHARD ? SLICE : MAKE_PARTIAL, 0, 0};
  }
  if (after.kind == SUM) {
    return {ZERO_FILL, 0, 0};
  }
  std::int64_t const others = mesh_[axis] - 1;
  std::int64_t const held = nodes_[from].piece_bytes;
  std::int64_t const shares = others * ceil_div(held, mesh_[axis]);
  if (before.kind == SUM) {
    return after.kind == SHARD ? Traffic{REDUCE_SCATTER, others, others * nodes_[to].piece_bytes}
                               : Traffic{ALL_REDUCE, 2 * others, 2 * shares};
  }
  if (after.kind == COPY) {
    return {ALL_GATHER, others, others * held};
  }
  // Between other blocks of one dimension, some device may keep nothing.
  bool const keeps_a_share = before.dim != after.dim ||
                             cuts_within(before.blocks, after.blocks, mesh_[axis]) ||
                             cuts_within(after.blocks, before.blocks, mesh_[axis]);
  return {ALL_TO_ALL, others, keeps_a_share ? shares : held};
}

/// Adds to `members_` each node that continues `spelling` from `axis` on, with the degrees that are `left`.
void ReshardGraph::list_spellings(Spelling const& spelling, int axis, Degrees& left) {
  if (axis == mesh_.size()) {
    members_.push_back(find_node(spelling));
    return;
  }
  for (int number = 0; number < first_role_[axis + 1] - first_role_[axis]; ++number) {
    Placement const& role = roles_[first_role_[axis] + number];
    std::int64_t& degree = left[get_degree_index(role)];
    if (degree < mesh_[axis] || degree % mesh_[axis] != 0) {
      continue;
    }
    degree /= mesh_[axis];
    int const cuts = role.kind == PlacementKind::SHARD ? count_cuts(spelling, role.dim, axis) : 0;
    for (int level = cuts; level >= 0; --level) {
      Spelling longer = spelling;
      longer.roles[axis] = static_cast<std::uint8_t>(number);
      longer.levels[axis] = static_cast<std::uint8_t>(level);
      for (int earlier = 0; earlier < axis && level < cuts; ++earlier) {
        if (get_role(spelling, earlier).shards(role.dim) && spelling.levels[earlier] >= level) {
          ++longer.levels[earlier];
        }
      }
      list_spellings(longer, axis + 1, left);
    }
    degree *= mesh_[axis];
  }
}

/// For each axis: its degree, its level there, and by how much one step along it raises the number of a
/// device's shard, term or copy. Pieces can so move along an axis that keeps its role.
void ReshardGraph::number_pieces(Node& node, PerAxis const& levels) const {
  std::array<int, MAX_MESH_AXES> degree_of{};
  for (int axis = 0; axis < mesh_.size(); ++axis) {
    degree_of[axis] = get_degree_index(get_role(node.spelling, axis));
  }
  for (int axis = 0; axis < mesh_.size(); ++axis) {
    std::int64_t place_value = 1;
    for (int other = 0; other < mesh_.size() && mesh_[axis] > 1; ++other) {
      bool const is_later = degree_of[axis] < MAX_RANK ? levels[other] > levels[axis] : other > axis;
      place_value *= is_later && degree_of[other] == degree_of[axis] ? mesh_[other] : 1;
    }
    node.numbering[axis] = (place_value * (MAX_RANK + 2) + degree_of[axis]) * MAX_MESH_AXES + levels[axis];
  }
}

/// Sorts nodes of equal degrees into groups by their pieces, and links the twins.
void ReshardGraph::tell_cuts_apart(std::span<int> members, int first_group) {
  /// What `simplify` makes of some cuts. That does not depend on which axes make them.
  struct Simplified {
    int group = 0;
    PerAxis levels{};  ///< In the order of the cuts.
  };
  std::unordered_map<PlacedLevels, Simplified> known;
  std::unordered_map<ParallelTensorShape, int> groups;
  std::unordered_map<std::pair<int, Numbering>, int, ValueHash> first_twins;
  for (int const number : members) {
    Node& member = nodes_[number];
    PlacedLevels const cuts = get_cuts(member.spelling);
    auto const [entry, is_new] = known.try_emplace(cuts);
    Simplified& simplified = entry->second;
    PerAxis levels{};
    if (is_new) {
      MeshLayout const layout = simplify(get_layout(member.spelling));
      levels = get_levels(layout.placements);
      simplified.group =
          groups.try_emplace(*get_parallel_shape(layout), static_cast<int>(groups.size())).first->second;
    }
    for (int axis = 0; axis < mesh_.size(); ++axis) {
      if (Placement const& role = get_role(member.spelling, axis); role.kind == PlacementKind::SHARD) {
        std::uint8_t& level = simplified.levels[find_level(cuts, role.dim, member.spelling.levels[axis])];
        levels[axis] = level = is_new ? levels[axis] : level;
      }
    }
    member.group = first_group + simplified.group;
    number_pieces(member, levels);
    int const first_twin = first_twins.try_emplace({member.group, member.numbering}, number).first->second;
    std::swap(member.next_twin, nodes_[first_twin].next_twin);
  }
  std::stable_sort(members.begin(), members.end(),
                   [&](int a, int b) { return nodes_[a].group < nodes_[b].group; });
}

/// Gives all the nodes that have this one's degrees their groups.
void ReshardGraph::find_groups(int node) {
  auto const first_group = static_cast<int>(group_starts_.size()) - 1;
  Degrees degrees = get_degrees(nodes_[node].spelling);
  list_spellings({}, 0, degrees);
  std::span const listed = std::span{members_}.subspan(group_starts_.back());
  for (int const member : listed) {
    nodes_[member].group = first_group;
    nodes_[member].next_twin = member;
    number_pieces(nodes_[member], nodes_[member].spelling.levels);
  }
  if (listed.size() > 1 && (has_blocks_ || !is_even(degrees))) {
    tell_cuts_apart(listed, first_group);
  }
  for (int end = group_starts_.back() + 1; end <= std::ssize(members_); ++end) {
    if (end == std::ssize(members_) || nodes_[members_[end]].group != nodes_[members_[end - 1]].group) {
      group_starts_.push_back(end);
    }
  }
}

std::optional<ReshardStep> ReshardGraph::describe_step(int from, int to, int axis) const {
  Placements const after = simplify(get_layout(to)).placements;
  if (axis != NONE) {
    Traffic const traffic = get_traffic(from, to, axis);
    return ReshardStep{traffic.collective,
                       {axis},
                       after,
                       traffic.bytes,
                       get_seconds(links_[axis], traffic.rounds, traffic.bytes)};
  }
  ReshardStep step{
      Collective::PERMUTE, {}, after, nodes_[from].piece_bytes, get_permutation_seconds(from, to)};
  for (int along = 0; along < mesh_.size(); ++along) {
    if (nodes_[from].numbering[along] != nodes_[to].numbering[along]) {
      step.axes.push_back(along);
    }
  }
  return step.axes.empty() ? std::nullopt : std::optional{step};
}

}  // namespace shardwise
