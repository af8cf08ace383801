#pragma once

#include "cpu/strips.h"
#include "cpu/tiles.h"

namespace shardwise::kernels {

/// How the tuned gradient of a sum or an average cuts a problem's inputs.
struct BackwardPlan {
  PoolProblem problem;
  Passes passes;
  Across across = Across::PIXELS;
  Position lengths{1, 1, 1};
  int64_t read_slices = 1;  ///< The most that a tile reads, as is the next.
  int64_t read_rows = 1;
  int64_t read_pitch = 1;
  int64_t made_pitch = 1;
  StripLayout strips{};
  Lookahead pace{};
};

/// Nothing if the problem does not suit the tuned path.
std::optional<BackwardPlan> plan_backward(PoolProblem const& given, Vectors vectors);

}  // namespace shardwise::kernels
