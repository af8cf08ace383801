#pragma once

#include <shardwise/op-attrs/workspace.h>
#include <shardwise/planner/plan.h>

#include "step/workload.h"

// The prices of a step's parts. The timeline is made of these, and the search minimises their sums.

namespace shardwise::planner {

/// The bytes of a largest piece of a valid layout.
double get_piece_bytes(MeshLayout const& layout);

/// One pass of a node, for one micro-batch.
struct PassPrice {
  double compute = 0;  ///< Launches included.
  double halos = 0;
  double exchanges = 0;
  double scratch_bytes = 0;
  double strip_bytes = 0;  ///< What its halos hold on their way.

  double seconds() const { return compute + halos + exchanges; }
};

struct NodePrice {
  PassPrice forward{};
  PassPrice backward{};
  double kept_bytes = 0;  ///< What the kernel keeps for its backward pass, beside operands.
  /// For each input, what the task reads of it: with a halo, more than its piece.
  std::vector<double> read_bytes{};

  // Of a weight, for the whole step.
  double weight_bytes = 0;
  double gradient_bytes = 0;  ///< The optimiser's step holds as much again, if `has_optimizer_scratch`.
  double optimizer_bytes = 0;
  double optimizer_seconds = 0;
};

/// One direction of a change of layout.
struct MoveSize {
  double collective_seconds = 0;
  double written_bytes = 0;  ///< The piece that it leaves on a device.
};

struct MovePrice {
  double main = 0;        ///< For which the device does nothing else.
  double background = 0;  ///< On the links, beside the device's work.
};

class CostModel {
 public:
  /// Of the schedule it reads the optimiser, `fused_elementwise` and `overlap_tensor`.
  CostModel(Cluster const& cluster, Schedule const& schedule);

  bool operator==(CostModel const&) const = default;

  std::span<Link const> links() const { return links_; }
  ClusterDevice const& device() const { return device_; }

  /// Leaves out the reduction of a weight's gradient, which is a move from the gradient's layout to the
  /// stored.
  Result<NodePrice> price_node(Workload const& workload, Signature const& signature,
                               OperatorLayout const& layout) const;

  /// Between two layouts that differ. It is linear in both figures, but for the launch of an activation's
  /// move. Weights and their gradients share a launch, and the latency, with the rest of their bucket.
  MovePrice price_move(bool is_weight, MoveSize size) const;

  /// Of adding two gradients of a tensor that has several readers.
  double get_add_seconds(double bytes) const;
  /// Of adding a gradient to a sum over micro-batches, which may have a wider type.
  double get_accumulate_seconds(double bytes, double sum_bytes) const;
  /// Of a kernel that only reads and writes so much.
  double get_traffic_seconds(double bytes) const;

  bool has_optimizer_scratch() const;

 private:
  double get_kernel_seconds(double arithmetic_seconds, double bytes) const;
  void price_weight(Workload const& workload, MeshLayout const& stored, NodePrice& price) const;
  void price_view(Workload const& workload, Signature const& signature, NodePrice& price) const;
  void price_kernels(Workload const& workload, Signature const& signature, OperatorLayout const& layout,
                     KernelCall const& call, NodePrice& price) const;
  /// Widens the call's inputs by their halos.
  void price_halos(Signature const& signature, OperatorLayout const& layout, KernelCall& call,
                   NodePrice& price) const;
  void price_halo_copies(Workload const& workload, Signature const& signature, OperatorLayout const& layout,
                         NodePrice& price) const;
  double get_exchange_seconds(OperatorLayout const& layout, IndexSet factors, std::int64_t bytes) const;

  ClusterDevice device_;
  std::vector<Link> links_;
  Optimizer optimizer_;
  bool fuses_;
  bool overlaps_tensor_;
};

}  // namespace shardwise::planner
