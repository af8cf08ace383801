#pragma once

#include <functional>
#include <vector>

#include <shardwise/kernels/pool.h>
#include <shardwise/op-attrs/halo.h>
#include <shardwise/op-attrs/tasks.h>

// A pool run as the tasks of its parallel shape. Each task holds its own piece of every tensor, dense,
// borrows halos from the others, and may exchange what it knows of a window that spans the pieces.
// mpi.h runs the same tasks on the ranks of a communicator.

namespace shardwise::kernels {

/// A pool on a parallel input that shape inference accepted.
class ShardedPool {
 public:
  /// The indices of an unpooling are cut as its input is.
  static KernelResult<ShardedPool> create(Pooling const& attrs, ParallelTensorShape const& input,
                                          Allowances allowances = Allowances::all());
  static KernelResult<ShardedPool> create(Pooling const& attrs, ParallelShapes inputs,
                                          Allowances allowances = Allowances::all());

  Pooling const& attrs() const { return attrs_; }
  ParallelTensorShape const& input() const { return input_; }
  ParallelTensorShape const& output() const { return halo_plan_.output; }
  HaloPlan const& halo_plan() const { return halo_plan_; }
  TaskGrid const& grid() const { return grid_; }

  std::int64_t task_count() const { return std::ssize(tasks_); }
  std::vector<TaskPieces> const& tasks() const { return tasks_; }

  /// The shapes of a task's pieces, which their gradients have too. A size may be 0, and a view of no
  /// elements needs no memory. `task` is below `task_count()`.
  TensorShape input_piece(std::int64_t task) const {
    return {get_dims(tasks_[task].inputs[0].box), input_.dtype};
  }
  TensorShape output_piece(std::int64_t task) const {
    return {get_dims(tasks_[task].outputs[0].box), output().dtype};
  }

  /// All else follows from the attributes and the shapes.
  bool operator==(ShardedPool const& other) const { return key() == other.key(); }
  std::partial_ordering operator<=>(ShardedPool const& other) const { return key() <=> other.key(); }

 private:
  ShardedPool() = default;

  std::tuple<PoolingVariant const&, ParallelTensorShape const&, ParallelTensorShape const&> key() const {
    return {attrs_, input_, output()};
  }

  Pooling attrs_;
  ParallelTensorShape input_;
  TaskGrid grid_;
  HaloPlan halo_plan_;
  std::vector<TaskPieces> tasks_;
};

/// `pool_1d(pool_type=max, kernel=[2], stride=[2]) on f32[1, 1, 4/2]`
std::string to_string(ShardedPool const& pool);

/// Runs every task in this process, each on its own views.
KernelStatus pool_forward(ShardedPool const& pool, std::span<PoolViews const> tasks,
                          CpuOptions const& options = {});

/// In a gradient, a tensor's terms become copies and its copies become terms.
KernelStatus pool_backward(ShardedPool const& pool, std::span<PoolViews const> tasks,
                           CpuOptions const& options = {});

/// The same for a pool without indices. Each span has one piece for each task.
KernelStatus pool_forward(ShardedPool const& pool, std::span<ConstTensorView const> inputs,
                          std::span<TensorView const> outputs, CpuOptions const& options = {});
KernelStatus pool_backward(ShardedPool const& pool, std::span<ConstTensorView const> inputs,
                           std::span<ConstTensorView const> output_grads,
                           std::span<TensorView const> input_grads, CpuOptions const& options = {});

/// Calls `visit(offset_a, offset_b, count)` for each run of elements that `box` has in two dense blocks,
/// which hold the boxes `a` and `b` of one tensor. The runs are as long as possible, and in order.
void for_each_run(Box const& box, Box const& a, Box const& b,
                  std::function<void(std::int64_t, std::int64_t, std::int64_t)> const& visit);

/// The same, with the offsets in a whole tensor of sizes `dims` and in a piece that holds `region` of it.
void for_each_run(Region const& region, Dims const& dims,
                  std::function<void(std::int64_t, std::int64_t, std::int64_t)> const& visit);

}  // namespace shardwise::kernels

template <>
inline constexpr bool shardwise::IS_PRINTABLE<shardwise::kernels::ShardedPool> = true;

template <>
struct std::hash<shardwise::kernels::ShardedPool> {
  std::size_t operator()(shardwise::kernels::ShardedPool const& pool) const {
    return shardwise::hash_value(pool.input(), std::hash<shardwise::kernels::Pooling>{}(pool.attrs()));
  }
};
