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

/// Builds a graph whose names do not matter.
struct Network {
  Graph graph;

  std::string name() const { return "n" + std::to_string(graph.nodes().size()); }
  TensorId input(TensorShape const& shape) { return require_value(graph.add_input(name(), shape)); }
  TensorId add(Operator const& op, std::vector<TensorId> const& inputs) {
    return require_value(graph.add(name(), op, inputs));
  }
  Graph finish(TensorId output) {
    require_value(graph.add_output(output));
    return graph;
  }
};

/// One product gives the queries, keys and values of a single sequence.
inline Graph make_packed_attention(std::int64_t tokens, std::int64_t heads, std::int64_t key_heads,
                                   std::int64_t features) {
  Network net;
  std::int64_t const width = heads * features;
  std::int64_t const key_width = key_heads * features;
  TensorId const packed =
      net.add(LinearAttrs{width + 2 * key_width, true}, {net.input({{1, tokens, width}})});
  std::vector<TensorId> parts = require_value(
      net.graph.add_node("split", SplitAttrs{2, {width, key_width, key_width}}, {packed}, {"q", "k", "v"}));
  for (TensorId& part : parts) {
    part = net.add(TransposeAttrs{{0, 2, 1, 3}}, {net.add(ReshapeAttrs{{1, tokens, -1, features}}, {part})});
  }
  TensorId const mixed = net.add(TransposeAttrs{{0, 2, 1, 3}}, {net.add(AttentionAttrs{true}, parts)});
  return net.finish(net.add(LinearAttrs{width, false}, {net.add(FlatAttrs{2}, {mixed})}));
}

/// An input `x`, one operator `y` with its weights, and the output.
inline Graph make_layer(std::string_view input, Operator const& op) {
  Graph graph;
  require_value(graph.add_output(
      require_value(graph.add("y", op, {require_value(graph.add_input("x", whole(input)))}))));
  return graph;
}

}  // namespace shardwise::test
