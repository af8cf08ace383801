#pragma once

#include <shardwise/graph/graph.h>

namespace shardwise::planner {

/// What training asks of one operand of a node.
struct OperandUse {
  bool has_gradient = false;
  bool is_weight = false;  ///< Or a view of one.
  bool is_saved = false;   ///< The backward pass reads it, as it is or through views.

  auto operator<=>(OperandUse const&) const = default;
  static constexpr auto fields() {
    using U = OperandUse;
    return std::tuple{required("has_gradient", &U::has_gradient), required("is_weight", &U::is_weight),
                      required("is_saved", &U::is_saved)};
  }
};

/// All that a node's layouts and their costs depend on. Repeated layers have equal ones.
struct Workload {
  NodeRole role = NodeRole::OPERATOR;
  Operator op{};  ///< Without its seed.
  std::vector<TensorShape> operands{};
  std::vector<OperandUse> inputs{};
  std::vector<OperandUse> outputs{};
  bool saves_preactivation = false;  ///< The backward pass reads what goes into its fused activation.

  bool operator==(Workload const&) const = default;
  static constexpr auto fields() {
    using W = Workload;
    return std::tuple{
        required("role", &W::role),         required("op", &W::op),
        required("operands", &W::operands), required("inputs", &W::inputs),
        required("outputs", &W::outputs),   required("saves_preactivation", &W::saves_preactivation)};
  }
};

/// The places in `Signature::inputs` of the inputs that need a gradient.
IndexSet get_differentiated_inputs(Workload const& workload, Signature const& signature);

/// Follows the gradients through the graph, and gives one workload for each node.
std::vector<Workload> get_workloads(Graph const& graph);

}  // namespace shardwise::planner
