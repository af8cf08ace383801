#pragma once

#include <shardwise/planner/plan.h>

namespace shardwise::planner {

/// The layout of a node whose operands have these placements.
Planned<OperatorLayout> find_node_layout(Graph const& graph, GraphNode const& node, Mesh const& mesh,
                                         std::vector<Placements> const& placements);

Planned<void> check_problem(Graph const& graph, Cluster const& cluster);

tl::unexpected<PlanError> refuse_node(std::string const& node, ErrorCode code, std::string const& cause);
tl::unexpected<PlanError> refuse_node(std::string const& node, ShapeError const& error);
/// `subject` is what needs the bytes.
tl::unexpected<PlanError> refuse_memory(std::string_view subject, double bytes, Cluster const& cluster);

template <typename T>
Planned<T> blame_node(std::string const& node, Result<T> result) {
  if (!result) {
    return refuse_node(node, result.error());
  }
  return std::move(*result);
}

}  // namespace shardwise::planner
