#pragma once

#include <shardwise/op-attrs/parallelizations.h>

namespace shardwise {

inline int count_grid_axes(Signature const& signature) {
  return signature.factors.size() + signature.linear_sets.size() + 1;
}

/// A quick upper bound on the degree of one axis of the task grid.
std::int64_t get_largest_degree(Signature const& signature, int grid_axis);

}  // namespace shardwise
