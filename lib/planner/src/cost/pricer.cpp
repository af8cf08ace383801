#include "cost/pricer.h"

#include "cost/timeline.h"
#include "step/build.h"

namespace shardwise::planner {

struct Pricer::State {
  Graph const& graph;
  Cluster cluster;
  /// For the last schedule's cost model and options, which seldom change.
  std::optional<Catalog> catalog{};
  StepOptions options{};
};

Pricer::Pricer(Graph const& graph, Cluster const& cluster) : state_(new State{graph, cluster}) {}
Pricer::Pricer(Pricer&&) noexcept = default;
Pricer::~Pricer() = default;

Planned<Cost> Pricer::get_cost(Strategy const& strategy, Schedule const& schedule) {
  auto& [graph, cluster, catalog, options] = *state_;
  SHARDWISE_TRY(check_schedule(graph, schedule));
  if (StepOptions const wanted = get_step_options(graph, schedule);
      !catalog || catalog->model() != CostModel{cluster, schedule} || options != wanted) {
    options = wanted;
    catalog.emplace(graph, cluster, schedule, options);
  }
  SHARDWISE_ASSIGN(Wiring const wiring, wire(*catalog, strategy));
  return follow_timeline(build_step(*catalog, wiring, schedule, options).step);
}

}  // namespace shardwise::planner
