#include <unordered_map>

#include "mesh/axis_cuts.h"
#include "mesh/reshard/graph.h"

// The groups of a `ReshardGraph`: layouts between which a permutation leads.

namespace shardwise {

/// Gives all the nodes that have this one's degrees their groups.
void ReshardGraph::find_groups(int node) {
  Degrees degrees;
  IndexSet intricate_dims;
  for (int degree = 0; degree < NO_DEGREE; ++degree) {
    degrees[degree] = {1, get_degree(nodes_[node].spelling, degree)};
    if (degree < tensor_.rank() && (has_blocks_ || tensor_.dims[degree] % degrees[degree].wanted != 0)) {
      intricate_dims.insert(degree);
    }
  }
  list_roles({}, AxisBytes::filled(NO_DEGREE), 0, degrees);
  std::span const listed = std::span{members_}.subspan(group_starts_.back());
  auto const first_group = static_cast<int>(group_starts_.size()) - 1;
  for (int const number : listed) {
    Node& member = nodes_[number];
    member.group = first_group;
    member.next_twin = number;
    member.numbering = number_pieces(member.spelling.degrees, member.spelling.levels);
  }
  if (listed.size() > 1 && !intricate_dims.empty()) {
    tell_cuts_apart(listed, intricate_dims, first_group);
  }
  if (listed.size() > 1 && has_blocks_) {
    link_twins(listed);
  }
  for (int end = group_starts_.back() + 1; end <= std::ssize(members_); ++end) {
    if (end == std::ssize(members_) || nodes_[members_[end]].group != nodes_[members_[end - 1]].group) {
      group_starts_.push_back(end);
    }
  }
}

/// Adds to `members_` each node with the wanted degrees that has these roles before `axis`. The degrees
/// multiply to the number of devices, so if none is passed, all are met.
void ReshardGraph::list_roles(AxisBytes roles, AxisBytes degree_of, int axis, Degrees& degrees) {
  if (axis == mesh_.size()) {
    list_levels({roles, {}, degree_of}, 1);
    return;
  }
  for (int role = 0; role < first_role_[axis + 1] - first_role_[axis]; ++role) {
    int const degree = roles_[get_role_index(axis, role)].degree;
    if (std::int64_t const before = degrees[degree].so_far; before * mesh_[axis] <= degrees[degree].wanted) {
      degrees[degree].so_far *= mesh_[axis];
      roles.set(axis, role);
      degree_of.set(axis, degree);
      list_roles(roles, degree_of, axis + 1, degrees);
      degrees[degree].so_far = before;
    }
  }
}

/// Adds to `members_` each node in which the axes before `axis` cut in the order of `spelling`.
void ReshardGraph::list_levels(Spelling spelling, int axis) {
  if (axis >= mesh_.size()) {
    members_.push_back(find_node(spelling));
    return;
  }
  int const degree = spelling.degrees[axis];
  AxisSet const earlier = degree < MAX_RANK ? spelling.degrees.find(degree) & (only(axis) - 1) : 0;
  for (int level = count_axes(earlier); level >= 0; --level) {
    for_each_axis(earlier & spelling.levels.find(level),
                  [&](int passed) { spelling.levels.set(passed, level + 1); });
    spelling.levels.set(axis, level);
    list_levels(spelling, axis + 1);
  }
}

/// Terms and copies are numbered in the mesh's order, so pieces can move along an axis that keeps its role.
ReshardGraph::Numbering ReshardGraph::number_pieces(AxisBytes degrees, AxisBytes levels) const {
  static_assert(NO_DEGREE * MAX_MESH_AXES <= AxisBytes::LIMIT && only(MAX_MESH_AXES) <= AxisBytes::LIMIT);
  Numbering numbering;
  for (int axis = 0; axis < mesh_.size(); ++axis) {
    if (mesh_[axis] > 1) {
      AxisSet const later = degrees[axis] < MAX_RANK ? levels.find_above(levels[axis]) : ~0U << (axis + 1);
      numbering.places.set(axis, degrees[axis] * MAX_MESH_AXES + levels[axis]);
      numbering.steps.set(axis, spans_[later & degrees.find(degrees[axis])].size_code);
    }
  }
  return numbering;
}

/// Sorts nodes of equal degrees into groups by their pieces, and numbers them as their simplest spellings.
/// Only `dims` can be cut in several ways.
void ReshardGraph::tell_cuts_apart(std::span<int> members, IndexSet dims, int first_group) {
  /// What `simplify` makes of some cuts. That does not depend on which axes make them.
  struct Simplified {
    int group = 0;
    AxisBytes levels{};  ///< By place.
  };
  constexpr int CUT_BITS = 10;
  static_assert(MAX_ROLES * MAX_MESH_AXES <= 1 << CUT_BITS && CUT_BITS * MAX_MESH_AXES <= 64);
  std::unordered_map<std::uint64_t, Simplified> known;
  std::vector<PlacedLevels> groups;
  for (int const number : members) {
    Node& member = nodes_[number];
    Spelling const& spelling = member.spelling;
    AxisSet shards = 0;
    AxisBytes places;  // Of each axis among the cuts, which go by dimension and then by level.
    std::uint64_t cuts = 0;
    for (int const dim : dims) {
      AxisSet const axes = spelling.degrees.find(dim);
      for_each_axis(axes, [&](int axis) {
        places.set(axis, count_axes(shards) + spelling.levels[axis]);
        cuts |= static_cast<std::uint64_t>(get_role(spelling, axis).cut) << (CUT_BITS * places[axis]);
      });
      shards |= axes;
    }
    auto const [entry, is_new] = known.try_emplace(cuts);
    Simplified& simplified = entry->second;
    if (is_new) {
      std::optional<MeshLayout> simplest;
      if (member.has_blocks) {
        simplest = simplify(get_layout(spelling));
        AxisBytes const levels = get_levels(simplest->placements);
        for_each_axis(shards, [&](int axis) { simplified.levels.set(places[axis], levels[axis]); });
      }
      PlacedLevels pieces;
      for (int const dim : dims) {
        Cut const cut = simplest ? get_nested_cut(*simplest, get_cut_order(simplest->placements, dim))
                                 : get_cut(spelling, dim);
        if (!is_plain(cut)) {
          replace_cut(pieces, dim, simplify(tensor_.dims[dim], cut));
        }
      }
      simplified.group = static_cast<int>(std::find(groups.begin(), groups.end(), pieces) - groups.begin());
      if (simplified.group == std::ssize(groups)) {
        groups.push_back(pieces);
      }
    }
    member.group = first_group + simplified.group;
    if (member.has_blocks) {
      AxisBytes levels;
      for_each_axis(shards, [&](int axis) { levels.set(axis, simplified.levels[places[axis]]); });
      member.numbering = number_pieces(spelling.degrees, levels);
    }
  }
  if (groups.size() > 1) {
    std::sort(members.begin(), members.end(),
              [&](int a, int b) { return nodes_[a].group < nodes_[b].group; });
  }
}

void ReshardGraph::link_twins(std::span<int const> members) {
  std::vector<std::tuple<int, std::uint64_t, int>> sorted;
  sorted.reserve(members.size());
  for (int const member : members) {
    sorted.emplace_back(nodes_[member].group, nodes_[member].numbering.places.word(), member);
  }
  std::sort(sorted.begin(), sorted.end());
  for (std::size_t index = 1; index < sorted.size(); ++index) {
    Node& before = nodes_[std::get<2>(sorted[index - 1])];
    Node& node = nodes_[std::get<2>(sorted[index])];
    if (before.group == node.group && get_permuted_axes(before, node) == 0) {
      std::swap(before.next_twin, node.next_twin);
    }
  }
}

}  // namespace shardwise
