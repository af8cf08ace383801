#pragma once

#include <shardwise/graph/blocks.h>
#include <shardwise/planner/step.h>

// What the parts of a plan's report want to know about its nodes, worked out once.

namespace shardwise::report::plans {

/// What a mesh axis does for a node.
enum class AxisUse : std::uint8_t { BATCH, SEQUENCE, TILES, WEIGHTS, FEATURES, NOTHING };

struct WeightRead {
  int input;
  int weight;  ///< Its node.
};

struct NodeNotes {
  std::string type{};    ///< `conv_2d`, `relu`, `weight`
  std::string module{};  ///< `layers.0.mlp.up`, or failing that the node's own name.
  std::string split{};   ///< `batch/4 height/2 +halo`
  InlineVector<AxisUse, MAX_MESH_AXES> uses{};
  int weight = NO_NODE;  ///< The weight that it is, or is a cast or a view of.
  /// The node whose row shows its cost: itself, or for a `weight` the first operator that reads it.
  int owner = NO_NODE;
  std::optional<WeightRead> read{};  ///< The first weight that an operator on activations reads.
  bool multiplies = false;    ///< It takes several inputs, and sums over a factor that its output lacks.
  bool is_layer = false;      ///< It has a weight, a window or a product.
  bool has_sequence = false;  ///< Its result has dimension 1 of the inputs.
  double ideal_seconds = 0;   ///< Of its product's forward pass, on one device at the full rate.
};

struct AnnotatedPlan {
  Plan const& plan;
  std::vector<NodeNotes> nodes;
  std::vector<RepeatedBlock> blocks;  ///< At their modules' boundaries, where those are known.
};

AnnotatedPlan annotate(Plan const& plan);

/// Fills in `module` for each node and block. Where a graph has none, they follow from its weights' names.
void name_modules(AnnotatedPlan& annotated);

/// Whether `path` is `module` or something inside it.
bool is_within(std::string_view path, std::string_view module);

/// The module that a node's cost counts for. Its operator follows, unless the name is a layer's and no
/// number.
std::string name_place(AnnotatedPlan const& annotated, int node);

/// `all_gather(node,gpu) slice(gpu)`, or `-`.
std::string list_collectives(ReshardPlan const& plan, Cluster const& cluster);

/// The device's own work. The other parts of a step are communication.
inline bool is_work(double StepTime::*part) {
  return part == &StepTime::compute || part == &StepTime::recomputation || part == &StepTime::optimizer;
}

inline bool communicates(Transfer const& transfer) {
  return transfer.forward.bytes + transfer.backward.bytes > 0;
}

inline bool moves_weight(AnnotatedPlan const& annotated, Transfer const& transfer) {
  return annotated.nodes[get_moved_tensor(annotated.plan.graph, transfer).producer].weight != NO_NODE;
}

inline bool is_recomputed(PlannedNode const& node) {
  return node.cost.time.recomputation > 0;
}

}  // namespace shardwise::report::plans
