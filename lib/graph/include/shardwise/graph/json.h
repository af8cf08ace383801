#pragma once

#include <shardwise/graph/graph.h>
#include <shardwise/op-attrs/json.h>

namespace shardwise {

/// What a graph's JSON holds.
struct GraphParts {
  std::vector<GraphNode> nodes{};
  std::vector<GraphTensor> tensors{};
  std::vector<ConstantStep> constant_steps{};
  std::vector<UntrainedTensor> untrained{};
  std::optional<DataType> precision{};

  static constexpr auto fields() {
    return std::tuple{required("nodes", &GraphParts::nodes), required("tensors", &GraphParts::tensors),
                      defaulted("constant_steps", &GraphParts::constant_steps),
                      defaulted("untrained", &GraphParts::untrained),
                      defaulted("precision", &GraphParts::precision)};
  }
};

/// Builds the graph again, with every check.
Parsed<Graph> assemble_graph(GraphParts const& stored);

/// That of its `GraphParts`.
SHARDWISE_DECLARE_JSON_CODEC(Graph);

}  // namespace shardwise
