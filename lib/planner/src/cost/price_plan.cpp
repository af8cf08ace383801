#include "cost/pricer.h"
#include "cost/timeline.h"
#include "step/build.h"
#include "validation.h"

namespace shardwise {
namespace planner {
namespace {

double count_runs(Occasion occasion, std::int64_t micro_batches) {
  return occasion == Occasion::EVERY ? static_cast<double>(micro_batches) : 1;
}

/// For each slot that owns memory, whether the backward pass frees that.
std::vector<bool> find_kept_slots(Step const& step) {
  std::vector<bool> is_kept(step.slots.size());
  for (auto action = step.actions.begin() + step.backward_begin; action != step.actions.end(); ++action) {
    if (action->kind != ActionKind::FREE) {
      continue;
    }
    for (SlotId const slot : action->inputs) {
      SlotId const base = step.slots[slot].view_of;
      is_kept[base == NO_SLOT ? slot : base] = true;
    }
  }
  return is_kept;
}

/// For each node, the time of its actions, and the memory that they leave to the backward pass.
std::vector<Cost> get_action_costs(Step const& step, std::size_t node_count) {
  std::vector<bool> const is_kept = find_kept_slots(step);
  std::vector<Cost> costs(node_count);
  for (int index = 0; index < std::ssize(step.actions); ++index) {
    Action const& action = step.actions[index];
    if (action.node == NO_NODE) {
      continue;
    }
    Cost& cost = costs[action.node];
    double const runs = count_runs(action.occasion, step.micro_batches);
    cost.time.*get_time_part(step, action) += runs * action.seconds;
    cost.time.exchanges += runs * action.exchange_seconds;
    auto const add_if_kept = [&](SlotId slot) {
      if (slot != NO_SLOT && is_kept[slot]) {
        cost.memory.*get_memory_part(step.slots[slot].kind) += step.slots[slot].bytes;
      }
    };
    if (index < step.backward_begin && action.kind != ActionKind::LOAD_WEIGHT) {
      std::for_each(action.outputs.begin(), action.outputs.end(), add_if_kept);
      add_if_kept(action.kept);
    }
  }
  return costs;
}

/// Lists the nodes and the transfers of a plan, each with what it costs.
class Itemizer {
 public:
  /// `sends` are those of the `BuiltStep`.
  Itemizer(Plan& plan, Catalog const& catalog, Wiring const& wiring, std::vector<double> const& sends)
      : plan_(plan), catalog_(catalog), wiring_(wiring), sends_(sends), is_listed_(wiring.ports.size()) {}

  void itemize(std::vector<Cost> const& action_costs) {
    plan_.nodes.reserve(wiring_.nodes.size());
    for (int node = 0; node < std::ssize(wiring_.nodes); ++node) {
      add_node(node, action_costs[node]);
      add_transfers(node);
    }
  }

 private:
  double count_reductions(TensorId tensor) const {
    bool const is_once =
        catalog_.is_weight_tensor(tensor) && plan_.schedule.at(catalog_.get_root(tensor)).reduces_once;
    return count_runs(is_once ? Occasion::LAST : Occasion::EVERY, plan_.schedule.micro_batches);
  }

  /// As if nothing else ran meanwhile.
  double get_seconds(int number, bool is_weight) const {
    if (number == NO_MOVE) {
      return 0;
    }
    PricedMove const& move = catalog_.move(number);
    MovePrice const price =
        catalog_.model().price_move(is_weight, {move.plan.seconds, catalog_.bytes(move.to)});
    return price.main + catalog_.model().device().overlap * price.background;
  }

  ReshardPlan get_plan(int move) const { return move == NO_MOVE ? ReshardPlan{} : catalog_.move(move).plan; }

  void add_node(int index, Cost cost) {
    PricedNode const& priced = *wiring_.nodes[index];
    auto const [known, is_new] = first_nodes_.try_emplace(&priced, index);
    if (is_new) {
      Signature const& signature = priced.facts->signature;
      plan_.nodes.push_back({.layout = priced.layout,
                             .split = to_string(signature, priced.layout.grid),
                             .gradient_reduction = get_plan(wiring_.reductions[index]),
                             .inputs = get_input_shapes(signature, priced.layout.grid),
                             .allowances = get_needed_allowances(signature, priced.layout.grid)});
    } else {
      plan_.nodes.push_back(plan_.nodes[known->second]);
    }
    NodePrice const& price = priced.price;
    cost.time.gradient_reduction = count_reductions(plan_.graph.nodes()[index].outputs[0]) *
                                   get_seconds(wiring_.reductions[index], true);
    cost.time.optimizer = price.optimizer_seconds;
    cost.memory.weights += price.weight_bytes;
    cost.memory.gradients += price.gradient_bytes;
    cost.memory.optimizer = price.optimizer_bytes;
    plan_.nodes.back().cost = cost;
  }

  void add_transfers(int index) {
    GraphNode const& node = plan_.graph.nodes()[index];
    for (int input = 0; input < std::ssize(node.inputs); ++input) {
      GraphTensor const& tensor = plan_.graph.tensors()[node.inputs[input]];
      if (tensor.producer == NO_NODE) {
        continue;
      }
      int const port = wiring_.get_port(index, input);
      Transfer transfer{index, input, plan_.nodes[tensor.producer].layout.outputs[tensor.index],
                        plan_.nodes[index].layout.inputs[input]};
      if (wiring_.ports[port].move != NO_MOVE) {
        price_transfer(port, wiring_.nodes[index]->facts->workload.inputs[input].has_gradient, transfer);
      } else if (wiring_.nodes[tensor.producer]->outputs[tensor.index] == wiring_.ports[port].layout &&
                 get_parallel_shape(transfer.from) == plan_.nodes[index].inputs[input]) {
        continue;
      }
      plan_.transfers.push_back(std::move(transfer));
    }
  }

  void price_transfer(int number, bool has_gradient, Transfer& transfer) {
    Port const& port = wiring_.ports[number];
    bool const is_weight = catalog_.is_weight_tensor(port.tensor);
    transfer.forward = get_plan(port.move);
    transfer.backward = get_plan(has_gradient ? port.gradient_move : NO_MOVE);
    transfer.is_repeated = sends_[number] > static_cast<double>(plan_.schedule.micro_batches);
    if (is_listed_[number]) {
      return;
    }
    is_listed_[number] = true;
    StepTime& time = transfer.cost.time;
    (is_weight ? time.weight_transfers : time.activation_transfers) +=
        sends_[number] * get_seconds(port.move, is_weight);
    (is_weight ? time.gradient_reduction : time.activation_transfers) +=
        count_reductions(port.tensor) * get_seconds(port.gradient_move, is_weight);
  }

  Plan& plan_;
  Catalog const& catalog_;
  Wiring const& wiring_;
  std::vector<double> const& sends_;
  std::vector<bool> is_listed_;  ///< For each port.
  std::unordered_map<PricedNode const*, int> first_nodes_;
};

/// Without the choices that mean nothing for their node.
std::vector<NodeSchedule> list_choices(Graph const& graph, Schedule const& schedule) {
  std::vector<NodeSchedule> choices;
  choices.reserve(graph.nodes().size());
  for (GraphNode const& node : graph.nodes()) {
    NodeSchedule const chosen = schedule.at(static_cast<int>(choices.size()));
    choices.push_back({chosen.recomputed && node.role == NodeRole::OPERATOR,
                       chosen.keeps_gathered && is_weight(node.role),
                       chosen.reduces_once && is_weight(node.role)});
  }
  return choices;
}

}  // namespace

Planned<Plan> price_micro_batch(MicroBatch part, Cluster const& cluster, Strategy const& strategy,
                                Schedule const& schedule) {
  SHARDWISE_TRY(check_schedule(part.graph, schedule));
  Plan plan{.graph = std::move(part.graph),
            .cluster = cluster,
            .schedule = schedule,
            .inputs = std::move(part.inputs),
            .outputs = std::move(part.outputs)};
  plan.schedule.nodes = list_choices(plan.graph, schedule);

  StepOptions const options = get_step_options(plan.graph, schedule);
  Catalog catalog{plan.graph, cluster, schedule, options};
  SHARDWISE_ASSIGN(Wiring const wiring, wire(catalog, strategy));
  BuiltStep built = build_step(catalog, wiring, schedule, options);
  plan.cost = follow_timeline(built.step);
  if (plan.cost.memory.total() > static_cast<double>(get_usable_bytes(cluster.device))) {
    return refuse_memory("The plan", plan.cost.memory, cluster);
  }
  std::vector<Cost> const action_costs = get_action_costs(built.step, wiring.nodes.size());
  // Its memory serves the plan's lists.
  built.step = {};
  Itemizer{plan, catalog, wiring, built.sends}.itemize(action_costs);
  return plan;
}

}  // namespace planner

Planned<Plan> price_plan(Graph const& graph, Cluster const& cluster, Strategy const& strategy,
                         Schedule const& schedule) {
  SHARDWISE_TRY(planner::check_problem(graph, cluster));
  SHARDWISE_ASSIGN(MicroBatch part, get_micro_batch(graph, schedule.micro_batches));
  SHARDWISE_ASSIGN(Plan plan, planner::price_micro_batch(std::move(part), cluster, strategy, schedule));
  if (schedule.micro_batches > 1) {
    plan.whole_graph = graph;
  }
  return plan;
}

}  // namespace shardwise
