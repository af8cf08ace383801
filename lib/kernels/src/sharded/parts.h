#pragma once

#include <shardwise/kernels/sharded.h>

#include "problem.h"

namespace shardwise::kernels {

/// A box of a task's outputs, and the problem that makes it from a dense block of the input.
struct Part {
  Box reads;
  Box makes;
  PoolProblem problem;
};

/// A task's outputs, cut into those that its own piece is enough for and those that must wait for halos.
struct TaskParts {
  std::optional<Part> interior;  ///< Reads the whole piece.
  std::vector<Part> borders;
};

TaskParts get_parts(ShardedPool const& pool, int64_t task);

}  // namespace shardwise::kernels
