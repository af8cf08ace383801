#pragma once

#include <shardwise/op-attrs/collective_cost.h>

#include "mesh/reshard/axis_bytes.h"

namespace shardwise {

/// The layouts of a tensor, and the single steps between them. Six axes have too many layouts to list, so
/// each is made when a search first needs it. graph.cpp has the nodes and the moves, and groups.cpp the
/// permutations.
class ReshardGraph {
 public:
  static constexpr int NONE = -1;
  static constexpr int UNKNOWN = -2;
  /// A role is a placement without its place in the order of cuts. Each axis numbers those that it has met.
  static constexpr int MAX_ROLES = AxisBytes::LIMIT;
  static constexpr int COPY_ROLE = 0;
  static constexpr int COPIES = MAX_RANK;
  static constexpr int SUMS = MAX_RANK + 1;
  static constexpr int NO_DEGREE = MAX_RANK + 2;

  /// A layout in three words.
  struct Spelling {
    AxisBytes roles{};
    AxisBytes levels{};  ///< How many axes cut a sharding axis's dimension before it.
    /// The degree to which each axis's role adds: a dimension, `COPIES` or `SUMS`.
    AxisBytes degrees = AxisBytes::filled(NO_DEGREE);

    AxisSet shards() const { return degrees.find_above(MAX_RANK - 1) ^ 0xff; }
  };

  /// What each axis adds to the number of a device's piece, as two codes. Where they change, pieces move.
  struct Numbering {
    AxisBytes places{};  ///< The axis's degree, and its level there.
    AxisBytes steps{};   ///< By how much a step along it raises the number of a shard, a term or a copy.
  };

  struct Node {
    Spelling spelling;
    Numbering numbering{};
    std::int64_t piece_bytes = 1;  ///< Of the first piece.
    double least_permutation_seconds = 0;
    AxisSet cut_further = 0;  ///< The axes whose pieces a later one cuts, and so cannot move alone.
    int first_move = NONE;
    int group = NONE;
    /// Nodes that spell the same pieces on the same devices form a ring.
    int next_twin = NONE;
    bool has_blocks = false;
  };

  /// The collective that gives some axes other roles.
  struct Move {
    int to = UNKNOWN;  ///< Or `NONE`.
    double seconds = 0;
  };

  static Status check_links(std::span<Link const> links, Mesh const& mesh);
  static Status check_size(TensorShape const& tensor);

  /// Takes a tensor and links that passed those checks.
  ReshardGraph(TensorShape const& tensor, Mesh const& mesh, std::span<Link const> links);

  /// The node of a valid layout that `simplify` leaves as it is.
  Result<int> add(Placements const& placements);

  Node const& operator[](int node) const { return nodes_[node]; }
  int size() const { return static_cast<int>(nodes_.size()); }
  int axis_count() const { return mesh_.size(); }
  /// Numbers the roles of all axes in one sequence.
  int get_role_index(int axis, int role) const { return first_role_[axis] + role; }

  /// Whether these axes can join or split pieces, which they can only if no other cuts them further.
  static bool can_move(Spelling const& spelling, AxisSet axes) {
    AxisSet further = 0;
    for_each_axis(axes, [&](int axis) {
      further |=
          spelling.degrees.find(spelling.degrees[axis]) & spelling.levels.find_above(spelling.levels[axis]);
    });
    return (further & ~axes) == 0;
  }

  /// Gives an axis another role, if it can move.
  Move find_move(int node, int axis, int role) {
    return nodes_[node].spelling.roles[axis] != role && (nodes_[node].cut_further & only(axis)) == 0
               ? make_move(node, axis, role)
               : Move{NONE};
  }
  /// Where a search keeps what `find_move` gave for a node, by role index. The next call may move it.
  Move* get_moves(int node) {
    if (nodes_[node].first_move == NONE) [[unlikely]] {
      reserve_moves(node);
    }
    return moves_.data() + nodes_[node].first_move;
  }

  /// For each kind of collective, the axes that it could take together from their roles in `from` to those in
  /// `to`, if there are several.
  InlineVector<AxisSet, 4> find_joint_axes(int from, int to) const;
  /// One collective that gives axes that `can_move`, out of one of those sets, their roles in `goal`.
  Move find_joint_move(int node, AxisSet axes, int goal);

  /// For each set of axes, a lower bound on the time of steps that give them all another degree or level, on
  /// a way between these nodes. Slicing, and turning into a sum, are not counted. `joint` are the axes of
  /// `find_joint_axes`.
  void find_least_seconds(int from, int to, AxisSet joint, std::span<double> by_axes) const;

  /// The number of the group of nodes that have the same pieces, on whichever devices. Once it is known, so
  /// are the members' twins and numberings.
  int get_group(int node) {
    if (nodes_[node].group == NONE) {
      find_groups(node);
    }
    return nodes_[node].group;
  }
  std::span<int const> get_members(int group) const {
    return {members_.data() + group_starts_[group], members_.data() + group_starts_[group + 1]};
  }

  /// The axes along which pieces move between two members of a group; none between twins.
  static AxisSet get_permuted_axes(Node const& from, Node const& to) {
    return from.numbering.places.find_differences(to.numbering.places) |
           from.numbering.steps.find_differences(to.numbering.steps);
  }
  double get_permutation_seconds(Node const& from, AxisSet axes) const {
    return get_collective_seconds(spans_[axes].slowest, static_cast<double>(from.piece_bytes));
  }

  /// A move along `axes`, or without any a permutation. Empty between twins.
  std::optional<ReshardStep> describe_step(int from, int to, AxisSet axes);

 private:
  struct Role {
    Placement placement;
    int degree = COPIES;
    int cut = 0;  ///< Equal for the roles, of any axes, that have equal sizes and blocks.
  };

  /// What is known of a set of axes.
  struct Span {
    std::int64_t devices = 1;
    int size_code = 0;  ///< Equal for sets with equally many devices.
    Link slowest{std::numeric_limits<double>::infinity(), 0};
  };

  struct Degree {
    std::int64_t so_far;
    std::int64_t wanted;
  };
  using Degrees = std::array<Degree, NO_DEGREE>;

  struct Traffic {
    Collective collective;
    std::int64_t bytes;
  };

  Role const& get_role(Spelling const& spelling, int axis) const {
    return roles_[get_role_index(axis, spelling.roles[axis])];
  }
  void set_role(Spelling& spelling, int axis, int role) const {
    spelling.roles.set(axis, role);
    spelling.degrees.set(axis, get_role(spelling, axis).degree);
  }
  std::int64_t get_degree(Spelling const& spelling, int degree) const {
    return spans_[spelling.degrees.find(degree)].devices;
  }
  Result<int> add_role(int axis, Placement placement);
  MeshLayout get_layout(Spelling const& spelling) const;
  Cut get_cut(Spelling const& spelling, int dim) const;
  static AxisBytes get_levels(Placements const& placements);

  int find_node(Spelling const& spelling);
  int& find_slot(Spelling const& spelling);
  Node make_node(Spelling const& spelling) const;

  Move make_move(int node, int axis, int role);
  void reserve_moves(int node);
  Traffic get_traffic(int from, int to, AxisSet axes) const;
  double get_seconds(Traffic traffic, AxisSet axes);

  void find_groups(int node);
  void list_roles(AxisBytes roles, AxisBytes degree_of, int axis, Degrees& degrees);
  void list_levels(Spelling spelling, int axis);
  Numbering number_pieces(AxisBytes degrees, AxisBytes levels) const;
  void tell_cuts_apart(std::span<int> members, IndexSet dims, int first_group);
  void link_twins(std::span<int const> members);

  TensorShape tensor_;
  Mesh mesh_;
  double bytes_;
  std::array<Link, MAX_MESH_AXES> links_{};
  Link best_link_{1, std::numeric_limits<double>::max()};
  std::vector<Span> spans_;  ///< By set of axes.
  /// By set of axes and then by collective: those that have been needed.
  std::vector<std::optional<Link>> joint_links_;

  std::vector<Role> roles_;  ///< Those of the first axis, then of the second, and so on.
  std::array<int, MAX_MESH_AXES + 1> first_role_{};
  bool has_blocks_ = false;

  std::vector<Node> nodes_;
  /// The nodes by their spellings' hashes. A `std::unordered_map` would take a third of a plan's time.
  std::vector<int> slots_;
  std::vector<Move> moves_;
  std::vector<int> members_;
  std::vector<int> group_starts_{0};
};

}  // namespace shardwise
