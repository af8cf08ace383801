#pragma once

#include <functional>

#include <shardwise/planner/plan.h>
#include <shardwise/planner/recipe.h>

namespace shardwise {

/// The numbers in all of the search's tables, of 8 bytes each. A search that needs more is `too_large`.
inline constexpr std::int64_t MAX_SEARCH_ENTRIES = std::int64_t{1} << 28;
/// The ways to divide the devices among `data`, `sequence` and `tensor` that one search may have to try.
inline constexpr int MAX_SEARCH_MESHES = 1 << 10;

struct SearchProgress {
  double priced_fraction = 0;  ///< Of the meshes and schedules to try, those that are done.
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
  /// Called often, on the caller's thread. An exception from it ends the search, and reaches the caller.
  std::function<void(SearchProgress const&)> on_progress{};
  Recipe recipe{};
  Optimizer optimizer = Optimizer::ADAMW;
  /// Plans the forward pass alone, as for evaluation.
  bool forward_only = false;
  /// Stores no weight in blocks. `torch.distributed.checkpoint` can write only one box for each rank.
  bool stores_boxes = false;
  /// Without the baselines, the search also spends no time on a tighter bound.
  bool finds_baselines = true;
  /// The name of the only output node that gets a gradient, as for a model that also returns its logits.
  std::optional<std::string> loss{};
};

/// The quickest plan found among those that fit, with a proven bound on all of them.
Planned<Plan> find_plan(Graph const& graph, Cluster const& cluster, SearchOptions const& options = {});

/// Plans another graph of the same model, such as that of a shorter batch, on the mesh of `plan` and with
/// each weight stored as it is there. Weights are matched by name, and one that the plan lacks is copied. The
/// optimiser and what the executor fuses and overlaps are the plan's too. It reads no recipe, and finds no
/// baselines.
Planned<Plan> replan(Plan const& plan, Graph const& graph, SearchOptions const& options = {});

}  // namespace shardwise
