#pragma once

#include <shardwise/graph/micro_batches.h>
#include <shardwise/op-attrs/operator_layouts.h>
#include <shardwise/planner/cluster.h>

// A plan and its predicted cost. docs/cost-model.md defines the cost model.

namespace shardwise {

/// The parts of a training step, in seconds. Communication counts as far as it holds the device up.
struct StepTime {
  double compute = 0;
  double halos = 0;
  double exchanges = 0;             ///< Of statistics inside operators.
  double activation_transfers = 0;  ///< In both directions.
  double weight_transfers = 0;      ///< From where weights are stored to where they are used.
  double gradient_reduction = 0;
  double recomputation = 0;  ///< The compute of forward passes that are run again.
  double optimizer = 0;

  double total() const {
    return compute + halos + exchanges + activation_transfers + weight_transfers + gradient_reduction +
           recomputation + optimizer;
  }

  auto operator<=>(StepTime const&) const = default;
  static constexpr auto fields() {
    using A = StepTime;
    return std::tuple{defaulted("compute", &A::compute),
                      defaulted("halos", &A::halos),
                      defaulted("exchanges", &A::exchanges),
                      defaulted("activation_transfers", &A::activation_transfers),
                      defaulted("weight_transfers", &A::weight_transfers),
                      defaulted("gradient_reduction", &A::gradient_reduction),
                      defaulted("recomputation", &A::recomputation),
                      defaulted("optimizer", &A::optimizer)};
  }
};

/// What the fullest device holds at the step's peak, in bytes.
struct DeviceMemory {
  double weights = 0;
  double gradients = 0;
  double optimizer = 0;  ///< Its state.
  double activations = 0;
  double weight_copies = 0;  ///< Gathered or cast.
  double activation_gradients = 0;
  double constants = 0;
  double buffers = 0;  ///< Of transfers, of kernels and of the optimiser's step.

  double total() const {
    return weights + gradients + optimizer + activations + weight_copies + activation_gradients + constants +
           buffers;
  }

  auto operator<=>(DeviceMemory const&) const = default;
  static constexpr auto fields() {
    using A = DeviceMemory;
    return std::tuple{defaulted("weights", &A::weights),
                      defaulted("gradients", &A::gradients),
                      defaulted("optimizer", &A::optimizer),
                      defaulted("activations", &A::activations),
                      defaulted("weight_copies", &A::weight_copies),
                      defaulted("activation_gradients", &A::activation_gradients),
                      defaulted("constants", &A::constants),
                      defaulted("buffers", &A::buffers)};
  }
};

struct Cost {
  StepTime time{};
  DeviceMemory memory{};

  auto operator<=>(Cost const&) const = default;
  static constexpr auto fields() {
    return std::tuple{required("time", &Cost::time), required("memory", &Cost::memory)};
  }
};

enum class Optimizer : std::uint8_t { ADAMW, SGD, SGD_MOMENTUM };

constexpr auto enum_names(Optimizer) {
  return make_names("adamw", "sgd", "sgd_momentum");
}

/// What is chosen for a node beside its layout. With a weight's stored layout, the last two are ZeRO's
/// stages.
struct NodeSchedule {
  /// Of an operator: its outputs are dropped after the forward pass, and made again if the backward pass
  /// needs them.
  bool recomputed = false;
  /// Of a weight: the cast or gathered copy that operators read is made once a step. Otherwise it is made for
  /// each pass of each micro-batch.
  bool keeps_gathered = false;
  /// Of a weight: its gradient is added up where it is made, and reduced after the last micro-batch.
  /// Otherwise it is reduced after each.
  bool reduces_once = false;

  auto operator<=>(NodeSchedule const&) const = default;
  static constexpr auto fields() {
    using A = NodeSchedule;
    return std::tuple{defaulted("recomputed", &A::recomputed),
                      defaulted("keeps_gathered", &A::keeps_gathered),
                      defaulted("reduces_once", &A::reduces_once)};
  }
};

/// All that decides a step beside the layouts. Every node runs on all devices: a pipeline's stage would be
/// one more member of `NodeSchedule`.
struct Schedule {
  std::int64_t micro_batches = 1;
  std::vector<NodeSchedule> nodes{};  ///< For each node of a micro-batch's graph, or empty for the defaults.
  Optimizer optimizer = Optimizer::ADAMW;
  /// The executor fuses elementwise chains and the optimiser's step, as `torch.compile` does.
  bool fused_elementwise = false;
  /// The executor overlaps the transfers of activations with the products beside them.
  bool overlap_tensor = false;
  bool forward_only = false;  ///< There is no backward pass and no optimiser.
  /// Weights travel together until their whole sizes come to this. By default it follows from the model's
  /// size.
  std::optional<std::int64_t> bucket_bytes{};
  /// The name of the output node from which the backward pass starts. By default it starts from all of them.
  std::optional<std::string> loss{};

  NodeSchedule at(int node) const { return nodes.empty() ? NodeSchedule{} : nodes[node]; }

  auto operator<=>(Schedule const&) const = default;
  static constexpr auto fields() {
    using A = Schedule;
    return std::tuple{defaulted("micro_batches", &A::micro_batches),
                      defaulted("nodes", &A::nodes),
                      defaulted("optimizer", &A::optimizer),
                      defaulted("fused_elementwise", &A::fused_elementwise),
                      defaulted("overlap_tensor", &A::overlap_tensor),
                      defaulted("forward_only", &A::forward_only),
                      defaulted("bucket_bytes", &A::bucket_bytes),
                      defaulted("loss", &A::loss)};
  }
};

struct PlannedNode {
  OperatorLayout layout;
  std::string split{};  ///< `batch/4 height/2`
  /// Over all micro-batches, as if nothing overlapped. The memory is a weight's, or what is kept of its
  /// outputs.
  Cost cost{};
  ReshardPlan gradient_reduction{};  ///< Of a weight that is stored as copies.
  /// With the node's operator, these two are a query whose answer is the layout's outputs.
  std::vector<ParallelTensorShape> inputs{};
  Allowances allowances{};

  bool operator==(PlannedNode const&) const = default;
  static constexpr auto fields() {
    using N = PlannedNode;
    return std::tuple{required("layout", &N::layout), required("split", &N::split),
                      required("cost", &N::cost),     required("gradient_reduction", &N::gradient_reduction),
                      required("inputs", &N::inputs), required("allowances", &N::allowances)};
  }
};

/// A change of layout between the node that makes a tensor and one that reads it. It has no steps where the
/// reader only spells the same pieces otherwise, as `12/2/2` for `12/4`.
struct Transfer {
  int consumer = 0;
  int input = 0;  ///< Among the consumer's.
  MeshLayout from{};
  MeshLayout to{};
  ReshardPlan forward{};
  ReshardPlan backward{};    ///< Of the gradient, if there is one.
  bool is_repeated = false;  ///< What the backward pass needs is moved again, not kept.
  Cost cost{};               ///< Its time, and no memory. Of readers that share it, the first has it.

  auto operator<=>(Transfer const&) const = default;
  static constexpr auto fields() {
    using T = Transfer;
    return std::tuple{required("consumer", &T::consumer),
                      required("input", &T::input),
                      required("from", &T::from),
                      required("to", &T::to),
                      required("forward", &T::forward),
                      required("backward", &T::backward),
                      required("is_repeated", &T::is_repeated),
                      required("cost", &T::cost)};
  }
};

inline GraphTensor const& get_moved_tensor(Graph const& graph, Transfer const& transfer) {
  return graph.tensors()[graph.nodes()[transfer.consumer].inputs[transfer.input]];
}

struct Baseline {
  double step_seconds = 0;
  std::int64_t peak_bytes = 0;

  auto operator<=>(Baseline const&) const = default;
  static constexpr auto fields() {
    return std::tuple{required("step_seconds", &Baseline::step_seconds),
                      required("peak_bytes", &Baseline::peak_bytes)};
  }
};

/// The usual strategies, each at its own best settings. One that does not apply or does not fit is empty.
struct Baselines {
  std::optional<Baseline> ddp{};
  std::optional<Baseline> fsdp{};
  std::optional<Baseline> hsdp{};
  std::optional<Baseline> tensor_fsdp{};

  auto operator<=>(Baselines const&) const = default;
  static constexpr auto fields() {
    using A = Baselines;
    return std::tuple{defaulted("ddp", &A::ddp), defaulted("fsdp", &A::fsdp), defaulted("hsdp", &A::hsdp),
                      defaulted("tensor_fsdp", &A::tensor_fsdp)};
  }
};

struct Plan {
  Graph graph{};      ///< Of one micro-batch. The nodes, the transfers and the step speak of this one.
  Cluster cluster{};  ///< With the plan's own mesh.
  std::vector<PlannedNode> nodes{};  ///< One for each of the graph's.
  std::vector<Transfer> transfers{};
  Cost cost{};
  Schedule schedule{};  ///< With an entry for each node.

  std::optional<Graph> whole_graph{};  ///< Only if there are several micro-batches.
  /// How the inputs and outputs of `graph` stand to the whole's, also for one micro-batch.
  std::vector<MicroBatchInput> inputs{};
  std::vector<MicroBatchOutput> outputs{};

  /// Set by the search: the mesh as it was given, if the plan has another. See `get_rank`.
  std::vector<ClusterAxis> given_mesh{};
  /// Set by the search: none of the plans that it considers fits and is quicker than this.
  std::optional<double> lower_bound_seconds{};
  Baselines baselines{};                    ///< Set by the search.
  std::optional<Baseline> data_parallel{};  ///< Equals `baselines.ddp`.

  double step_seconds() const { return cost.time.total(); }
  std::int64_t peak_bytes() const { return static_cast<std::int64_t>(cost.memory.total()); }

  bool operator==(Plan const&) const = default;
};

/// The graph of the whole batch, as it was given.
inline Graph const& get_whole_graph(Plan const& plan) {
  return plan.whole_graph ? *plan.whole_graph : plan.graph;
}

/// The number in the given mesh of a device of the plan's. The plan's mesh is a reshape of the given axes,
/// stably sorted so that the lowest rate, and then the highest latency, comes first.
std::int64_t get_rank(Plan const& plan, std::int64_t device);

/// The prediction, then a line for each node with its split.
std::string to_string(Plan const& plan);

template <>
inline constexpr bool IS_PRINTABLE<Plan> = true;

/// An error has the first `node` at fault, or with `does_not_fit` the `least_bytes` that were found.
template <typename T>
using Planned = tl::expected<T, Error>;

/// For each node, the placements of each operand. A source has one: the layout in which it is stored.
using Strategy = std::vector<std::vector<Placements>>;

Strategy get_strategy(Plan const& plan);

/// Validates a strategy, derives its transfers, and prices it. One that does not fit is an error. `graph` is
/// the whole batch's, and the strategy is for the graph that `get_micro_batch` makes of it.
Planned<Plan> price_plan(Graph const& graph, Cluster const& cluster, Strategy const& strategy,
                         Schedule const& schedule = {});

}  // namespace shardwise

template <>
struct std::hash<shardwise::Plan> {
  std::size_t operator()(shardwise::Plan const& plan) const;
};
