#pragma once

#include <shardwise/planner/plan.h>

namespace shardwise::planner {

/// Each axis multiplies every node's layouts, and the search's time grows with their cube.
inline constexpr int MAX_SEARCHED_AXES = 3;

/// A cluster as the search sees it: with too many axes, the neighbours whose links are most alike act as one.
class TiedAxes {
 public:
  explicit TiedAxes(Cluster const& cluster);

  /// It has an axis for each group, with the group's slowest link.
  Cluster const& searched() const { return searched_; }
  /// Whether the search sees every layout of the real cluster, at its real price.
  bool is_exact() const { return is_exact_; }

  /// From the searched cluster to the real one.
  Placements untie(Placements const& placements) const;
  /// Cutting once for each axis of a group can give other pieces than cutting once for all of them.
  bool stays_valid(Signature const& signature, OperatorLayout const& layout) const;

 private:
  Mesh mesh_;
  Cluster searched_;
  std::vector<MeshAxes> groups_;  ///< For each searched axis, the real ones that are larger than 1.
  bool is_exact_ = true;
};

}  // namespace shardwise::planner
