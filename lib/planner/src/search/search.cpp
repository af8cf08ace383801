#include <shardwise/planner/search.h>

#include "search/search_space.h"
#include "solver/branching.h"
#include "validation.h"

namespace shardwise {

Planned<Plan> find_plan(Graph const& graph, Cluster const& cluster, SearchOptions const& options) {
  using namespace planner;
  SHARDWISE_TRY(check_problem(graph, cluster));
  SHARDWISE_ASSIGN(SearchSpace const space, make_search_space(graph, cluster, options));
  Eliminator const eliminator{space.choices};
  SHARDWISE_TRY(check_entries(space.entries + eliminator.count_entries({})));

  Budget const budget{static_cast<double>(cluster.device.memory_bytes), options.max_work,
                      MAX_SEARCH_ENTRIES - space.entries};
  std::optional<Solution> const baseline = find_data_parallel(graph, get_mesh(cluster), space);
  Outcome const outcome =
      search_within(space.choices, eliminator, budget, baseline, [&](Outcome const& so_far) {
        if (options.on_progress) {
          options.on_progress(
              {1, so_far.best ? std::optional{so_far.best->totals.seconds} : std::nullopt, so_far.bound});
        }
      });
  if (!outcome.best) {
    bool const is_proven = outcome.bound == UNREACHABLE;
    return refuse_memory(
        is_proven
            ? "No plan fits. The smallest one found"
            : "The search reached its limit before it could prove that no plan fits. The smallest one found",
        outcome.least_bytes, cluster);
  }

  Strategy strategy(graph.nodes().size());
  for (int node = 0; node < std::ssize(strategy); ++node) {
    for (std::vector<Placements> const& by_label : space.menu(node).inputs) {
      strategy[node].push_back(by_label[outcome.best->labels[node]]);
    }
  }
  SHARDWISE_ASSIGN(Plan plan, price_plan(graph, cluster, strategy));
  // The two sums add the same terms in another order.
  plan.lower_bound_seconds = std::min(outcome.bound, plan.step_seconds());
  if (baseline && baseline->totals.bytes <= budget.max_bytes) {
    plan.data_parallel = {baseline->totals.seconds, static_cast<std::int64_t>(baseline->totals.bytes)};
  }
  return plan;
}

}  // namespace shardwise
