#pragma once

#include <shardwise/planner/plan.h>

#include "step/workload.h"

// The prices that both the search and `price_plan` use.

namespace shardwise::planner {

/// The bytes of a largest piece of a valid layout.
double get_piece_bytes(MeshLayout const& layout);

/// One direction of a change of layout.
struct Move {
  double collective_seconds = 0;
  double written_bytes = 0;  ///< The piece that it leaves on a device.
};

class CostModel {
 public:
  explicit CostModel(Cluster const& cluster) : device_(cluster.device), links_(get_links(cluster)) {}

  std::span<Link const> links() const { return links_; }

  /// Leaves `split` and the query empty.
  Result<PlannedNode> price_node(Workload const& workload, Signature const& signature,
                                 OperatorLayout layout) const;

  /// Between two layouts that differ.
  Cost price_transfer(OperandUse use, Move forward, Move backward) const;

 private:
  double get_compute_seconds(Workload const& workload, Signature const& signature,
                             OperatorLayout const& layout) const;
  double get_halo_seconds(Signature const& signature, OperatorLayout const& layout,
                          IndexSet differentiated) const;
  double get_exchange_seconds(OperatorLayout const& layout, IndexSet factors, std::int64_t bytes) const;

  ClusterDevice device_;
  std::vector<Link> links_;
};

}  // namespace shardwise::planner
