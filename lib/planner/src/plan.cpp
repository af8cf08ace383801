#include <shardwise/planner/plan.h>

namespace shardwise {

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
  return hash_value(plan.nodes, hash_value(plan.cluster, std::hash<shardwise::Graph>{}(plan.graph)));
}
