#pragma once

#include <functional>
#include <vector>

#include <shardwise/kernels/pool.h>
#include <shardwise/op-attrs/halo.h>
#include <shardwise/op-attrs/tasks.h>

// A pool run as the tasks of its parallel shape. Each task holds its own piece of every tensor, dense, and
// borrows halos from the others. mpi.h runs the same tasks on the ranks of a communicator.

namespace shardwise::kernels {

/// A pool on a parallel input that shape inference accepted.
class ShardedPool {
 public:
  static KernelResult<ShardedPool> create(AnyPoolAttrs const& attrs, ParallelTensorShape const& input,
                                          Halos halos = Halos::ALLOW);

  AnyPoolAttrs const& attrs() const { return attrs_; }
  ParallelTensorShape const& input() const { return input_; }
  ParallelTensorShape const& output() const { return halo_plan_.output; }
  HaloPlan const& halo_plan() const { return halo_plan_; }

  std::int64_t task_count() const { return std::ssize(tasks_); }
  std::vector<TaskPieces> const& tasks() const { return tasks_; }

  /// The shapes of a task's pieces, which their gradients have too. `task` is below `task_count()`.
  TensorShape input_piece(std::int64_t task) const {
    return {get_dims(tasks_[task].inputs[0].box), input_.dtype};
  }
  TensorShape output_piece(std::int64_t task) const {
    return {get_dims(tasks_[task].outputs[0].box), output().dtype};
  }

 private:
  ShardedPool() = default;

  AnyPoolAttrs attrs_;
  ParallelTensorShape input_;
  HaloPlan halo_plan_;
  std::vector<TaskPieces> tasks_;
};

/// Runs every task in this process. Each span has one piece for each task.
KernelStatus pool_forward(ShardedPool const& pool, std::span<ConstTensorView const> inputs,
                          std::span<TensorView const> outputs, CpuOptions const& options = {});

/// In a gradient, a tensor's terms become copies and its copies become terms.
KernelStatus pool_backward(ShardedPool const& pool, std::span<ConstTensorView const> inputs,
                           std::span<ConstTensorView const> output_grads,
                           std::span<TensorView const> input_grads, CpuOptions const& options = {});

/// Calls `visit(offset_a, offset_b, count)` for each run of elements that `box` has in two dense blocks,
/// which hold the boxes `a` and `b` of one tensor. The runs are as long as possible, and in order.
void for_each_run(Box const& box, Box const& a, Box const& b,
                  std::function<void(std::int64_t, std::int64_t, std::int64_t)> const& visit);

}  // namespace shardwise::kernels
