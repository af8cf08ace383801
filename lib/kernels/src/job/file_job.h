#pragma once

#include "job/tensor_files.h"

// What running in one process and running on MPI's ranks have in common.

namespace shardwise::kernels {

std::vector<PoolViews> get_views(std::vector<TaskTensors>& tasks);

double count_task_bytes(ShardedPool const& pool, std::int64_t task, bool has_gradient);
KernelResult<TaskTensors> allocate_task(ShardedPool const& pool, std::int64_t task, bool has_gradient);

/// A tensor of the output file.
struct ResultTensor {
  std::string name;
  TensorShape shape;
  Tensor TaskTensors::*piece;
  std::vector<Piece> TaskPieces::*place;
};

/// A pool and its input file, whose tensors have the shapes that it needs.
class FileJob {
 public:
  static KernelResult<FileJob> open(ShardedPool const& pool, OpenFile const& file);

  bool has_gradient() const { return results_.back().place == &TaskPieces::inputs; }
  std::vector<ResultTensor> const& results() const { return results_; }
  FileContents contents() const;
  FileLayout const& layout() const { return layout_; }

  /// Of partial sums, the first term gets the file's values and the others are zero. The same goes for
  /// the gradient of copies.
  KernelResult<TaskTensors> load_task(std::int64_t task) const;

  /// So the tasks of the input's first term and copy have the whole result, and the others nothing to add.
  bool contributes(ResultTensor const& result, std::int64_t task) const;

  /// Stores each piece of a result once, adding up its terms. It fetches from every task that contributes,
  /// task 0 first, and even after a failure, since a sender may be waiting. It may change what it fetched.
  KernelStatus collect(ResultTensor const& result, std::function<TensorView(std::int64_t)> const& fetch,
                       std::function<KernelStatus(Region const&, ConstTensorView const&)> const& store) const;

 private:
  FileJob(ShardedPool const& pool, TensorReader reader) : pool_(&pool), reader_(std::move(reader)) {}

  ShardedPool const* pool_;
  TensorReader reader_;
  std::vector<ResultTensor> results_;
  FileLayout layout_;
};

}  // namespace shardwise::kernels
