#pragma once

#include <functional>

#include <shardwise/planner/plan.h>

namespace shardwise {

/// The numbers in all of the search's tables, of 8 bytes each. A search that needs more is `too_large`.
inline constexpr std::int64_t MAX_SEARCH_ENTRIES = std::int64_t{1} << 28;

struct SearchProgress {
  double priced_fraction = 0;  ///< Of the possible transfers, which are all priced first.
  std::optional<double> best_seconds{};
  double lower_bound_seconds = 0;

  auto operator<=>(SearchProgress const&) const = default;
  static constexpr auto fields() {
    using P = SearchProgress;
    return std::tuple{required("priced_fraction", &P::priced_fraction),
                      defaulted("best_seconds", &P::best_seconds),
                      required("lower_bound_seconds", &P::lower_bound_seconds)};
  }
};

struct SearchOptions {
  /// The search stops tightening its bound after this many table entries have been visited. Work is counted,
  /// not timed, so that the result is the same on every machine.
  double max_work = 1e10;
  /// Called often, on the caller's thread.
  std::function<void(SearchProgress const&)> on_progress{};
};

/// The quickest plan found among those that fit, with a proven bound on all of them.
Planned<Plan> find_plan(Graph const& graph, Cluster const& cluster, SearchOptions const& options = {});

}  // namespace shardwise
