#pragma once

#include "bound_pool.h"

// The geometry of a rewrite: other ways to get the same windows along one axis.

namespace shardwise::targets {

/// `count` elements, every `step` from `start`.
struct Selection {
  std::int64_t start = 0;
  std::int64_t count = 1;
  std::int64_t step = 1;
};

/// Cut the input, pad it with the reduction's identity, pool it, and cut the output.
struct AxisPlan {
  Selection input_cut;
  Padding explicit_padding;
  PoolAxis axis;
  Selection output_cut;
  double cost = 0;  ///< In passes over the input.

  bool drops_outputs() const { return output_cut.count != axis.outputs; }
};

struct AxisGoal {
  PoolAxis axis;
  /// The positions of `axis.span()` that an average must divide by. Empty where no divisor is counted.
  std::optional<Range> counted;
};

/// The attributes that all axes of the new pool share.
struct SharedFlags {
  bool ceil_mode = false;
  bool count_include_pad = false;
};

/// Plans that give exactly the goal's windows and divisors: first those that drop no output, then by cost,
/// then the closest to the goal as written. `max_stride` suggests a smaller stride to try.
std::vector<AxisPlan> list_axis_plans(AxisGoal const& goal, SharedFlags flags, std::int64_t max_stride);

}  // namespace shardwise::targets
