#pragma once

#include <memory>

#include <shardwise/graph/json.h>
#include <shardwise/planner/plan.h>

// A plan file as it is read, before any check.

namespace shardwise::planner {

/// A field that is written for readers, and worked out again when the plan is read.
struct Derived {};

using Shapes = std::vector<ParallelTensorShape>;
using Names = std::vector<std::string>;
using Steps = std::vector<ReshardStep>;

/// In DTensor's notation, or as a list of placements where that has no spelling for them.
struct StoredPlacements {
  std::variant<std::string, Placements> spelling;

  /// Simplified.
  Parsed<MeshLayout> place(TensorShape const& tensor, Mesh const& mesh) const;
};

// An entry of a list has names of its own, and a form: all the rest, which repeated layers share.

struct NodeForm {
  NodeRole role = NodeRole::OPERATOR;
  Operator op;
  Shapes inputs;
  bool halo = false;
  bool exchange = false;
  bool any_cut = false;
  std::optional<Shapes> outputs;
  std::vector<StoredPlacements> input_placements;
  std::optional<std::vector<StoredPlacements>> output_placements;
  bool recomputed = false;
  bool keeps_gathered = false;
  bool reduces_once = false;
  Derived derived;

  static constexpr auto fields() {
    using A = NodeForm;
    return std::tuple{required("role", &A::role),
                      required("op", &A::op),
                      required("inputs", &A::inputs),
                      defaulted("halo", &A::halo),
                      defaulted("exchange", &A::exchange),
                      defaulted("any_cut", &A::any_cut),
                      defaulted("outputs", &A::outputs),
                      required("input_placements", &A::input_placements),
                      defaulted("output_placements", &A::output_placements),
                      defaulted("recomputed", &A::recomputed),
                      defaulted("keeps_gathered", &A::keeps_gathered),
                      defaulted("reduces_once", &A::reduces_once),
                      defaulted("split", &A::derived),
                      defaulted("seconds", &A::derived),
                      defaulted("bytes", &A::derived)};
  }
};

struct StoredNode {
  std::string name;
  Names input_names;
  Names output_names;
  Names covers;
  std::string module;
  std::shared_ptr<NodeForm const> form;

  static constexpr auto fields() {
    using A = StoredNode;
    return std::tuple{required("name", &A::name), required("input_names", &A::input_names),
                      required("output_names", &A::output_names), defaulted("covers", &A::covers),
                      defaulted("module", &A::module)};
  }
};

struct TransferForm {
  ParallelTensorShape from;
  ParallelTensorShape to;
  std::optional<StoredPlacements> from_placements;
  std::optional<StoredPlacements> to_placements;
  std::optional<Steps> collectives;
  std::optional<Steps> gradient_collectives;
  Derived derived;

  static constexpr auto fields() {
    using A = TransferForm;
    return std::tuple{required("from", &A::from),
                      required("to", &A::to),
                      defaulted("from_placements", &A::from_placements),
                      defaulted("to_placements", &A::to_placements),
                      defaulted("collectives", &A::collectives),
                      defaulted("gradient_collectives", &A::gradient_collectives),
                      defaulted("repeated", &A::derived),
                      defaulted("bytes", &A::derived),
                      defaulted("seconds", &A::derived)};
  }
};

struct StoredTransfer {
  std::string tensor;
  std::string consumer;
  std::shared_ptr<TransferForm const> form;

  static constexpr auto fields() {
    using A = StoredTransfer;
    return std::tuple{required("tensor", &A::tensor), required("consumer", &A::consumer)};
  }
};

struct WeightForm {
  std::optional<ParallelTensorShape> shape;
  std::optional<bool> trains;
  std::optional<StoredPlacements> dtensor;
  std::optional<std::string> jax;
  std::optional<Steps> gradient_collectives;

  static constexpr auto fields() {
    using A = WeightForm;
    return std::tuple{defaulted("shape", &A::shape), defaulted("trains", &A::trains),
                      defaulted("dtensor", &A::dtensor), defaulted("jax", &A::jax),
                      defaulted("gradient_collectives", &A::gradient_collectives)};
  }
};

struct StoredWeight {
  std::string name;
  std::shared_ptr<WeightForm const> form;

  static constexpr auto fields() {
    using A = StoredWeight;
    return std::tuple{required("name", &A::name)};
  }
};

struct StoredCluster : Cluster {};

struct StoredPlan {
  StoredCluster cluster;
  std::vector<ClusterAxis> given_mesh;
  Schedule schedule;
  std::optional<GraphParts> whole_graph;
  std::vector<UntrainedTensor> untrained;
  std::optional<DataType> precision;
  Names constants;
  std::vector<TensorId> constant_numbers;
  ConstantRecipes constant_recipes;
  std::vector<StoredNode> nodes;
  std::optional<std::vector<StoredTransfer>> transfers;
  std::optional<std::vector<StoredWeight>> weights;
  std::optional<double> step_seconds;
  std::optional<double> lower_bound_seconds;
  std::optional<Baseline> data_parallel;
  std::optional<Baselines> baselines;
  Derived derived;

  static constexpr auto fields() {
    using A = StoredPlan;
    return std::tuple{required("format_version", &A::derived),
                      required("cluster", &A::cluster),
                      defaulted("given_mesh", &A::given_mesh),
                      defaulted("schedule", &A::schedule),
                      defaulted("whole_graph", &A::whole_graph),
                      defaulted("untrained", &A::untrained),
                      defaulted("precision", &A::precision),
                      defaulted("constants", &A::constants),
                      defaulted("constant_numbers", &A::constant_numbers),
                      defaulted("constant_recipes", &A::constant_recipes),
                      required("nodes", &A::nodes),
                      defaulted("transfers", &A::transfers),
                      defaulted("step_seconds", &A::step_seconds),
                      defaulted("peak_bytes", &A::derived),
                      defaulted("lower_bound_seconds", &A::lower_bound_seconds),
                      defaulted("data_parallel", &A::data_parallel),
                      defaulted("baselines", &A::baselines),
                      defaulted("time", &A::derived),
                      defaulted("memory", &A::derived),
                      defaulted("weights", &A::weights)};
  }
};

/// The error means that the text is not a plan. The cluster and the given mesh of the result are valid.
Parsed<StoredPlan> read_stored_plan(std::string_view text);

/// Names the first node whose entry in `transfers` or `weights` is not what the nodes of `plan` call for.
Planned<void> check_lists(StoredPlan const& stored, Plan const& plan);

}  // namespace shardwise::planner
