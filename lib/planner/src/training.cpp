#include "training.h"

#include <utility>

#include <shardwise/op-attrs/infer.h>

namespace shardwise::planner {
namespace {

bool derives_gradient_from_output(Activation const& activation) {
  return activation.kind != ActivationKind::GELU && activation.kind != ActivationKind::CLIP;
}

/// As in PyTorch, these keep their result for the backward pass, and not their input.
bool derives_gradient_from_output(Operator const& op) {
  using enum UnaryOp;
  if (auto const* const unary = std::get_if<ElementUnaryAttrs>(&op)) {
    constexpr std::array FUNCTIONS{RELU, SIGMOID, TANH, EXP, SQRT, RSQRT, RECIPROCAL};
    return std::find(FUNCTIONS.begin(), FUNCTIONS.end(), unary->function) != FUNCTIONS.end();
  }
  if (auto const* const attrs = std::get_if<ActivationAttrs>(&op)) {
    return derives_gradient_from_output(attrs->activation);
  }
  return std::holds_alternative<SoftmaxAttrs>(op);
}

/// Takes a fused activation out of `op`. The two keep what they would as separate nodes.
std::optional<Activation> take_activation(Operator& op) {
  return std::visit(
      [](auto& attrs) -> std::optional<Activation> {
        if constexpr (requires { attrs.activation.reset(); }) {
          return std::exchange(attrs.activation, std::nullopt);
        } else {
          return std::nullopt;
        }
      },
      op);
}

/// Whether the gradient of input `differentiated` depends on the values of input `other`.
bool depends_on(Operator const& op, Signature const& signature, int differentiated, int other) {
  if (auto const* const scalar = std::get_if<ElementScalarAttrs>(&op);
      scalar != nullptr && scalar->function <= BinaryOp::SUB) {
    return false;
  }
  if (signature.repeats_input) {
    differentiated = other = 0;
  }
  return !signature.nonlinearity.empty() ||
         std::none_of(signature.linear_sets.begin(), signature.linear_sets.end(),
                      [&](IndexSet set) { return set.contains(differentiated) && set.contains(other); });
}

void mark_saved_inputs(Operator const& op, Workload& workload) {
  Signature const signature = *get_signature(op, workload.operands);
  int const count = static_cast<int>(workload.inputs.size());
  for (int differentiated = 0; differentiated < count; ++differentiated) {
    for (int other = 0; other < count && workload.inputs[differentiated].has_gradient; ++other) {
      workload.inputs[other].is_saved |= depends_on(op, signature, differentiated, other);
    }
  }
}

}  // namespace

std::vector<Workload> get_workloads(Graph const& graph) {
  std::vector<bool> follows_weights(graph.tensors().size());
  std::vector<OperandUse> tensors(graph.tensors().size());
  for (GraphNode const& node : graph.nodes()) {
    bool const follows =
        node.role == NodeRole::WEIGHT ||
        std::any_of(node.inputs.begin(), node.inputs.end(), [&](TensorId id) { return follows_weights[id]; });
    for (TensorId const id : node.outputs) {
      follows_weights[id] = follows && is_floating(graph.tensors()[id].shape.dtype);
      tensors[id].is_weight =
          is_weight(node.role) || (graph.is_view(node) && tensors[node.inputs[0]].is_weight);
    }
  }

  std::vector<Workload> workloads(graph.nodes().size());
  for (std::size_t index = workloads.size(); index-- > 0;) {
    GraphNode const& node = graph.nodes()[index];
    Workload& workload = workloads[index] = {node.role, node.op, graph.get_operand_shapes(node)};
    Operator op = node.op;
    std::optional<Activation> const fused = take_activation(op);
    bool const keeps_result = fused ? derives_gradient_from_output(*fused) : derives_gradient_from_output(op);
    bool runs_backward = false;
    for (TensorId const id : node.outputs) {
      OperandUse& use = tensors[id];
      use.has_gradient |= node.role == NodeRole::OUTPUT && follows_weights[id];
      use.is_saved |=
          node.role == NodeRole::OUTPUT || node.role == NodeRole::INPUT || (use.has_gradient && keeps_result);
      runs_backward |= use.has_gradient;
      workload.outputs.push_back(use);
    }
    workload.saves_preactivation = runs_backward && fused && !keeps_result;
    for (TensorId const id : node.inputs) {
      workload.inputs.push_back({runs_backward && follows_weights[id], tensors[id].is_weight});
    }
    if (graph.is_view(node)) {
      workload.inputs[0].is_saved = workload.outputs[0].is_saved;
    } else if (node.role == NodeRole::OPERATOR && !derives_gradient_from_output(op)) {
      mark_saved_inputs(op, workload);
    }
    for (std::size_t input = 0; input < node.inputs.size(); ++input) {
      tensors[node.inputs[input]].has_gradient |= workload.inputs[input].has_gradient;
      tensors[node.inputs[input]].is_saved |= workload.inputs[input].is_saved;
    }
  }
  return workloads;
}

}  // namespace shardwise::planner
