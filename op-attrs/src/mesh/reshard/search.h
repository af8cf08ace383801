#pragma once

#include <functional>
#include <numeric>
#include <utility>

#include "mesh/reshard/graph.h"

namespace shardwise {

/// An A* search for the quickest steps between two nodes, through layouts in which each axis has its
/// first role, its last, or copies. A run touches only the nodes that it reaches, so one search can serve
/// many short paths in a large graph.
///
/// A search `ForPlan` runs once and can tell the way, and prefers the shortest of equally quick ones. The
/// other kind gives only times, and has the graph remember moves for its next runs.
template <bool ForPlan>
class ReshardSearch {
 public:
  explicit ReshardSearch(ReshardGraph& graph) : graph_(graph) {
    std::size_t const usual_nodes = std::size_t{16} << graph.axis_count();
    arrivals_.reserve(usual_nodes);
    queue_.reserve(usual_nodes);
  }

  double find_seconds(int from, int to) {
    start(from, to);
    // Gathering to copies and cutting again always works, so the goal is reached.
    while (!queue_.empty()) {
      auto const [promise, node] = take_nearest();
      if (!(promise < best_)) {
        break;
      }
      if (!std::exchange(arrivals_[node].is_queued, false)) {
        continue;
      }
      Cost const here = arrivals_[node].cost;
      if (joint_axes_.empty() || !try_joint_moves(node, here)) {
        try_moves(node, here);
      }
      // Two steps in a row within a group are never quicker than one.
      if (node == from || arrivals_[node].axes != 0) {
        if (has_blocks_) {
          try_twins(node, here);
        }
        if (Cost const least = here.then(graph_[node].least_permutation_seconds); least < best_) {
          try_permutations(node, here, least);
        }
      }
    }
    return best_.seconds;
  }

  ReshardPlan find_plan(int from, int to) requires ForPlan {
    ReshardPlan plan{.seconds = find_seconds(from, to)};
    plan.steps.reserve(best_.steps);
    for (int node = to; node != from; node = arrivals_[node].previous) {
      if (auto const step = graph_.describe_step(arrivals_[node].previous, node, arrivals_[node].axes)) {
        plan.steps.push_back(*step);
        plan.bytes += step->bytes;
      }
    }
    std::reverse(plan.steps.begin(), plan.steps.end());
    return plan;
  }

 private:
  static constexpr int NONE = ReshardGraph::NONE;
  static constexpr double NEVER = std::numeric_limits<double>::infinity();

  struct Uncounted {};
  using Count = std::conditional_t<ForPlan, std::uint32_t, Uncounted>;

  struct Cost {
    double seconds = NEVER;
    [[no_unique_address]] Count steps{};

    Cost then(double more) const {
      if constexpr (ForPlan) {
        return {seconds + more, steps + 1};
      } else {
        return {seconds + more};
      }
    }

    bool operator<(Cost other) const {
      if constexpr (ForPlan) {
        return seconds < other.seconds || (seconds == other.seconds && steps < other.steps);
      } else {
        return seconds < other.seconds;
      }
    }
  };

  /// The best way to a node so far.
  struct Arrival {
    Cost cost{};
    int previous = NONE;
    std::uint8_t axes = 0;  ///< Of the last step, unless it stayed within a group.
    bool is_queued = false;
  };

  struct Reached {
    Cost cost;  ///< With the `estimate` of the rest of the way.
    int node;
  };

  /// Compares as its seconds, then its steps, then its `get_rank`, and without a branch to mispredict.
  struct Ranked {
    unsigned __int128 key;
    int node;

    bool operator>(Ranked const& other) const { return key > other.key; }
  };

  /// A role that an axis may take.
  struct Change {
    int axis;
    int role;
    int index;  ///< Among the roles of all axes.
  };

  /// No allowed member of a group was slower to reach than this, when a run last went through them all.
  struct GroupBound {
    std::int64_t run = -1;
    double seconds = NEVER;
  };

  /// Breaks ties, so that a plan does not depend on the order in which nodes were made: first roles come
  /// before last ones, and those before copies.
  std::uint32_t get_rank(ReshardGraph::Spelling const& spelling) const {
    AxisSet const changed = spelling.roles.find_differences(first_roles_);
    AxisSet const between = changed & spelling.roles.find_differences(last_roles_);
    std::uint32_t roles = 0;
    std::uint32_t levels = 0;
    for (int axis = 0; axis < graph_.axis_count(); ++axis) {
      roles = roles * 4 + (changed >> axis & 1) + (between >> axis & 1);
      levels = levels * 8 + static_cast<std::uint32_t>(spelling.levels[axis]);
    }
    return roles << (3 * MAX_MESH_AXES) | levels;
  }

  /// A lower bound on the time from this node to the goal, by the axes that must still take a step. With
  /// blocks, an axis may change its level for nothing.
  double estimate(int node) const {
    ReshardGraph::Spelling const& now = graph_[node].spelling;
    ReshardGraph::Spelling const& last = graph_[goal_].spelling;
    AxisSet const misplaced = now.degrees.find_differences(last.degrees) |
                              (has_blocks_ ? 0 : now.levels.find_differences(last.levels));
    return estimates_[misplaced & now.roles.find_above(ReshardGraph::COPY_ROLE) & ~last_sums_];
  }

  bool is_allowed(int node) const {
    // The graph of a plan has no other roles.
    return ForPlan || graph_[node].spelling.roles.is_made_of(first_roles_, last_roles_, {});
  }

  /// A table's many searches have short queues, which are quicker kept sorted than as heaps.
  [[gnu::always_inline]] void enqueue(Cost cost, int node) {
    if constexpr (ForPlan) {
      // Doubles that are not negative are in the order of their bits.
      unsigned __int128 const seconds = std::bit_cast<std::uint64_t>(cost.seconds);
      queue_.push_back({(seconds << 32 | cost.steps) << 32 | get_rank(graph_[node].spelling), node});
      std::push_heap(queue_.begin(), queue_.end(), std::greater{});
    } else {
      Reached* place = &queue_.emplace_back();
      for (; place != queue_.data() && place[-1].cost < cost; --place) {
        *place = place[-1];
      }
      *place = {cost, node};
    }
  }

  Reached take_nearest() {
    if constexpr (ForPlan) {
      std::pop_heap(queue_.begin(), queue_.end(), std::greater{});
    }
    auto const nearest = queue_.back();
    queue_.pop_back();
    if constexpr (ForPlan) {
      return {{std::bit_cast<double>(static_cast<std::uint64_t>(nearest.key >> 64)),
               static_cast<Count>(nearest.key >> 32)},
              nearest.node};
    } else {
      return nearest;
    }
  }

  void start(int from, int to) {
    for (int const node : reached_) {
      arrivals_[node].cost = {};
    }
    reached_.clear();
    queue_.clear();
    ++run_;
    goal_ = to;
    first_roles_ = graph_[from].spelling.roles;
    last_roles_ = graph_[to].spelling.roles;
    has_blocks_ = graph_[from].has_blocks || graph_[to].has_blocks;
    best_ = {};
    changes_.resize_for_overwrite(0);
    for (int axis = 0; axis < graph_.axis_count(); ++axis) {
      auto const allow = [&](int role) {
        changes_.emplace_back(axis, role, graph_.get_role_index(axis, role));
      };
      int const first = first_roles_[axis];
      int const last = last_roles_[axis];
      if (first != last) {
        allow(first);
      }
      if (first != ReshardGraph::COPY_ROLE && last != ReshardGraph::COPY_ROLE) {
        allow(ReshardGraph::COPY_ROLE);
      }
      if (first != ReshardGraph::COPY_ROLE || last != ReshardGraph::COPY_ROLE) {
        allow(last);
      }
    }
    last_sums_ = graph_[to].spelling.degrees.find(ReshardGraph::SUMS);
    joint_axes_ = graph_.find_joint_axes(from, to);
    graph_.find_least_seconds(
        from, to, std::accumulate(joint_axes_.begin(), joint_axes_.end(), 0U, std::bit_or{}), estimates_);
    make_room();
    reach(from, {0}, NONE, 0);
  }

  /// The graph makes nodes as it is asked for steps.
  void make_room() {
    if (std::ssize(arrivals_) < graph_.size()) [[unlikely]] {
      arrivals_.resize(graph_.size() + std::size_t{32});
    }
  }

  [[gnu::always_inline]] void reach(int node, Cost cost, int previous, AxisSet axes) {
    Arrival& known = arrivals_[node];
    if (!(cost < known.cost && cost < best_)) {
      return;
    }
    if (!ForPlan && known.cost.seconds == NEVER) {
      reached_.push_back(node);
    }
    known = {cost, previous, static_cast<std::uint8_t>(axes), true};
    if (node == goal_) {
      best_ = cost;
    } else if (cost.seconds += estimate(node); cost < best_) {
      enqueue(cost, node);
    }
  }

  [[gnu::always_inline]] void try_moves(int node, Cost here) {
    ReshardGraph::Move* const moves = ForPlan ? nullptr : graph_.get_moves(node);
    for (Change const& change : changes_) {
      ReshardGraph::Move unremembered;
      ReshardGraph::Move& move = ForPlan ? unremembered : moves[change.index];
      if (move.to == ReshardGraph::UNKNOWN) {
        move = graph_.find_move(node, change.axis, change.role);
        make_room();
      }
      if (move.to != NONE) {
        reach(move.to, here.then(move.seconds), node, only(change.axis));
      }
    }
  }

  /// Whether one of them arrives. No way by single axes is then quicker, but for the padding of uneven
  /// pieces.
  bool try_joint_moves(int node, Cost here) {
    AxisSet const changed = graph_[node].spelling.roles.find_differences(first_roles_);
    for (AxisSet const joint : joint_axes_) {
      if (AxisSet const axes = joint & ~changed;
          has_several(axes) && ReshardGraph::can_move(graph_[node].spelling, axes)) {
        ReshardGraph::Move const move = graph_.find_joint_move(node, axes, goal_);
        make_room();
        reach(move.to, here.then(move.seconds), node, axes);
        if (move.to == goal_) {
          return true;
        }
      }
    }
    return false;
  }

  /// In a twin another axis cuts last, and so can move.
  void try_twins(int node, Cost here) {
    graph_.get_group(node);
    make_room();
    for (int twin = graph_[node].next_twin; twin != node; twin = graph_[twin].next_twin) {
      if (is_allowed(twin)) {
        reach(twin, here, node, 0);
      }
    }
  }

  /// None can cost less than `least`.
  [[gnu::always_inline]] void try_permutations(int node, Cost here, Cost least) {
    int const group = graph_.get_group(node);
    make_room();
    if (group >= std::ssize(bounds_)) [[unlikely]] {
      bounds_.resize(group + std::size_t{32});
    }
    if (bounds_[group].run == run_ && least.seconds > bounds_[group].seconds) {
      return;
    }
    ReshardGraph::Node const& start = graph_[node];
    double slowest = 0;
    for (int const member : graph_.get_members(group)) {
      if (is_allowed(member)) {
        if (least < arrivals_[member].cost) {
          AxisSet const axes = ReshardGraph::get_permuted_axes(start, graph_[member]);
          reach(member, here.then(graph_.get_permutation_seconds(start, axes)), node, 0);
        }
        slowest = std::max(slowest, arrivals_[member].cost.seconds);
      }
    }
    bounds_[group] = {run_, slowest};
  }

  ReshardGraph& graph_;
  std::int64_t run_ = 0;
  int goal_ = 0;
  Cost best_;  ///< Of a way to the goal so far.
  AxisBytes first_roles_;
  AxisBytes last_roles_;
  AxisSet last_sums_ = 0;
  bool has_blocks_ = false;
  std::array<double, only(MAX_MESH_AXES)> estimates_{};  ///< By the axes that must take a step.
  InlineVector<Change, 3 * MAX_MESH_AXES> changes_;
  InlineVector<AxisSet, 4> joint_axes_;

  std::vector<Arrival> arrivals_;
  std::vector<int> reached_;
  std::vector<std::conditional_t<ForPlan, Ranked, Reached>> queue_;
  std::vector<GroupBound> bounds_;
};

}  // namespace shardwise
