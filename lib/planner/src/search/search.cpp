#include <shardwise/planner/search.h>

#include "search/finishing.h"
#include "search/scopes.h"
#include "step/build.h"
#include "validation.h"

namespace shardwise {
namespace planner {
namespace {

/// How much slower than the quickest plan a plainer one may be.
constexpr double PLAINNESS_ALLOWANCE = 0.005;

bool restricts_search(Recipe const& recipe) {
  return recipe !=
         Recipe{.fused_elementwise = recipe.fused_elementwise, .overlap_tensor = recipe.overlap_tensor};
}

/// Returns the best candidate of each.
Planned<std::vector<Candidate>> find_baselines(Workbench& bench, Graph const& graph, Cluster const& cluster,
                                               Baselines& baselines) {
  std::vector<Candidate> found;
  for (BaselineScope const& baseline : list_baseline_scopes(graph, bench.batcher(), cluster)) {
    SHARDWISE_ASSIGN(Findings findings, explore(bench, baseline.scope));
    if (!findings.fitting.empty()) {
      SHARDWISE_ASSIGN(Candidate best, recompute_less(bench, std::move(findings.fitting[0])));
      baselines.*baseline.member = {best.seconds(), static_cast<std::int64_t>(best.cost.memory.total())};
      found.push_back(std::move(best));
    }
  }
  return found;
}

Planned<Plan> search(Graph const& graph, Cluster const& cluster, Pins const& pins, bool keeps_mesh,
                     SearchOptions const& options) {
  SHARDWISE_TRY(check_schedule(graph, get_base_schedule(options)));
  Workbench bench{graph, cluster, pins, options};
  SHARDWISE_ASSIGN(Scope scope,
                   get_recipe_scope(graph, bench.batcher(), cluster, options.recipe, pins, keeps_mesh));
  scope.raises_bound = options.finds_baselines;
  if (options.forward_only) {
    scope.recompute = Recompute::NONE;
  }
  Baselines baselines;
  std::vector<Candidate> rivals;
  if (options.finds_baselines) {
    SHARDWISE_ASSIGN(rivals, find_baselines(bench, graph, cluster, baselines));
  }
  if (restricts_search(options.recipe)) {
    rivals.clear();
  }
  SHARDWISE_ASSIGN(Findings findings, explore(bench, scope, rivals));
  if (findings.fitting.empty()) {
    return refuse_memory(restricts_search(options.recipe) ? "The smallest plan found for this recipe"
                                                          : "The smallest plan found",
                         findings.smallest.value().cost.memory, cluster);
  }
  Candidate& best = findings.fitting[0];
  if (!scope.recompute) {
    SHARDWISE_ASSIGN(best, recompute_less(bench, best));
  }
  double max_seconds = best.seconds() * (1 + PLAINNESS_ALLOWANCE);
  for (Candidate const& rival : rivals) {
    max_seconds = std::min(max_seconds, rival.seconds());
  }
  SHARDWISE_ASSIGN(Candidate const chosen, choose_plainest(bench, findings.fitting, max_seconds));

  SHARDWISE_ASSIGN(Plan plan, bench.make_plan(chosen));
  if (plan.cluster.mesh != cluster.mesh) {
    plan.given_mesh = cluster.mesh;
  }
  plan.lower_bound_seconds = std::min({findings.bound, best.seconds(), plan.step_seconds()});
  plan.baselines = baselines;
  plan.data_parallel = baselines.ddp;
  bench.progress() = {1, plan.step_seconds(), *plan.lower_bound_seconds};
  bench.add_work(0);
  return plan;
}

}  // namespace
}  // namespace planner

Planned<Plan> find_plan(Graph const& graph, Cluster const& cluster, SearchOptions const& options) {
  using namespace planner;
  SHARDWISE_TRY(check_problem(graph, cluster));
  SHARDWISE_TRY(
      validate(options.recipe).map_error([](Error const& error) { return error.within("recipe"); }));
  SHARDWISE_ASSIGN(Pins const pins, resolve_pins(graph, cluster, options.recipe));
  return search(graph, cluster, pins, !pins.empty(), options);
}

Planned<Plan> replan(Plan const& plan, Graph const& graph, SearchOptions const& options) {
  using namespace planner;
  SHARDWISE_TRY(check_problem(graph, plan.cluster));
  std::map<std::string_view, MeshLayout const*> stored;
  for (std::size_t node = 0; node < plan.nodes.size(); ++node) {
    if (is_weight(plan.graph.nodes()[node].role)) {
      stored[plan.graph.nodes()[node].name] = plan.nodes[node].layout.outputs.data();
    }
  }
  Pins pins;
  for (GraphNode const& node : graph.nodes()) {
    auto const known = is_weight(node.role) ? stored.find(node.name) : stored.end();
    if (known == stored.end()) {
      if (is_weight(node.role)) {
        pins[node.name] = Placements::filled(static_cast<int>(plan.cluster.mesh.size()), Placement::copy());
      }
      continue;
    }
    if (TensorShape const& shape = graph.tensors()[node.outputs[0]].shape;
        shape.dims != known->second->tensor.dims) {
      return refuse_node(node.name, ErrorCode::INVALID_SHAPE,
                         fmt::format("the weight is {}, but {} in the plan", to_string(shape),
                                     to_string(known->second->tensor)));
    }
    pins[node.name] = known->second->placements;
  }
  SearchOptions again = options;
  again.recipe = {.fused_elementwise = plan.schedule.fused_elementwise,
                  .overlap_tensor = plan.schedule.overlap_tensor};
  again.optimizer = plan.schedule.optimizer;
  again.finds_baselines = false;
  SHARDWISE_ASSIGN(Plan found, search(graph, plan.cluster, pins, true, again));
  found.given_mesh = plan.given_mesh;
  return found;
}

}  // namespace shardwise
