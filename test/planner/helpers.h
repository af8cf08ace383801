#pragma once

#include <shardwise/graph/onnx.h>
#include <shardwise/planner/search.h>

#include "graph/helpers.h"

namespace shardwise::test {

/// Links of 100 bytes a second, doubling on each later axis, and a latency of a second.
inline Cluster make_cluster(Mesh const& mesh, ClusterDevice const& device = {10, 1000, 1 << 30}) {
  Cluster cluster{.device = device};
  for (std::int64_t const size : mesh) {
    std::size_t const axis = cluster.mesh.size();
    cluster.mesh.push_back({"axis" + std::to_string(axis), size, 100.0 * (1 << axis), 1});
  }
  return cluster;
}

inline Plan require_plan(Planned<Plan> plan) {
  REQUIRE_MESSAGE(plan.has_value(), plan.error().message);
  return std::move(*plan);
}

/// For each node, its operands' placements in each valid layout.
inline std::vector<std::vector<std::vector<Placements>>> list_options(Graph const& graph, Mesh const& mesh) {
  std::vector<std::vector<std::vector<Placements>>> options;
  for (GraphNode const& node : graph.nodes()) {
    options.emplace_back();
    std::vector<OperatorLayout> const layouts =
        get_valid_layouts(node.op, graph.get_operand_shapes(node), mesh, Halos::ALLOW).value();
    for (OperatorLayout const& layout : layouts) {
      if (node.role == NodeRole::OPERATOR || !layout.inputs[0].placements.contains(Placement::sum())) {
        std::vector<Placements>& operands = options.back().emplace_back();
        for (MeshLayout const& input : layout.inputs) {
          operands.push_back(input.placements);
        }
      }
    }
  }
  return options;
}

/// An input `x`, one operator `y` with its weights, and the output.
inline Graph make_layer(std::string_view input, Operator const& op) {
  Graph graph;
  require_value(graph.add_output(
      require_value(graph.add("y", op, {require_value(graph.add_input("x", whole(input)))}))));
  return graph;
}

}  // namespace shardwise::test
