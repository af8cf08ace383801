#include "step/workload.h"

#include "step/traits.h"

namespace shardwise::planner {
namespace {

bool gives_weight(GraphNode const& node, Signature const& signature, bool reads_weight) {
  return is_weight(node.role) ||
         (reads_weight && node.role == NodeRole::OPERATOR && (signature.is_view || is_cast(signature)));
}

/// What a pass in running order finds out about a tensor.
struct Origin {
  OperandUse use{};
  bool follows_weights = false;  ///< It changes smoothly with a weight that trains.
  int kernel = -1;               ///< The run of nodes that could be fused, in which it is made.
  int base = -1;                 ///< The tensor that it is a view of, or itself.
};

class WorkloadFinder {
 public:
  WorkloadFinder(Graph const& graph, StepOptions const& options)
      : graph_(graph), options_(options), tensors_(graph.tensors().size()) {
    workloads_.reserve(graph.nodes().size());
  }

  std::vector<Workload> find() {
    for (GraphNode const& node : graph_.nodes()) {
      go_forward(node);
    }
    for (int node = static_cast<int>(workloads_.size()); node-- > 0;) {
      go_backward(node);
    }
    return std::move(workloads_);
  }

 private:
  bool passes_gradient(Signature const& signature, GraphNode const& node, int input) const {
    return tensors_[node.inputs[input]].follows_weights && !signature.stops_gradient &&
           signature.input_at(input).reading != Reading::NOTHING;
  }

  void go_forward(GraphNode const& node) {
    Workload const& workload =
        workloads_.emplace_back(Workload{node.role, with_seed(node.op, 0), graph_.get_operand_shapes(node)});
    Signature const signature = get_signature(node.op, workload.operands).value();
    bool const is_view = signature.is_view && node.role == NodeRole::OPERATOR;
    Origin const first = node.inputs.empty() ? Origin{} : tensors_[node.inputs[0]];
    bool const is_weight_side = gives_weight(node, signature, first.use.is_weight);
    bool const can_fuse = node.role == NodeRole::OPERATOR && !is_weight_side && signature.windows.empty() &&
                          !is_product(signature);
    kernel_ += static_cast<int>(!can_fuse && !is_weight_side);

    bool follows_weights = node.role == NodeRole::WEIGHT;
    for (int input = 0; input < std::ssize(node.inputs); ++input) {
      follows_weights |= passes_gradient(signature, node, input);
      if (int const base = tensors_[node.inputs[input]].base; base >= 0 && !is_view) {
        tensors_[base].use.is_fused &= tensors_[base].kernel == kernel_;
      }
    }
    for (TensorId const id : node.outputs) {
      bool const stays_strided = first.use.is_strided && !is_reshaping(signature);
      tensors_[id] = {{.is_weight = is_weight_side,
                       .is_strided = is_view && (stays_strided || is_transposing(signature)),
                       .is_fused = can_fuse},
                      follows_weights && is_floating(graph_.tensors()[id].shape.dtype),
                      kernel_,
                      is_view ? first.base : id};
    }
  }

  OperandUse get_use(TensorId id) const {
    OperandUse use = tensors_[id].use;
    use.is_fused = tensors_[id].base >= 0 && tensors_[tensors_[id].base].use.is_fused;
    return use;
  }

  void go_backward(int index) {
    GraphNode const& node = graph_.nodes()[index];
    Workload& workload = workloads_[index];
    Signature const signature = get_signature(node.op, workload.operands).value();
    bool runs_backward = false;
    for (TensorId const id : node.outputs) {
      OperandUse& use = workload.outputs.emplace_back(get_use(id));
      if (node.role == NodeRole::OUTPUT) {
        use.has_gradient |= tensors_[id].follows_weights && is_differentiated(options_, index);
        use.is_saved = true;
      }
      runs_backward |= use.has_gradient;
    }
    for (int input = 0; input < std::ssize(node.inputs); ++input) {
      OperandUse const use = get_use(node.inputs[input]);
      workload.inputs.push_back({.has_gradient = runs_backward && passes_gradient(signature, node, input),
                                 .is_weight = use.is_weight,
                                 .is_strided = use.is_strided,
                                 .is_fused = use.is_fused});
    }
    mark_saved(signature, workload);
    for (int input = 0; input < std::ssize(node.inputs); ++input) {
      OperandUse& use = tensors_[node.inputs[input]].use;
      OperandUse const& own = workload.inputs[input];
      bool const keeps_strides = signature.is_view
                                     ? !is_reshaping(signature)
                                     : passes_gradient_on(signature, get_place(signature, input));
      use.has_gradient |= own.has_gradient;
      use.is_saved |= own.is_saved;
      use.has_strided_gradient |=
          own.has_gradient &&
          (is_transposing(signature) || (keeps_strides && workload.outputs[0].has_strided_gradient));
    }
  }

  static void mark_saved(Signature const& signature, Workload& workload) {
    if (signature.is_view) {
      workload.inputs[0].is_saved = workload.outputs[0].is_saved;
      return;
    }
    BackwardReads const reads = get_backward_reads(signature, get_differentiated_inputs(workload, signature));
    for (int input = 0; input < std::ssize(workload.inputs); ++input) {
      workload.inputs[input].is_saved = reads.inputs.contains(get_place(signature, input));
    }
    for (OperandUse& output : workload.outputs) {
      output.is_saved |= reads.outputs;
    }
  }

  Graph const& graph_;
  StepOptions const& options_;
  std::vector<Origin> tensors_;
  std::vector<Workload> workloads_;
  int kernel_ = 0;
};

}  // namespace

StepOptions get_step_options(Graph const& graph, Schedule const& schedule) {
  StepOptions options{schedule.forward_only};
  for (int index = 0; schedule.loss && index < std::ssize(graph.nodes()); ++index) {
    if (GraphNode const& node = graph.nodes()[index];
        node.role == NodeRole::OUTPUT && node.name == schedule.loss) {
      options.differentiated.push_back(index);
    }
  }
  return options;
}

bool is_differentiated(StepOptions const& options, int output) {
  std::vector<int> const& chosen = options.differentiated;
  return !options.forward_only &&
         (chosen.empty() || std::find(chosen.begin(), chosen.end(), output) != chosen.end());
}

IndexSet get_differentiated_inputs(Workload const& workload, Signature const& signature) {
  IndexSet differentiated;
  for (int input = 0; input < std::ssize(workload.inputs); ++input) {
    if (workload.inputs[input].has_gradient) {
      differentiated.insert(get_place(signature, input));
    }
  }
  return differentiated;
}

std::vector<bool> find_weight_tensors(Graph const& graph) {
  std::vector<bool> is_weight_tensor(graph.tensors().size());
  for (GraphNode const& node : graph.nodes()) {
    is_weight_tensor[node.outputs[0]] =
        is_weight(node.role) || (node.inputs.size() == 1 && is_weight_tensor[node.inputs[0]] &&
                                 gives_weight(node, graph.get_signature(node).value(), true));
  }
  return is_weight_tensor;
}

std::vector<Workload> get_workloads(Graph const& graph, StepOptions const& options) {
  return WorkloadFinder{graph, options}.find();
}

int get_reader_group(GraphNode const& node, int input) {
  return static_cast<int>(node.op.index()) * MAX_NODE_OPERANDS + input;
}

}  // namespace shardwise::planner
