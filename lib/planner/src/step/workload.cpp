#include "step/workload.h"

namespace shardwise::planner {
namespace {

/// For each tensor, whether it changes smoothly with a weight that trains.
std::vector<bool> find_followers_of_weights(Graph const& graph) {
  std::vector<bool> follows(graph.tensors().size());
  for (GraphNode const& node : graph.nodes()) {
    bool const reads_follower =
        node.role == NodeRole::WEIGHT ||
        std::any_of(node.inputs.begin(), node.inputs.end(), [&](TensorId id) { return follows[id]; });
    for (TensorId const id : node.outputs) {
      follows[id] = reads_follower && is_floating(graph.tensors()[id].shape.dtype);
    }
  }
  return follows;
}

int get_place(Signature const& signature, int input) {
  return signature.repeats_input ? 0 : input;
}

/// Marks what the backward pass of an operator reads.
void mark_saved(Signature const& signature, Workload& workload) {
  BackwardReads const reads = get_backward_reads(signature, get_differentiated_inputs(workload, signature));
  for (int input = 0; input < std::ssize(workload.inputs); ++input) {
    workload.inputs[input].is_saved = reads.inputs.contains(get_place(signature, input));
  }
  for (OperandUse& output : workload.outputs) {
    output.is_saved |= reads.outputs && output.has_gradient;
  }
  workload.saves_preactivation = reads.preactivation;
}

}  // namespace

IndexSet get_differentiated_inputs(Workload const& workload, Signature const& signature) {
  IndexSet differentiated;
  for (int input = 0; input < std::ssize(workload.inputs); ++input) {
    if (workload.inputs[input].has_gradient) {
      differentiated.insert(get_place(signature, input));
    }
  }
  return differentiated;
}

std::vector<Workload> get_workloads(Graph const& graph) {
  std::vector<bool> const follows_weights = find_followers_of_weights(graph);
  std::vector<OperandUse> tensors(graph.tensors().size());
  for (GraphNode const& node : graph.nodes()) {
    bool const gives_weight =
        is_weight(node.role) ||
        (!node.inputs.empty() && tensors[node.inputs[0]].is_weight && graph.is_view(node));
    for (TensorId const id : node.outputs) {
      tensors[id].is_weight = gives_weight;
    }
  }

  std::vector<Workload> workloads(graph.nodes().size());
  for (std::size_t index = workloads.size(); index-- > 0;) {
    GraphNode const& node = graph.nodes()[index];
    Workload& workload =
        workloads[index] = {node.role, with_seed(node.op, 0), graph.get_operand_shapes(node)};
    Signature const signature = graph.get_signature(node).value();
    bool runs_backward = false;
    for (TensorId const id : node.outputs) {
      OperandUse& use = workload.outputs.emplace_back(tensors[id]);
      use.has_gradient |= node.role == NodeRole::OUTPUT && follows_weights[id];
      use.is_saved |= node.role == NodeRole::OUTPUT || node.role == NodeRole::INPUT;
      runs_backward |= use.has_gradient;
    }
    for (int input = 0; input < std::ssize(node.inputs); ++input) {
      TensorId const id = node.inputs[input];
      bool const is_read = signature.input_at(input).reading != Reading::NOTHING;
      workload.inputs.push_back({runs_backward && is_read && follows_weights[id], tensors[id].is_weight});
    }
    if (graph.is_view(node)) {
      workload.inputs[0].is_saved = workload.outputs[0].is_saved;
    } else if (node.role == NodeRole::OPERATOR) {
      mark_saved(signature, workload);
    }
    for (std::size_t input = 0; input < node.inputs.size(); ++input) {
      tensors[node.inputs[input]].has_gradient |= workload.inputs[input].has_gradient;
      tensors[node.inputs[input]].is_saved |= workload.inputs[input].is_saved;
    }
  }
  return workloads;
}

}  // namespace shardwise::planner
