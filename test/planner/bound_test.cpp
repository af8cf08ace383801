#include <shardwise/graph/precision.h>

#include "planner/networks.h"
#include "search/scopes.h"
#include "support/property.h"

// The search's estimates mirror the step's timeline. The bound is only proven while they stay below it.

namespace shardwise::test {
namespace {

using namespace planner;

Cluster draw_hardware() {
  Cluster cluster = make_gpus(draw_from<Mesh>({{2}, {3}, {4}, {2, 2}}));
  for (ClusterAxis& axis : cluster.mesh) {
    axis.bytes_per_second *= draw_from({0.01, 1.0});
  }
  cluster.device.launch_seconds = draw_from({0.0, 4e-6});
  cluster.device.overlap = draw_from({0.0, 0.7, 1.0});
  cluster.device.copies_for_halos = draw_int(0, 3) > 0;
  return cluster;
}

Graph draw_network() {
  Graph const graph = draw_int(0, 3) == 0
                          ? make_classifier(draw_from({1, 6}), draw_int(0, 1) == 1)
                          : make_decoder({draw_from({1, 4, 6}), draw_from({16, 512}), draw_from({64, 512}),
                                          draw_int(1, 4), draw_int(0, 1) == 1});
  return draw_int(0, 1) == 0 ? graph : require_value(use_mixed_precision(graph, DataType::BF16));
}

bool is_in_space(Plan const& plan) {
  std::vector<bool> const is_weight_tensor = find_weight_tensors(plan.graph);
  return std::all_of(plan.transfers.begin(), plan.transfers.end(), [&](Transfer const& transfer) {
    GraphNode const& reader = plan.graph.nodes()[transfer.consumer];
    auto const is_allowed = [&](ReshardPlan const& move, MeshLayout const& from, MeshLayout const& to) {
      return move.seconds == 0 || (!is_weight_tensor[reader.outputs[0]] &&
                                   find_way(from.placements, to.placements, {}).has_value());
    };
    bool const crosses_twice =
        transfer.backward.seconds > 0 && transfer.from.placements.contains(Placement::copy());
    return !is_weight_tensor[reader.inputs[transfer.input]] ||
           (!crosses_twice && is_allowed(transfer.forward, transfer.from, transfer.to) &&
            is_allowed(transfer.backward, get_gradient_layout(transfer.to),
                       get_gradient_layout(transfer.from)));
  });
}

template <typename T>
T const& draw_member(std::vector<T> const& list) {
  return list[draw(0, std::ssize(list) - 1)];
}

}  // namespace

TEST_CASE("no estimate is above the timeline's figure") {
  check_property("estimates are lower bounds", 12, [] {
    Graph const graph = draw_network();
    Cluster const cluster = draw_hardware();
    SearchOptions const options{
        .recipe = {.fused_elementwise = draw_int(0, 3) == 0, .overlap_tensor = draw_int(0, 3) == 0},
        .forward_only = draw_int(0, 7) == 0};
    Workbench bench{graph, cluster, {}, options};
    Scope const scope = require_value(get_recipe_scope(graph, bench.batcher(), cluster, {}, {}, false));
    Ladder const& ladder = draw_member(scope.ladders);
    Instance* const instance =
        require_value(bench.get_instance(ladder.family, draw_member(ladder.micro_batches)));
    for (int trial = 0; trial < 4; ++trial) {
      int const stage = draw_int(1, 3);
      Setting const setting{instance,
                            Storage::ANY,
                            {stage < 3, stage < 2},
                            draw_from({Recompute::NONE, Recompute::SELECTIVE, Recompute::FULL}),
                            draw_from({0.5, 1.0})};
      Estimator const estimator = bench.make_estimator(setting);
      // Random weights give layouts that are in the space, from sensible to absurd.
      Row weights = instance->shares.divide(
          estimator.paths.find_longest(Row(instance->space.choices.value_count(), draw_int(0, 1))));
      int const dropped = draw_from({0, 2, 8});
      for (double& weight : weights) {
        weight *= draw_int(0, 9) < dropped ? 0 : draw_int(1, 9);
      }
      Labels const labels = instance->eliminator.minimize(weights, {}).labels;
      Row const values = get_values(instance->space.choices, labels);
      Plan const plan = require_value(bench.make_plan({setting, labels}));
      Cost const& cost = plan.cost;
      double const seconds = dot(estimator.paths.find_longest(values), values);
      double const bytes = dot(estimator.moments.find_fullest(values), values);
      PROPERTY_REQUIRE(estimator.least_bytes <= bytes * (1 + 1e-9) &&
                       bytes <= cost.memory.total() * (1 + 1e-9));
      PROPERTY_REQUIRE(estimator.least_seconds <= seconds * (1 + 1e-9));
      PROPERTY_REQUIRE(!is_in_space(plan) || seconds <= cost.time.total() * (1 + 1e-9));
    }
  });
}

}  // namespace shardwise::test
