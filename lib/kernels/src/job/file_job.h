#pragma once

#include "job/tensor_files.h"

// What running in one process and running on MPI's ranks have in common.

namespace shardwise::kernels {

/// One piece of each task.
template <typename View>
std::vector<View> get_views(std::vector<TaskTensors>& tasks, Tensor TaskTensors::*piece) {
  std::vector<View> views;
  views.reserve(tasks.size());
  for (TaskTensors& task : tasks) {
    views.push_back((task.*piece).view());
  }
  return views;
}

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

  bool has_gradient() const { return results_.size() > 1; }
  std::vector<ResultTensor> const& results() const { return results_; }
  FileContents contents() const;
  FileLayout const& layout() const { return layout_; }

  /// Of partial sums, the first term gets the file's values and the others are zero. The same goes for
  /// the gradient of copies.
  KernelResult<TaskTensors> load_task(std::int64_t task) const;

  /// So the first term of the first copy has the whole result, and the other tasks have nothing to add.
  bool holds_result(std::int64_t task) const;

 private:
  FileJob(ShardedPool const& pool, TensorReader reader) : pool_(&pool), reader_(std::move(reader)) {}

  ShardedPool const* pool_;
  TensorReader reader_;
  std::vector<ResultTensor> results_;
  FileLayout layout_;
};

}  // namespace shardwise::kernels
