#pragma once

#include <algorithm>
#include <vector>

namespace shardwise {

/// Dijkstra's search. A `Cost` is ordered by `<`, and every step leaves it no less. A run touches only the
/// nodes that it reaches, so one search can serve many short paths in a large graph.
template <typename Cost>
class PathSearch {
 public:
  PathSearch(int node_count, Cost unreached) : unreached_(unreached), costs_(node_count, unreached) {
    reached_.reserve(node_count);
  }

  /// Of the best way to `node` so far. After a run, it is final for each node on the path.
  Cost const& cost(int node) const { return costs_[node]; }

  /// `list_steps(node, cost, reach)` calls `reach(next, cost_at_next)` for each step that leaves `node`.
  template <typename ListSteps>
  void run(int from, Cost start, int to, ListSteps const& list_steps) {
    for (int const node : reached_) {
      costs_[node] = unreached_;
    }
    reached_.assign(1, from);
    costs_[from] = start;
    for (std::size_t settled = 0; settled < reached_.size(); ++settled) {
      auto const nearest = reached_.begin() + static_cast<std::ptrdiff_t>(settled);
      std::iter_swap(nearest, std::min_element(nearest, reached_.end(),
                                               [&](int a, int b) { return costs_[a] < costs_[b]; }));
      Cost const so_far = costs_[*nearest];
      if (!(so_far < costs_[to])) {
        return;
      }
      list_steps(*nearest, so_far, [&](int next, Cost offered) {
        Cost& known = costs_[next];
        if (!(known < unreached_)) {
          reached_.push_back(next);
        }
        known = std::min(known, offered);
      });
    }
  }

 private:
  Cost unreached_;
  std::vector<Cost> costs_;
  std::vector<int> reached_;  ///< The settled nodes come first.
};

}  // namespace shardwise
