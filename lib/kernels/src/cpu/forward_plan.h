#pragma once

#include "cpu/strips.h"
#include "cpu/tiles.h"

namespace shardwise::kernels {

/// How the tuned forward pass cuts a problem's outputs.
struct ForwardPlan {
  PoolProblem problem;  ///< With its planes merged.
  Passes passes;
  Across across = Across::PIXELS;
  Position lengths{1, 1, 1};  ///< Of a tile.
  int64_t pitch = 0;          ///< Of a row in scratch memory.
  int64_t margin = 0;         ///< The padding before the first row, in whole packs.
  /// A wide window slides in steps, of which all but the last widen what each lane stands for.
  std::vector<Sweep> steps{};
  StripLayout strips{};
  Lookahead pace{};
  int64_t slab_lanes = 0;  ///< What a pass along the depth makes, or one strip's runs.

  bool pads_rows() const { return across == Across::SLIDING || across == Across::STRIPS; }
};

/// Nothing if the problem does not suit the tuned path.
std::optional<ForwardPlan> plan_forward(PoolProblem const& given, Vectors vectors, Reduce reduce);

}  // namespace shardwise::kernels
