#include <shardwise/planner/plan.h>

#include "search/families.h"

namespace shardwise {

Strategy get_strategy(Plan const& plan) {
  Strategy strategy;
  strategy.reserve(plan.nodes.size());
  for (PlannedNode const& node : plan.nodes) {
    std::vector<Placements>& operands = strategy.emplace_back();
    for (MeshLayout const& input : node.layout.inputs) {
      operands.push_back(input.placements);
    }
  }
  return strategy;
}

std::int64_t get_rank(Plan const& plan, std::int64_t device) {
  std::vector<ClusterAxis> const& given = plan.given_mesh;
  std::vector<std::size_t> const order = planner::order_by_speed(given);
  std::vector<std::int64_t> position(given.size());
  for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
    position[*axis] = device % given[*axis].size;
    device /= given[*axis].size;
  }
  // Without a given mesh, the device's number is still whole.
  for (std::size_t axis = 0; axis < given.size(); ++axis) {
    device = device * given[axis].size + position[axis];
  }
  return device;
}

std::string to_string(Plan const& plan) {
  std::string text = fmt::format("{:.4g} s and {} bytes a device\n", plan.step_seconds(), plan.peak_bytes());
  for (std::size_t node = 0; node < plan.nodes.size(); ++node) {
    text += fmt::format("{}: {}\n", plan.graph.nodes()[node].name, plan.nodes[node].split);
  }
  return text;
}

}  // namespace shardwise

std::size_t std::hash<shardwise::Plan>::operator()(shardwise::Plan const& plan) const {
  using shardwise::hash_value;
  return hash_value(
      plan.nodes,
      hash_value(plan.schedule, hash_value(plan.cluster, std::hash<shardwise::Graph>{}(plan.graph))));
}
