#include "step/build.h"

#include "step/frees.h"
#include "step/gradients.h"
#include "step/stages.h"

namespace shardwise::planner {
namespace {

/// One node's turn in a pass.
struct Turn {
  int node;
  bool is_forward;
};

/// Puts the nodes in order, and sends weights ahead of them.
class StepBuilder {
 public:
  StepBuilder(Catalog& catalog, Wiring const& wiring, Schedule const& schedule, StepOptions const& options)
      : catalog_(catalog),
        graph_(catalog.graph()),
        wiring_(wiring),
        options_(options),
        stages_(get_stages(graph_, schedule)),
        writer_(catalog, schedule.micro_batches),
        values_(catalog, wiring, schedule, writer_),
        gradients_(catalog, wiring, schedule, writer_),
        is_made_again_(graph_.nodes().size()) {}

  BuiltStep build() {
    std::vector<Turn> forward;
    for (int node = 0; node < std::ssize(graph_.nodes()); ++node) {
      if (!is_weight_side(node)) {
        forward.push_back({node, true});
      }
    }
    values_.load();
    send_kept_weights(forward);
    run(forward);
    Step& step = writer_.step();
    step.backward_begin = static_cast<int>(step.actions.size());
    values_.end_forward_pass();
    run(order_backward_pass());
    gradients_.end_backward_pass();
    add_frees(step, values_.outputs());
    add_totals(step);
    return {std::move(step), values_.sends()};
  }

 private:
  bool is_weight_side(int node) const { return catalog_.is_weight_tensor(graph_.nodes()[node].outputs[0]); }

  /// A turn's backward pass reads only what it saved, and a rerun node has that already.
  bool reads(Turn turn, int input) const {
    NodeFacts const& facts = *wiring_.nodes[turn.node]->facts;
    return turn.is_forward ||
           (!is_made_again_[turn.node] && facts.reads.inputs.contains(get_place(facts.signature, input)));
  }

  std::vector<Turn> order_backward_pass() {
    std::vector<Turn> turns;
    for (int node = static_cast<int>(graph_.nodes().size()); node-- > 0;) {
      if (!wiring_.nodes[node]->facts->runs_backward || is_weight_side(node)) {
        continue;
      }
      std::size_t const first = turns.size();
      if (values_.needs_own_forward(node)) {
        make_again(node, turns);
      }
      make_inputs_again({node, false}, turns);
      for (std::size_t next = first; next < turns.size(); ++next) {
        make_inputs_again(turns[next], turns);
      }
      std::sort(turns.begin() + static_cast<std::ptrdiff_t>(first), turns.end(),
                [](Turn a, Turn b) { return a.node < b.node; });
      turns.push_back({node, false});
    }
    return turns;
  }

  void make_again(int node, std::vector<Turn>& turns) {
    if (node != NO_NODE && values_.is_dropped(node) && !is_made_again_[node]) {
      is_made_again_[node] = true;
      turns.push_back({node, true});
    }
  }

  void make_inputs_again(Turn turn, std::vector<Turn>& turns) {
    std::vector<TensorId> const& inputs = graph_.nodes()[turn.node].inputs;
    for (int input = 0; input < std::ssize(inputs); ++input) {
      if (reads(turn, input)) {
        make_again(graph_.tensors()[inputs[input]].producer, turns);
      }
    }
  }

  /// The ports of the weights that one stage reads in a pass.
  struct Gather {
    std::size_t first_turn;
    std::vector<int> ports{};
  };

  /// In the order in which they are first needed.
  std::vector<Gather> list_gathers(std::vector<Turn> const& turns, bool are_kept) const {
    std::vector<Gather> gathers;
    std::unordered_map<int, std::size_t> of_stages;
    for (std::size_t index = 0; index < turns.size(); ++index) {
      int const node = turns[index].node;
      std::vector<TensorId> const& inputs = graph_.nodes()[node].inputs;
      for (int input = 0; input < std::ssize(inputs); ++input) {
        if (catalog_.is_weight_tensor(inputs[input]) && values_.keeps_gathered(inputs[input]) == are_kept &&
            reads(turns[index], input)) {
          auto const [known, is_new] = of_stages.try_emplace(stages_[node], gathers.size());
          if (is_new) {
            gathers.push_back({index});
          }
          gathers[known->second].ports.push_back(wiring_.get_port(node, input));
        }
      }
    }
    return gathers;
  }

  void send(Gather const& gather) {
    for (int const port : gather.ports) {
      values_.prefetch(port);
    }
    writer_.start_buckets(TransferKind::WEIGHT);
  }

  void send_kept_weights(std::vector<Turn> const& forward) {
    for (Gather const& gather : list_gathers(forward, true)) {
      send(gather);
    }
  }

  void run(std::vector<Turn> const& turns) {
    std::vector<Gather> const gathers = list_gathers(turns, false);
    std::size_t sent = 0;
    for (std::size_t index = 0; index < turns.size(); ++index) {
      auto const [node, is_forward] = turns[index];
      while (sent < gathers.size() &&
             (sent <= PREFETCHED_STAGES || gathers[sent - PREFETCHED_STAGES].first_turn <= index)) {
        send(gathers[sent++]);
      }
      if (is_forward) {
        values_.run_forward(node);
        continue;
      }
      if (graph_.nodes()[node].role == NodeRole::OUTPUT) {
        gradients_.load(node, is_differentiated(options_, node));
      } else {
        gradients_.run_backward(node, values_.get_saved(node));
      }
      auto const next = std::find_if(turns.begin() + static_cast<std::ptrdiff_t>(index) + 1, turns.end(),
                                     [](Turn turn) { return !turn.is_forward; });
      if (next != turns.end() && stages_[next->node] != stages_[node]) {
        gradients_.end_stage();
      }
    }
  }

  void add_totals(Step& step) const {
    for (PricedNode const* const node : wiring_.nodes) {
      step.optimizer_seconds += node->price.optimizer_seconds;
      step.optimizer_bytes += node->price.optimizer_bytes;
      step.optimizer_scratch_bytes +=
          catalog_.model().has_optimizer_scratch() ? node->price.gradient_bytes : 0;
    }
    for (SlotId const output : values_.outputs()) {
      // Single numbers are added up. Anything else may be concatenated.
      int const layout = step.slots[output].layout;
      std::int64_t const earlier = step.micro_batches - 1;
      bool const is_number = get_num_elements(catalog_.layout(layout).tensor) == 1;
      step.earlier_output_bytes +=
          catalog_.bytes(layout) *
          static_cast<double>(is_number ? std::min<std::int64_t>(earlier, 1) : earlier);
    }
  }

  Catalog& catalog_;
  Graph const& graph_;
  Wiring const& wiring_;
  StepOptions const& options_;
  std::vector<int> stages_;
  StepWriter writer_;
  Values values_;
  Gradients gradients_;
  std::vector<bool> is_made_again_;
};

}  // namespace

Planned<void> check_schedule(Graph const& graph, Schedule const& schedule) {
  if (!schedule.nodes.empty() && schedule.nodes.size() != graph.nodes().size()) {
    return failure(ErrorCode::INVALID_SHAPE, fmt::format("the graph has {} nodes, but the schedule has {}",
                                                         graph.nodes().size(), schedule.nodes.size()));
  }
  if (schedule.micro_batches < 1) {
    return failure(ErrorCode::INVALID_ATTRS,
                   fmt::format("micro_batches: expected at least 1, but got {}", schedule.micro_batches));
  }
  if (!is_known(schedule.optimizer)) {
    return failure(ErrorCode::INVALID_ATTRS, "the schedule's optimizer is unknown");
  }
  if (schedule.bucket_bytes.value_or(0) < 0) {
    return failure(ErrorCode::INVALID_ATTRS,
                   fmt::format("bucket_bytes: expected at least 0, but got {}", *schedule.bucket_bytes));
  }
  if (schedule.loss && get_step_options(graph, schedule).differentiated.empty()) {
    return failure(ErrorCode::INVALID_ATTRS,
                   fmt::format("loss: the graph has no output node '{:.200}'", *schedule.loss));
  }
  return {};
}

BuiltStep build_step(Catalog& catalog, Wiring const& wiring, Schedule const& schedule,
                     StepOptions const& options) {
  return StepBuilder{catalog, wiring, schedule, options}.build();
}

}  // namespace shardwise::planner
