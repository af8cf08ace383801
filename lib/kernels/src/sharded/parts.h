#pragma once

#include <shardwise/kernels/sharded.h>

#include "problem.h"

namespace shardwise::kernels {

/// A box of a task's outputs, and the problem that makes it from a dense block of the input.
struct PoolPart {
  Box reads;
  Box makes;
  PoolProblem problem;
};

/// A task's outputs, cut into those that its own piece is enough for and those that must wait for halos.
/// It has neither if it makes nothing, or reads nothing. An unpooling and an exchange take one part at most.
struct TaskParts {
  PoolPart own;                      ///< From its piece to all its outputs, which it may not be enough for.
  std::optional<PoolPart> interior;  ///< Reads the whole piece.
  std::vector<PoolPart> borders;
};

class TaskSplitter {
 public:
  explicit TaskSplitter(ShardedPool const& pool);

  PoolProblem const& whole() const { return whole_; }

  /// Its spatial ranges are those of the whole tensor. Samples and channels never meet, so they are numbered
  /// from 0, whichever they are.
  Box get_box(Region const& region) const;

  TaskParts split(int64_t task) const;

  /// Makes all the task's outputs from all that it reads, so its divisors are right even if that is nothing.
  PoolProblem get_unsplit_problem(int64_t task) const;

 private:
  int get_dim(int axis) const { return first_dim_ + axis - first_axis_; }
  /// Whether the one window of this axis goes on in other pieces.
  bool is_spanned(int axis) const;
  PoolPart make_part(Box const& reads, Box const& makes, Box const& piece) const;
  /// Narrows `reads` to what `makes` needs.
  PoolPart make_border(Box reads, Box const& makes, Box const& piece) const;
  void peel_borders(Box const& reads, TaskParts& parts) const;

  ShardedPool const& pool_;
  PoolProblem whole_;
  int first_axis_;
  int first_dim_;
};

}  // namespace shardwise::kernels
