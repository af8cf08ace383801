#include <set>

#include "cost/pricer.h"
#include "planner/random_plans.h"

namespace shardwise::test {
namespace {

/// What a slot holds, in symbols.
struct Symbol {
  TensorId tensor = -1;
  MeshLayout layout{};
  /// Of an activation, its micro-batch. Weights and constants are the same in all.
  std::optional<std::int64_t> micro_batch{};
  bool is_read = false;  ///< Of a task, in place of its piece.
  /// Of a gradient: the readers that it comes from, each as its node, its input and the micro-batch.
  std::multiset<std::tuple<int, int, std::int64_t>> terms{};
};

/// Executes a step on symbols, and fails unless each action finds just what it needs. It shares no code with
/// the step's builder.
class SymbolicRun {
 public:
  SymbolicRun(Plan const& plan, Step const& step)
      : plan_(plan),
        graph_(plan.graph),
        step_(step),
        slots_(step.slots.size()),
        readers_(graph_.tensors().size()) {
    find_gradients();
  }

  void run() {
    for (micro_batch_ = 0; micro_batch_ < step_.micro_batches; ++micro_batch_) {
      std::map<int, int> forward_runs;
      for (int index = 0; index < std::ssize(step_.actions); ++index) {
        Action const& action = step_.actions[index];
        PROPERTY_REQUIRE(index != step_.backward_begin || under_way_.empty());
        if (is_due(action.occasion, micro_batch_, step_.micro_batches)) {
          execute(action);
          PROPERTY_REQUIRE(action.kind != ActionKind::FORWARD || ++forward_runs[action.node] <= 2);
        }
      }
      PROPERTY_REQUIRE(under_way_.empty());
    }
    check_end();
  }

 private:
  void find_gradients() {
    std::vector<bool> follows(graph_.tensors().size());
    is_weight_.resize(follows.size());
    for (GraphNode const& node : graph_.nodes()) {
      Signature const signature = graph_.get_signature(node).value();
      TensorId const made = node.outputs[0];
      follows[made] = node.role == NodeRole::WEIGHT ||
                      (!signature.stops_gradient && std::any_of(node.inputs.begin(), node.inputs.end(),
                                                                [&](TensorId id) { return follows[id]; }));
      is_weight_[made] =
          is_weight(node.role) || (node.role == NodeRole::OPERATOR && is_weight_[node.inputs[0]] &&
                                   (signature.is_view || std::holds_alternative<CastAttrs>(node.op)));
    }
    for (int index = static_cast<int>(graph_.nodes().size()); index-- > 0 && !plan_.schedule.forward_only;) {
      GraphNode const& node = graph_.nodes()[index];
      TensorId const made = node.outputs[0];
      if (is_weight_[made] && !is_weight(node.role)) {
        readers_[node.inputs[0]].insert(readers_[made].begin(), readers_[made].end());
        continue;
      }
      bool const runs_backward = follows[made] && (node.role == NodeRole::OUTPUT || !readers_[made].empty());
      for (int input = 0; input < std::ssize(node.inputs) && runs_backward; ++input) {
        if (follows[node.inputs[input]]) {
          readers_[node.inputs[input]].emplace(index, input);
        }
      }
    }
  }

  Symbol const& get(SlotId slot) const {
    PROPERTY_REQUIRE(slot != NO_SLOT && slots_[slot].has_value());
    return *slots_[slot];
  }

  void put(SlotId slot, Symbol symbol) {
    PROPERTY_REQUIRE(slot != NO_SLOT && !slots_[slot]);
    Slot const& stated = step_.slots[slot];
    PROPERTY_REQUIRE(stated.kind == SlotKind::KEPT || step_.layouts[stated.layout] == symbol.layout);
    slots_[slot] = std::move(symbol);
  }

  Symbol make_value(TensorId tensor, MeshLayout const& layout) const {
    return {tensor, simplify(layout), is_weight_[tensor] ? std::nullopt : std::optional{micro_batch_}};
  }

  void check_value(SlotId slot, TensorId tensor, MeshLayout const& layout) const {
    Symbol const& held = get(slot);
    PROPERTY_REQUIRE(held.tensor == tensor && held.layout == simplify(layout) && held.terms.empty());
    PROPERTY_REQUIRE(held.micro_batch.value_or(micro_batch_) == micro_batch_);
  }

  bool has_halo(int node) const { return plan_.nodes[node].layout.grid.needs_halo(); }

  /// It has a term from each reader, for this micro-batch or for all.
  void check_complete(Symbol const& gradient, TensorId tensor, bool is_of_all) const {
    decltype(gradient.terms) wanted;
    for (std::int64_t each = is_of_all ? 0 : micro_batch_; each <= micro_batch_; ++each) {
      for (auto const& [node, input] : readers_[tensor]) {
        wanted.emplace(node, input, each);
      }
    }
    PROPERTY_REQUIRE(gradient.tensor == tensor && gradient.terms == wanted);
  }

  void execute(Action const& action) {
    using enum ActionKind;
    switch (action.kind) {
      case LOAD_WEIGHT:
      case LOAD_INPUT:
        return put(action.outputs[0], make_value(graph_.nodes()[action.node].outputs[0],
                                                 plan_.nodes[action.node].layout.outputs[0]));
      case MAKE_CONSTANT: {
        Slot const& slot = step_.slots[action.outputs[0]];
        PROPERTY_REQUIRE(graph_.tensors()[slot.tensor].producer == NO_NODE);
        return put(action.outputs[0], {slot.tensor, step_.layouts[slot.layout]});
      }
      case HALO:
      case HALO_BACKWARD:
        return cross_halo(action);
      case OUTPUT:
        ++outputs_;
        return check_value(action.inputs[0], graph_.nodes()[action.node].inputs[0],
                           plan_.nodes[action.node].layout.inputs[0]);
      case LOAD_GRADIENT:
        return put(action.outputs[0], make_gradient(action.node, 0));
      case FORWARD:
        return run_forward(action);
      case BACKWARD:
        return run_backward(action);
      case ADD:
        return put(action.outputs[0], add(get(action.inputs[0]), get(action.inputs[1])));
      case ACCUMULATE:
        return accumulate(action);
      case START_TRANSFER:
        return start(action);
      case FINISH_TRANSFER:
        return finish(action);
      case FREE:
        for (SlotId const slot : action.inputs) {
          get(slot);
          slots_[slot].reset();
        }
    }
  }

  void cross_halo(Action const& action) {
    for (std::size_t input = 0; input < action.inputs.size(); ++input) {
      if (action.inputs[input] != NO_SLOT) {
        Symbol crossed = get(action.inputs[input]);
        crossed.is_read = action.kind == ActionKind::HALO;
        put(action.outputs[input], crossed);
      }
    }
  }

  void run_forward(Action const& action) {
    GraphNode const& node = graph_.nodes()[action.node];
    OperatorLayout const& layout = plan_.nodes[action.node].layout;
    for (std::size_t input = 0; input < node.inputs.size(); ++input) {
      check_value(action.inputs.at(input), node.inputs[input], layout.inputs[input]);
    }
    PROPERTY_REQUIRE(!has_halo(action.node) || get(action.inputs[0]).is_read);
    put(action.outputs.at(0), make_value(node.outputs[0], layout.outputs[0]));
    if (action.kept != NO_SLOT) {
      put(action.kept, make_value(node.outputs[0], layout.outputs[0]));
    }
  }

  Symbol make_gradient(int node, int input) const {
    return {graph_.nodes()[node].inputs[input],
            simplify(get_gradient_layout(plan_.nodes[node].layout.inputs[input])),
            {},
            input == 0 && has_halo(node),
            {{node, input, micro_batch_}}};
  }

  void run_backward(Action const& action) {
    GraphNode const& node = graph_.nodes()[action.node];
    OperatorLayout const& layout = plan_.nodes[action.node].layout;
    TensorId const made = node.outputs[0];
    Symbol const given = get(action.inputs.at(0));
    PROPERTY_REQUIRE(given.layout == simplify(get_gradient_layout(layout.outputs[0])) && !given.is_read);
    check_complete(given, made, action.occasion == Occasion::LAST);
    IndexSet differentiated;
    for (int input = 0; input < std::ssize(node.inputs); ++input) {
      if (action.outputs.at(input) != NO_SLOT) {
        Symbol gradient = make_gradient(action.node, input);
        gradient.terms = is_weight_[made] ? given.terms : gradient.terms;
        put(action.outputs[input], gradient);
        differentiated.insert(input);
      }
    }
    BackwardReads const reads = get_backward_reads(graph_.get_signature(node).value(), differentiated);
    for (int const input : reads.inputs) {
      check_value(action.saved_inputs.at(input), node.inputs[input], layout.inputs[input]);
      PROPERTY_REQUIRE(input > 0 || !has_halo(action.node) || get(action.saved_inputs[0]).is_read);
    }
    if (reads.outputs) {
      check_value(action.saved_outputs.at(0), made, layout.outputs[0]);
    }
    if (!is_weight_[made]) {
      check_value(action.kept, made, layout.outputs[0]);
    }
  }

  static Symbol add(Symbol sum, Symbol const& term) {
    PROPERTY_REQUIRE(sum.tensor == term.tensor && sum.layout == term.layout && !sum.is_read && !term.is_read);
    sum.terms.insert(term.terms.begin(), term.terms.end());
    return sum;
  }

  void accumulate(Action const& action) {
    SlotId const target = action.outputs[0];
    Symbol term = get(action.inputs[0]);
    term.layout.tensor.dtype = step_.layouts[step_.slots[target].layout].tensor.dtype;
    std::optional<Symbol> const before = std::exchange(slots_[target], std::nullopt);
    put(target, before ? add(*before, term) : term);
    if (action.node != NO_NODE) {
      gradients_[action.node] = target;
    }
  }

  void start(Action const& action) {
    StepTransfer const& transfer = step_.transfers[action.transfer];
    PROPERTY_REQUIRE(!under_way_.contains(action.transfer) && action.inputs.size() == transfer.moves.size());
    Move const& first = step_.moves[transfer.moves[0]];
    for (std::size_t index = 0; index < transfer.moves.size(); ++index) {
      Move const& move = step_.moves[transfer.moves[index]];
      Symbol& moved = under_way_[action.transfer].emplace_back(get(action.inputs[index]));
      PROPERTY_REQUIRE(std::exchange(moved.layout, move.to) == move.from && !moved.is_read);
      PROPERTY_REQUIRE(move.from.tensor.dtype == first.from.tensor.dtype);
      PROPERTY_REQUIRE(std::equal(move.plan.steps.begin(), move.plan.steps.end(), first.plan.steps.begin(),
                                  first.plan.steps.end(), [](ReshardStep const& a, ReshardStep const& b) {
                                    return a.collective == b.collective && a.axes == b.axes;
                                  }));
    }
  }

  void finish(Action const& action) {
    auto const moved = under_way_.extract(action.transfer);
    PROPERTY_REQUIRE(!moved.empty() && moved.mapped().size() == action.outputs.size());
    for (std::size_t index = 0; index < action.outputs.size(); ++index) {
      put(action.outputs[index], moved.mapped()[index]);
    }
  }

  /// Only weights, constants and whole gradients are left.
  void check_end() {
    --micro_batch_;
    for (int index = 0; index < std::ssize(graph_.nodes()); ++index) {
      TensorId const tensor = graph_.nodes()[index].outputs[0];
      bool const trains = is_weight(graph_.nodes()[index].role) && !readers_[tensor].empty();
      PROPERTY_REQUIRE(gradients_.contains(index) == trains);
      if (trains) {
        check_complete(get(gradients_[index]), tensor, true);
        PROPERTY_REQUIRE(get(gradients_[index]).layout == simplify(plan_.nodes[index].layout.outputs[0]));
        slots_[gradients_[index]].reset();
      }
    }
    for (std::size_t slot = 0; slot < slots_.size(); ++slot) {
      SlotKind const kind = step_.slots[slot].kind;
      PROPERTY_REQUIRE(slots_[slot].has_value() == (kind == SlotKind::WEIGHT || kind == SlotKind::CONSTANT));
    }
    PROPERTY_REQUIRE(outputs_ == std::ssize(plan_.outputs) * step_.micro_batches);
  }

  Plan const& plan_;
  Graph const& graph_;
  Step const& step_;
  std::vector<std::optional<Symbol>> slots_;
  std::vector<bool> is_weight_;
  /// For each tensor, the readers that give it a gradient. A weight's are those behind its casts and views.
  std::vector<std::multiset<std::pair<int, int>>> readers_;
  std::map<int, std::vector<Symbol>> under_way_;
  std::map<int, SlotId> gradients_;
  std::int64_t micro_batch_ = 0;
  std::int64_t outputs_ = 0;
};

}  // namespace

TEST_CASE("any plan's step reads only what it has made, completes each gradient and frees the rest") {
  Graph const graph = make_tangled_network();
  std::set<ActionKind> kinds;
  check_property("steps", 60, [&] {
    Plan const plan = draw_plan(graph);
    Step const step = get_step(plan).value();
    note(to_string(step, plan.graph));
    SymbolicRun{plan, step}.run();
    for (Action const& action : step.actions) {
      kinds.insert(action.kind);
    }
    planner::Pricer pricer{plan.graph, plan.cluster};
    PROPERTY_REQUIRE(pricer.get_cost(get_strategy(plan), {}).has_value());
    PROPERTY_REQUIRE(pricer.get_cost(get_strategy(plan), plan.schedule) == plan.cost);
  });
  CHECK_COVERAGE(kinds.size() == ENUM_NAMES<ActionKind>.size());
}

TEST_CASE("a step in words") {
  Placements const rows{Placement::shard(0)};
  Placements const copied{Placement::copy()};
  Plan const plan = require_plan(price_plan(make_layer("f32[8, 16]", LinearAttrs{32, false}),
                                            make_cluster({4}), {{rows}, {rows}, {rows, copied}, {rows}},
                                            {2, std::vector(4, NodeSchedule{false, true, true})}));
  CHECK(to_string(require_value(get_step(plan)), plan.graph) == R"(%0 = load_weight y.weight (first)
start_transfer 0 all_gather[0]: %0 (first)
%2 = load_input x
%1 = finish_transfer 0 all_gather[0] (first)
%3, %4 = forward y: %2, %1
free: %1 (last)
output y:output: %3
%5 = load_gradient y:output
-, %6 = backward y: %5, %2, %4
free: %2, %4, %5
%7 = accumulate y.weight: %6
free: %6
start_transfer 1 reduce_scatter[0]: %7 (last)
%8 = finish_transfer 1 reduce_scatter[0]: %7 (last)
free: %7 (last)
%9 = accumulate y.weight: %8 (last)
free: %3
free: %8 (last)
)");
  CHECK(require_value(get_step(plan, {.forward_only = true})).optimizer_bytes == 0);
  check_refused(get_step(plan, {.differentiated = {2}}), "node 2 is no output");
}

TEST_CASE("only the outputs that are differentiated train their weights") {
  Network net;
  TensorId const x = net.input(whole("f32[2, 2]"));
  require_value(net.graph.add_output(net.add(LinearAttrs{2, false}, {x})));
  Graph const graph = net.finish(net.add(LinearAttrs{3, false}, {x}));
  Plan const plan = price_alone(graph);
  CHECK(require_value(get_step(plan)).optimizer_bytes == 2 * (16 + 24));
  CHECK(require_value(get_step(plan, {.differentiated = {3}})).optimizer_bytes == 2 * 16);
}

}  // namespace shardwise::test
