#pragma once

#include <shardwise/graph/graph.h>
#include <shardwise/op-attrs/operator_layouts.h>
#include <shardwise/planner/cluster.h>

// A plan and its predicted cost. docs/planner.md defines the cost model.

namespace shardwise {

/// The parts of a training step, in seconds.
struct StepTime {
  double compute = 0;
  double halos = 0;
  double exchanges = 0;             ///< Of statistics inside operators.
  double activation_transfers = 0;  ///< In both directions.
  double weight_transfers = 0;      ///< From where weights are stored to where they are used.
  double gradient_reduction = 0;

  double total() const {
    return compute + halos + exchanges + activation_transfers + weight_transfers + gradient_reduction;
  }

  auto operator<=>(StepTime const&) const = default;
  static constexpr auto fields() {
    using T = StepTime;
    return std::tuple{required("compute", &T::compute),
                      required("halos", &T::halos),
                      defaulted("exchanges", &T::exchanges),
                      required("activation_transfers", &T::activation_transfers),
                      required("weight_transfers", &T::weight_transfers),
                      required("gradient_reduction", &T::gradient_reduction)};
  }
};

/// What the fullest device holds, in bytes.
struct DeviceMemory {
  double weights = 0;
  double gradients = 0;
  double optimizer = 0;
  double activations = 0;

  double total() const { return weights + gradients + optimizer + activations; }

  auto operator<=>(DeviceMemory const&) const = default;
  static constexpr auto fields() {
    using M = DeviceMemory;
    return std::tuple{required("weights", &M::weights), required("gradients", &M::gradients),
                      required("optimizer", &M::optimizer), required("activations", &M::activations)};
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

struct PlannedNode {
  OperatorLayout layout;
  std::string split{};  ///< `batch/4 height/2`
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
  bool is_repeated = false;  ///< A weight that the backward pass needs is moved again, not kept.
  Cost cost{};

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

struct Plan {
  Graph graph{};
  Cluster cluster{};
  std::vector<PlannedNode> nodes{};  ///< One for each of the graph's.
  std::vector<Transfer> transfers{};
  Cost cost{};

  /// Set by the search: none of the plans that it considers fits and is quicker than this.
  std::optional<double> lower_bound_seconds{};
  /// Set by the search, unless the graph has no batch or the result does not fit.
  std::optional<Baseline> data_parallel{};

  double step_seconds() const { return cost.time.total(); }
  std::int64_t peak_bytes() const { return static_cast<std::int64_t>(cost.memory.total()); }

  bool operator==(Plan const&) const = default;
};

/// The prediction, then a line for each node with its split.
std::string to_string(Plan const& plan);

template <>
inline constexpr bool IS_PRINTABLE<Plan> = true;

/// An error has the first `node` at fault, or with `does_not_fit` the `least_bytes` that were found.
template <typename T>
using Planned = tl::expected<T, Error>;

/// For each node, the placements of each operand. A source has one: the layout in which it is stored.
using Strategy = std::vector<std::vector<Placements>>;

/// Validates a strategy, derives its transfers, and prices it. One that does not fit is an error.
Planned<Plan> price_plan(Graph const& graph, Cluster const& cluster, Strategy const& strategy);

}  // namespace shardwise

template <>
struct std::hash<shardwise::Plan> {
  std::size_t operator()(shardwise::Plan const& plan) const;
};
