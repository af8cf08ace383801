#pragma once

#include <shardwise/planner/step.h>

namespace shardwise::planner {

/// What training asks of one operand of a node.
struct OperandUse {
  bool has_gradient = false;
  bool is_weight = false;             ///< Or a cast or a view of one.
  bool is_saved = false;              ///< The backward pass reads it, as it is or through views.
  bool is_strided = false;            ///< A transposed view, unless a transfer has made it anew.
  bool has_strided_gradient = false;  ///< Of an output.
  /// With `fused_elementwise`: it passes within one kernel, as does its gradient, and costs no memory
  /// traffic.
  bool is_fused = false;

  auto operator<=>(OperandUse const&) const = default;
  static constexpr auto fields() {
    using A = OperandUse;
    return std::tuple{required("has_gradient", &A::has_gradient),
                      required("is_weight", &A::is_weight),
                      required("is_saved", &A::is_saved),
                      required("is_strided", &A::is_strided),
                      required("has_strided_gradient", &A::has_strided_gradient),
                      required("is_fused", &A::is_fused)};
  }
};

/// All that a node's layouts and their costs depend on. Repeated layers have equal ones.
struct Workload {
  NodeRole role = NodeRole::OPERATOR;
  Operator op{};  ///< Without its seed.
  std::vector<TensorShape> operands{};
  std::vector<OperandUse> inputs{};
  std::vector<OperandUse> outputs{};

  bool operator==(Workload const&) const = default;
  static constexpr auto fields() {
    using W = Workload;
    return std::tuple{required("role", &W::role), required("op", &W::op), required("operands", &W::operands),
                      required("inputs", &W::inputs), required("outputs", &W::outputs)};
  }
};

/// Those of the step that a schedule describes. They name no output if its `loss` is none of the graph's.
StepOptions get_step_options(Graph const& graph, Schedule const& schedule);

/// Whether the caller gives an output node a gradient, if it can have one.
bool is_differentiated(StepOptions const& options, int output);

/// The place of a node's input in `Signature::inputs`.
inline int get_place(Signature const& signature, int input) {
  return signature.repeats_input ? 0 : input;
}

/// The places in `Signature::inputs` of the inputs that need a gradient.
IndexSet get_differentiated_inputs(Workload const& workload, Signature const& signature);

/// For each tensor, whether it is a weight, or a cast or a view of one.
std::vector<bool> find_weight_tensors(Graph const& graph);

/// Follows the gradients through the graph, and gives one workload for each node.
std::vector<Workload> get_workloads(Graph const& graph, StepOptions const& options = {});

/// Readers of a tensor share its transfer, and that of their summed gradients, if they want one layout and
/// have the same number here: one type of operator reads it at the same place.
int get_reader_group(GraphNode const& node, int input);

}  // namespace shardwise::planner
