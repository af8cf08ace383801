#include "cost/cost_model.h"
#include "validation.h"

namespace shardwise {
namespace planner {
namespace {

void add_cost(Cost& total, Cost const& part) {
  for_each_field<StepTime>([&](auto const& field) { total.time.*field.member += part.time.*field.member; });
  for_each_field<DeviceMemory>(
      [&](auto const& field) { total.memory.*field.member += part.memory.*field.member; });
}

Result<Transfer> price_transfer(CostModel const& model, OperandUse use, Transfer transfer) {
  SHARDWISE_ASSIGN(transfer.forward, get_reshard_plan(transfer.from, transfer.to, model.links()));
  if (use.has_gradient) {
    SHARDWISE_ASSIGN(transfer.backward, get_reshard_plan(get_gradient_layout(transfer.to),
                                                         get_gradient_layout(transfer.from), model.links()));
  }
  transfer.is_repeated = use.is_weight && use.is_saved;
  transfer.cost = model.price_transfer(use, {transfer.forward.seconds, get_piece_bytes(transfer.to)},
                                       {transfer.backward.seconds, get_piece_bytes(transfer.from)});
  return transfer;
}

/// Adds the next node of the graph, and the transfers to it.
Planned<void> add_node(Plan& plan, CostModel const& model, Workload const& workload,
                       std::vector<Placements> const& placements) {
  int const index = static_cast<int>(plan.nodes.size());
  GraphNode const& node = plan.graph.nodes()[index];
  SHARDWISE_ASSIGN(OperatorLayout const layout,
                   find_node_layout(plan.graph, node, get_mesh(plan.cluster), placements));
  SHARDWISE_ASSIGN(Signature const signature,
                   blame_node(node.name, get_signature(node.op, workload.operands)));
  SHARDWISE_ASSIGN(PlannedNode planned, blame_node(node.name, model.price_node(workload, signature, layout)));
  planned.split = to_string(signature, layout.grid);
  planned.inputs = get_input_shapes(signature, layout.grid);
  planned.allowances = get_needed_allowances(signature, layout.grid);
  add_cost(plan.cost, planned.cost);
  plan.nodes.push_back(std::move(planned));

  for (int input = 0; input < std::ssize(node.inputs); ++input) {
    GraphTensor const& tensor = plan.graph.tensors()[node.inputs[input]];
    if (tensor.producer == NO_NODE) {
      continue;
    }
    MeshLayout const& from = plan.nodes[tensor.producer].layout.outputs[tensor.index];
    MeshLayout const& to = layout.inputs[input];
    if (simplify(from) != simplify(to)) {
      SHARDWISE_ASSIGN(Transfer transfer, blame_node(node.name, price_transfer(model, workload.inputs[input],
                                                                               {index, input, from, to})));
      add_cost(plan.cost, transfer.cost);
      plan.transfers.push_back(std::move(transfer));
    } else if (get_parallel_shape(from) != plan.nodes.back().inputs[input]) {
      plan.transfers.push_back({index, input, from, to});
    }
  }
  return {};
}

}  // namespace
}  // namespace planner

Planned<Plan> price_plan(Graph const& graph, Cluster const& cluster, Strategy const& strategy) {
  using namespace planner;
  SHARDWISE_TRY(check_problem(graph, cluster));
  if (strategy.size() != graph.nodes().size()) {
    return failure(ErrorCode::INVALID_SHAPE, fmt::format("the graph has {} nodes, but the strategy has {}",
                                                         graph.nodes().size(), strategy.size()));
  }
  CostModel const model{cluster};
  Plan plan{graph, cluster};
  plan.nodes.reserve(strategy.size());
  for (Workload const& workload : get_workloads(graph)) {
    SHARDWISE_TRY(add_node(plan, model, workload, strategy[plan.nodes.size()]));
  }
  if (plan.cost.memory.total() > static_cast<double>(cluster.device.memory_bytes)) {
    return refuse_memory("The plan", plan.cost.memory.total(), cluster);
  }
  return plan;
}

}  // namespace shardwise
