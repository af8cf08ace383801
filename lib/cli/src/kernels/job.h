#pragma once

#include <shardwise/kernels/sharded.h>

#include "framework/queries.h"
#include "kernels/tensor_files.h"

// What `shardwise run` and `shardwise-mpi` have in common.

namespace shardwise::cli {

struct JobArguments : QueryArguments {
  std::string in;
  std::string out;
  std::int64_t threads = 0;

  std::vector<Option> options(bool needs_files, std::string const& default_threads);
  kernels::KernelResult<kernels::CpuOptions> get_cpu_options() const;
};

/// Takes a query that was read as a `QueryKind::POOL`.
kernels::KernelResult<kernels::ShardedPool> make_pool(Query const& query);

/// Prints a refusal as the answer, and any other error as a complaint.
ExitStatus report_failure(Query const& query, kernels::KernelError const& error, bool json);

/// One task's pieces. The gradients are empty if there is no backward pass.
struct TaskTensors {
  kernels::Tensor input;
  kernels::Tensor output;
  kernels::Tensor output_grad;
  kernels::Tensor input_grad;
};

double count_task_bytes(kernels::ShardedPool const& pool, std::int64_t task, bool has_gradient);
kernels::KernelResult<TaskTensors> allocate_task(kernels::ShardedPool const& pool, std::int64_t task,
                                                 bool has_gradient);

/// A tensor of the output file.
struct ResultTensor {
  std::string name;
  TensorShape shape;
  kernels::Tensor TaskTensors::*piece;
  std::vector<Piece> TaskPieces::*place;
};

/// A pool and its input file, whose tensors have the shapes that it needs.
class FileJob {
 public:
  static kernels::KernelResult<FileJob> open(kernels::ShardedPool const& pool, std::string const& path);

  bool has_gradient() const { return results_.size() > 1; }
  std::vector<ResultTensor> const& results() const { return results_; }
  FileLayout const& layout() const { return layout_; }

  /// Of partial sums, the first term gets the file's values and the others are zero. The same goes for
  /// the gradient of copies.
  kernels::KernelResult<TaskTensors> load_task(std::int64_t task) const;

  /// So the first term of the first copy has the whole result, and the other tasks have nothing to add.
  bool holds_result(std::int64_t task) const;

  void print_success(Query const& query, JobArguments const& arguments) const;

 private:
  FileJob(kernels::ShardedPool const& pool, TensorReader reader) : pool_(&pool), reader_(std::move(reader)) {}

  kernels::ShardedPool const* pool_;
  TensorReader reader_;
  std::vector<ResultTensor> results_;
  FileLayout layout_;
};

}  // namespace shardwise::cli
