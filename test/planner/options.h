#pragma once

#include "search/candidates.h"

namespace shardwise::test {

/// For each node, its operands' placements in each layout that the search considers.
inline std::vector<std::vector<std::vector<Placements>>> list_options(Graph const& graph, Mesh const& mesh) {
  std::vector<std::vector<std::vector<Placements>>> options;
  for (planner::NodeKind const& kind : planner::get_node_kinds(graph, mesh)) {
    Signature const signature = graph.get_signature(graph.nodes()[options.size()]).value();
    std::vector<OperatorLayout> const layouts = planner::list_candidates(kind, signature, mesh).value();
    options.emplace_back();
    for (OperatorLayout const& layout : layouts) {
      std::vector<Placements>& operands = options.back().emplace_back();
      for (MeshLayout const& input : layout.inputs) {
        operands.push_back(input.placements);
      }
    }
  }
  return options;
}

}  // namespace shardwise::test
