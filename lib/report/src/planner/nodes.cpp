#include "planner/nodes.h"

#include <fmt/format.h>

namespace shardwise::report::plans {
namespace {

std::string get_node_type(GraphNode const& node) {
  if (node.role != NodeRole::OPERATOR) {
    return std::string{to_string(node.role)};
  }
  if (auto const* const unary = std::get_if<ElementUnaryAttrs>(&node.op)) {
    return std::string{to_string(unary->function)};
  }
  if (auto const* const binary = std::get_if<ElementBinaryAttrs>(&node.op)) {
    return std::string{to_string(binary->function)};
  }
  if (auto const* const opaque = std::get_if<OpaqueAttrs>(&node.op)) {
    return opaque->name;
  }
  return std::string{get_type_name(node.op).view()};
}

bool multiplies(Signature const& signature) {
  bool const contracts = get_factors(signature.outputs[0].axes).size() < signature.factors.size();
  bool const computes = signature.operations_per_point > 0 || !signature.extra_work.empty();
  return computes && signature.inputs.size() > 1 && contracts;
}

/// Factors such as `d0`, which an operator knows only by their place.
bool is_numbered(Factor const& factor) {
  std::string_view const name = factor.name.view();
  return name.starts_with('d') && name.find_first_not_of("0123456789", 1) == std::string_view::npos;
}

class Annotator {
 public:
  explicit Annotator(Plan const& plan)
      : plan_(plan),
        graph_(plan.graph),
        batch_(follow_input_dim(graph_, BATCH_DIM)),
        sequence_(follow_input_dim(graph_, SEQUENCE_DIM)),
        samples_(get_batch_size(graph_)) {}

  std::vector<NodeNotes> annotate() {
    notes_.reserve(plan_.nodes.size());
    for (int index = 0; index < std::ssize(plan_.nodes); ++index) {
      notes_.push_back(examine(index));
    }
    for (int index = static_cast<int>(notes_.size()); index-- > 0;) {
      for (TensorId const input : graph_.nodes()[index].inputs) {
        if (get_weight(input) != NO_NODE) {
          notes_[graph_.tensors()[input].producer].owner = notes_[index].owner;
        }
      }
    }
    return std::move(notes_);
  }

 private:
  int get_weight(TensorId id) const {
    int const producer = graph_.tensors()[id].producer;
    return producer == NO_NODE ? NO_NODE : notes_[producer].weight;
  }

  NodeNotes examine(int index) const {
    GraphNode const& node = graph_.nodes()[index];
    Signature signature = graph_.get_signature(node).value();
    NodeNotes notes{.type = get_node_type(node),
                    .owner = index,
                    .multiplies = multiplies(signature),
                    .has_sequence = sequence_[node.outputs[0]].has_value()};
    if (is_weight(node.role)) {
      notes.weight = index;
    } else if (node.inputs.size() == 1 && get_weight(node.inputs[0]) != NO_NODE &&
               (std::holds_alternative<CastAttrs>(node.op) || graph_.is_view(node))) {
      notes.weight = get_weight(node.inputs[0]);
    }
    for (int input = 0; input < std::ssize(node.inputs) && notes.weight == NO_NODE && !notes.read; ++input) {
      if (int const weight = get_weight(node.inputs[input]); weight != NO_NODE) {
        notes.read = {input, weight};
      }
    }
    notes.is_layer =
        notes.read || notes.multiplies || (!signature.windows.empty() && signature.operations_per_point > 0);
    if (notes.multiplies) {
      TaskGrid const whole = get_valid_parallelizations(signature, 1, {}).value().at(0).grid;
      notes.ideal_seconds = get_operation_count(signature, whole) /
                            get_flops_per_second(plan_.cluster.device, signature.inputs[0].dtype);
    }
    for (int axis = 0; axis < std::ssize(plan_.cluster.mesh); ++axis) {
      notes.uses.push_back(find_use(index, signature, notes.read, axis));
    }
    name_factors(index, notes, signature);
    TaskGrid const& grid = plan_.nodes[index].layout.grid;
    notes.split = to_string(signature, grid) + (grid.needs_halo() ? " +halo" : "") +
                  (grid.needs_exchange() ? " +exchange" : "");
    return notes;
  }

  AxisUse find_use(int index, Signature const& signature, std::optional<WeightRead> read, int axis) const {
    OperatorLayout const& layout = plan_.nodes[index].layout;
    int const factor = layout.grid_axes[axis];
    if (factor >= signature.factors.size()) {
      return AxisUse::NOTHING;
    }
    if (signature.factors[factor].kind == FactorKind::WINDOWED) {
      return AxisUse::TILES;
    }
    if (read && layout.inputs[read->input].placements[axis].kind == PlacementKind::SHARD) {
      return AxisUse::WEIGHTS;
    }
    TensorId const output = graph_.nodes()[index].outputs[0];
    MeshLayout const& made = layout.outputs[0];
    Placement const& placement = made.placements[axis];
    if (batch_[output] && placement.shards(batch_[output]->dim) &&
        placement.blocks.count <= batch_[output]->blocks) {
      // Where the batch is merged with the sequence, later cuts fall within a sample.
      std::int64_t earlier = 1;
      for (int other = 0; other < axis; ++other) {
        earlier *= made.placements[other].shards(placement.dim) ? made.mesh[other] : 1;
      }
      if (earlier < samples_) {
        return AxisUse::BATCH;
      }
    }
    return sequence_[output] && placement.shards(sequence_[output]->dim) ? AxisUse::SEQUENCE
                                                                         : AxisUse::FEATURES;
  }

  /// Calls a numbered factor `batch`, `sequence` or `features`, if that is what all of its mesh axes split.
  void name_factors(int index, NodeNotes const& notes, Signature& signature) const {
    OperatorLayout const& layout = plan_.nodes[index].layout;
    for (int factor = 0; factor < signature.factors.size(); ++factor) {
      auto const splits_only = [&](AxisUse use) {
        for (int axis = 0; axis < notes.uses.size(); ++axis) {
          if (layout.grid_axes[axis] == factor && plan_.cluster.mesh[axis].size > 1 &&
              notes.uses[axis] != use) {
            return false;
          }
        }
        return is_numbered(signature.factors[factor]);
      };
      if (splits_only(AxisUse::BATCH)) {
        signature.factors[factor].name = "batch";
      } else if (splits_only(AxisUse::SEQUENCE) && has_three_dims(index)) {
        signature.factors[factor].name = "sequence";
      } else if (splits_only(AxisUse::WEIGHTS) && notes.has_sequence && !notes.multiplies) {
        signature.factors[factor].name = "features";
      }
    }
  }

  /// In a matrix or an image, dimension 1 has features.
  bool has_three_dims(int index) const {
    return graph_.tensors()[graph_.nodes()[index].outputs[0]].shape.dims.size() == 3;
  }

  Plan const& plan_;
  Graph const& graph_;
  DimPlaces batch_;
  DimPlaces sequence_;
  std::int64_t samples_;
  std::vector<NodeNotes> notes_;
};

}  // namespace

AnnotatedPlan annotate(Plan const& plan) {
  AnnotatedPlan annotated{plan, Annotator{plan}.annotate(), find_repeated_blocks(plan.graph)};
  name_modules(annotated);
  return annotated;
}

std::string name_place(AnnotatedPlan const& annotated, int node) {
  NodeNotes const& owner = annotated.nodes[annotated.nodes[node].owner];
  bool const is_telling = owner.read && owner.module.find_first_not_of("0123456789.") != std::string::npos;
  return is_telling ? owner.module : fmt::format("{} ({})", owner.module, owner.type);
}

std::string list_collectives(ReshardPlan const& plan, Cluster const& cluster) {
  std::vector<std::string> collectives;
  for (ReshardStep const& step : plan.steps) {
    std::vector<std::string_view> axes;
    for (int const axis : step.axes) {
      axes.emplace_back(cluster.mesh[axis].name);
    }
    collectives.push_back(fmt::format("{}({})", to_string(step.collective), fmt::join(axes, ",")));
  }
  return collectives.empty() ? "-" : fmt::format("{}", fmt::join(collectives, " "));
}

}  // namespace shardwise::report::plans
