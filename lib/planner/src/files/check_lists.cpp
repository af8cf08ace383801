#include <fmt/format.h>

#include <map>
#include <unordered_map>

#include <shardwise/op-attrs/placement_text.h>

#include "files/stored_plan.h"
#include "validation.h"

namespace shardwise::planner {
namespace {

/// More than any move needs. Each takes a search to check.
constexpr std::size_t MAX_LISTED_STEPS = 32;

/// Whether `step` takes a valid layout to `after`.
bool leads_to(MeshLayout const& before, ReshardStep const& step, MeshLayout const& after) {
  if (step.collective == Collective::PERMUTE) {
    bool is_valid = get_parallel_shape(after) == get_parallel_shape(before);
    for (int axis = 0; is_valid && axis < before.mesh.size(); ++axis) {
      is_valid = step.axes.contains(axis) || (before.placements[axis].kind == after.placements[axis].kind &&
                                              before.placements[axis].dim == after.placements[axis].dim);
    }
    return is_valid;
  }
  // With every other axis all but closed, and rounds dearer than any bytes, the quickest plan is the one
  // collective along these axes.
  std::vector<Link> links(before.mesh.size());
  for (int axis = 0; axis < before.mesh.size(); ++axis) {
    links[axis].latency_seconds = step.axes.contains(axis) ? 1e20 : 1e40;
  }
  Result<ReshardPlan> const plan = get_reshard_plan(before, after, links);
  return plan && plan->steps.size() == 1 && plan->steps[0].collective == step.collective &&
         plan->steps[0].axes == step.axes;
}

/// Any steps that arrive will do, since which are quickest changes with the cluster's links.
Parsed<void> check_steps(std::string_view field, std::optional<Steps> const& steps, MeshLayout from,
                         MeshLayout const& to) {
  if (!steps) {
    return {};
  }
  if (steps->size() > MAX_LISTED_STEPS) {
    return tl::unexpected{
        fmt::format("{} has {} steps, past the limit of {}", field, steps->size(), MAX_LISTED_STEPS)};
  }
  from = simplify(from);
  for (std::size_t index = 0; index < steps->size(); ++index) {
    ReshardStep const& step = (*steps)[index];
    MeshLayout const after{from.tensor, from.mesh, step.after};
    if (!leads_to(from, step, after)) {
      return tl::unexpected{fmt::format("{}[{}]: this {} does not turn [{}] into [{}]", field, index,
                                        to_string(step.collective), to_string(from.placements),
                                        to_string(step.after))};
    }
    from = simplify(after);
  }
  if (from != simplify(to)) {
    return tl::unexpected{fmt::format("{} end in [{}], not in [{}]", field, to_string(from.placements),
                                      to_string(simplify(to).placements))};
  }
  return {};
}

Parsed<void> check_gradient_steps(std::optional<Steps> const& steps, bool has_gradient,
                                  MeshLayout const& from, MeshLayout const& to) {
  if (has_gradient) {
    return check_steps("gradient_collectives", steps, from, to);
  }
  if (steps && !steps->empty()) {
    return tl::unexpected{std::string{"it has gradient_collectives, but no gradient"}};
  }
  return {};
}

Parsed<void> check_same_layout(std::string_view field, Parsed<MeshLayout> const& given,
                               MeshLayout const& layout) {
  if (!given) {
    return tl::unexpected{given.error().within(field)};
  }
  if (simplify(*given) != simplify(layout)) {
    return tl::unexpected{fmt::format("{} says [{}], but the nodes say [{}]", field,
                                      to_string(given->placements), to_string(layout.placements))};
  }
  return {};
}

Parsed<void> check_placements(std::string_view field, std::optional<StoredPlacements> const& given,
                              MeshLayout const& layout) {
  return given ? check_same_layout(field, given->place(layout.tensor, layout.mesh), layout) : Parsed<void>{};
}

Parsed<void> check_transfer(TransferForm const& listed, Transfer const& transfer) {
  SHARDWISE_TRY(check_placements("from_placements", listed.from_placements, transfer.from));
  SHARDWISE_TRY(check_placements("to_placements", listed.to_placements, transfer.to));
  SHARDWISE_TRY(check_steps("collectives", listed.collectives, transfer.from, transfer.to));
  return check_gradient_steps(listed.gradient_collectives, !transfer.backward.steps.empty(),
                              get_gradient_layout(transfer.to), get_gradient_layout(transfer.from));
}

Parsed<void> check_weight(WeightForm const& listed, PlannedNode const& planned, Cluster const& cluster) {
  MeshLayout const& stored = planned.layout.outputs[0];
  if (ParallelTensorShape const shape = *get_parallel_shape(stored); listed.shape && listed.shape != shape) {
    return tl::unexpected{fmt::format("shape must be {}", to_string(shape))};
  }
  bool const trains = planned.cost.memory.gradients > 0;
  if (listed.trains.value_or(trains) != trains) {
    return tl::unexpected{fmt::format("trains must be {}", trains)};
  }
  SHARDWISE_TRY(check_placements("dtensor", listed.dtensor, stored));
  if (listed.jax) {
    SHARDWISE_TRY(check_same_layout(
        "jax", parse_partition_spec(*listed.jax, stored.tensor, stored.mesh, get_axis_names(cluster)),
        stored));
  }
  return check_gradient_steps(listed.gradient_collectives, trains, get_gradient_layout(stored), stored);
}

bool is_same_move(Transfer const& a, Transfer const& b) {
  return a.from == b.from && a.to == b.to && a.backward == b.backward;
}

std::string describe_move(std::string const& tensor, ParallelTensorShape const& from,
                          ParallelTensorShape const& to) {
  return fmt::format("'{}' from {} to {}", tensor, to_string(from), to_string(to));
}

/// Crosses off each node's entries in running order.
class ListChecker {
 public:
  ListChecker(StoredPlan const& stored, Plan const& plan) : stored_(stored), plan_(plan) {
    for (std::size_t index = 0; stored.transfers && index < stored.transfers->size(); ++index) {
      transfers_.emplace((*stored.transfers)[index].consumer, &(*stored.transfers)[index]);
    }
    for (std::size_t index = 0; stored.weights && index < stored.weights->size(); ++index) {
      weights_.emplace((*stored.weights)[index].name, &(*stored.weights)[index]);
    }
  }

  Planned<void> run() {
    auto transfer = plan_.transfers.begin();
    for (int index = 0; index < std::ssize(plan_.nodes); ++index) {
      GraphNode const& node = plan_.graph.nodes()[index];
      if (stored_.weights && is_weight(node.role)) {
        SHARDWISE_TRY(take_weight(node.name, plan_.nodes[index]));
      }
      for (; stored_.transfers && transfer != plan_.transfers.end() && transfer->consumer == index;
           ++transfer) {
        SHARDWISE_TRY(take_transfer(node.name, *transfer));
      }
      SHARDWISE_TRY(check_none_left(node.name));
    }
    // What is left names no node.
    SHARDWISE_TRY(check_none_left(transfers_.empty() ? "" : transfers_.begin()->first));
    return check_none_left(weights_.empty() ? "" : weights_.begin()->first);
  }

 private:
  static tl::unexpected<Error> refuse_entry(std::string const& node, std::string_view list,
                                            std::string const& cause) {
    return refuse_node(
        node, ErrorCode::DEGREE_MISMATCH,
        fmt::format("{}.\nCorrect \"{}\", or delete the list to have it derived.", cause, list));
  }

  Planned<void> take_weight(std::string const& node, PlannedNode const& planned) {
    auto const entry = weights_.extract(node);
    if (entry.empty()) {
      return refuse_entry(node, "weights", "it is not among the weights");
    }
    WeightForm const& form = *entry.mapped()->form;
    PlannedNode const*& checked = checked_weights_[&form];
    if (checked != nullptr && *checked == planned) {
      return {};
    }
    if (Parsed<void> const valid = check_weight(form, planned, plan_.cluster); !valid) {
      return refuse_entry(node, "weights", "in its entry among the weights, " + valid.error().message);
    }
    checked = &planned;
    return {};
  }

  /// A node that reads a tensor twice can have two transfers with the same degrees.
  Planned<void> take_transfer(std::string const& node, Transfer const& transfer) {
    std::string const& tensor = get_moved_tensor(plan_.graph, transfer).name;
    ParallelTensorShape const from = *get_parallel_shape(transfer.from);
    ParallelTensorShape const& to = plan_.nodes[transfer.consumer].inputs[transfer.input];
    std::string fault;
    for (auto [entry, end] = transfers_.equal_range(node); entry != end; ++entry) {
      StoredTransfer const& listed = *entry->second;
      if (listed.tensor != tensor || listed.form->from != from || listed.form->to != to) {
        continue;
      }
      Transfer const*& checked = checked_transfers_[listed.form.get()];
      Parsed<void> const valid = checked != nullptr && is_same_move(*checked, transfer)
                                     ? Parsed<void>{}
                                     : check_transfer(*listed.form, transfer);
      if (valid) {
        checked = &transfer;
        transfers_.erase(entry);
        return {};
      }
      fault = valid.error().message;
    }
    std::string const move = describe_move(tensor, from, to);
    return refuse_entry(
        node, "transfers",
        fault.empty() ? "no transfer brings " + move : fmt::format("in the transfer of {}, {}", move, fault));
  }

  Planned<void> check_none_left(std::string const& node) const {
    if (auto const entry = transfers_.find(node); entry != transfers_.end()) {
      StoredTransfer const& listed = *entry->second;
      return refuse_entry(
          node, "transfers",
          "it needs no transfer of " + describe_move(listed.tensor, listed.form->from, listed.form->to));
    }
    if (weights_.contains(node)) {
      return refuse_entry(node, "weights", "it has an entry too many among the weights");
    }
    return {};
  }

  StoredPlan const& stored_;
  Plan const& plan_;
  // By the node's name.
  std::multimap<std::string, StoredTransfer const*> transfers_;
  std::multimap<std::string, StoredWeight const*> weights_;
  // What each form was last found to agree with.
  std::unordered_map<TransferForm const*, Transfer const*> checked_transfers_;
  std::unordered_map<WeightForm const*, PlannedNode const*> checked_weights_;
};

}  // namespace

Planned<void> check_lists(StoredPlan const& stored, Plan const& plan) {
  return ListChecker{stored, plan}.run();
}

}  // namespace shardwise::planner
