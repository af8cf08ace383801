#include <shardwise/planner/step.h>

#include "step/build.h"
#include "validation.h"

namespace shardwise {
namespace {

std::string list_slots(std::vector<SlotId> const& slots) {
  std::string text;
  for (SlotId const slot : slots) {
    text += (text.empty() ? "" : ", ") + (slot == NO_SLOT ? "-" : fmt::format("%{}", slot));
  }
  return text;
}

/// The node, the collectives or the tensor that an action is about.
std::string describe_subject(Step const& step, Graph const& graph, Action const& action) {
  if (action.node != NO_NODE) {
    return ' ' + graph.nodes()[action.node].name + (action.is_recomputed ? " again" : "");
  }
  if (action.transfer < 0) {
    return action.outputs.empty() ? "" : ' ' + graph.tensors()[step.slots[action.outputs[0]].tensor].name;
  }
  std::string text = fmt::format(" {}", action.transfer);
  for (ReshardStep const& part : step.moves[step.transfers[action.transfer].moves[0]].plan.steps) {
    text += fmt::format(" {}{}", part.collective, part.axes);
  }
  return text;
}

}  // namespace

Planned<Step> get_step(Plan const& plan, StepOptions const& options) {
  using namespace planner;
  SHARDWISE_TRY(check_problem(plan.graph, plan.cluster));
  SHARDWISE_TRY(check_schedule(plan.graph, plan.schedule));
  for (int const node : options.differentiated) {
    if (node < 0 || node >= std::ssize(plan.graph.nodes()) ||
        plan.graph.nodes()[node].role != NodeRole::OUTPUT) {
      return failure(ErrorCode::INVALID_ATTRS, fmt::format("differentiated: node {} is no output", node));
    }
  }
  StepOptions chosen = get_step_options(plan.graph, plan.schedule);
  chosen.forward_only |= options.forward_only;
  if (!options.differentiated.empty()) {
    chosen.differentiated = options.differentiated;
  }
  Catalog catalog{plan.graph, plan.cluster, plan.schedule, chosen};
  SHARDWISE_ASSIGN(Wiring const wiring, wire(catalog, get_strategy(plan)));
  Step step = build_step(catalog, wiring, plan.schedule, chosen).step;
  catalog.copy_tables(step);
  return step;
}

std::string to_string(Step const& step, Graph const& graph) {
  std::string text;
  for (Action const& action : step.actions) {
    std::vector<SlotId> read = action.inputs;
    std::vector<SlotId> made = action.outputs;
    for (std::vector<SlotId> const* const saved : {&action.saved_inputs, &action.saved_outputs}) {
      std::copy_if(saved->begin(), saved->end(), std::back_inserter(read),
                   [](SlotId slot) { return slot != NO_SLOT; });
    }
    if (action.kept != NO_SLOT) {
      (action.kind == ActionKind::FORWARD ? made : read).push_back(action.kept);
    }
    text += fmt::format("{}{}{}{}{}\n", made.empty() ? "" : list_slots(made) + " = ", action.kind,
                        describe_subject(step, graph, action), read.empty() ? "" : ": " + list_slots(read),
                        action.occasion == Occasion::EVERY ? "" : fmt::format(" ({})", action.occasion));
  }
  return text;
}

}  // namespace shardwise
