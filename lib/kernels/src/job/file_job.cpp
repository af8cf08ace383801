#include "job/file_job.h"

#include <fmt/format.h>

namespace shardwise::kernels {

double count_task_bytes(ShardedPool const& pool, std::int64_t task, bool has_gradient) {
  double bytes = 0;
  for (TensorShape const& shape : {pool.input_piece(task), pool.output_piece(task)}) {
    bytes += static_cast<double>(get_num_elements(shape)) * static_cast<double>(size_of(shape.dtype));
  }
  return has_gradient ? 2 * bytes : bytes;
}

KernelResult<TaskTensors> allocate_task(ShardedPool const& pool, std::int64_t task, bool has_gradient) {
  TaskTensors tensors;
  SHARDWISE_ASSIGN(tensors.input, Tensor::allocate(pool.input_piece(task)));
  SHARDWISE_ASSIGN(tensors.output, Tensor::allocate(pool.output_piece(task)));
  if (has_gradient) {
    SHARDWISE_ASSIGN(tensors.output_grad, Tensor::allocate(pool.output_piece(task)));
    SHARDWISE_ASSIGN(tensors.input_grad, Tensor::allocate(pool.input_piece(task)));
  }
  return tensors;
}

KernelResult<FileJob> FileJob::open(ShardedPool const& pool, OpenFile const& file) {
  SHARDWISE_ASSIGN(TensorReader reader, TensorReader::open(file));
  FileJob job{pool, std::move(reader)};
  TensorShape const input = get_reduced_shape(pool.input());
  TensorShape const output = get_reduced_shape(pool.output());
  SHARDWISE_TRY(job.reader_.require("input", input));
  job.results_.push_back({"output", output, &TaskTensors::output, &TaskPieces::outputs});
  if (job.reader_.has("output_grad")) {
    if (!is_floating(input.dtype)) {
      return failure(ErrorCode::INVALID_SHAPE,
                     fmt::format("{}: it holds output_grad, but an input of type {} has no gradient",
                                 file.name, to_string(input.dtype)));
    }
    SHARDWISE_TRY(job.reader_.require("output_grad", output));
    job.results_.push_back({"input_grad", input, &TaskTensors::input_grad, &TaskPieces::inputs});
  }
  SHARDWISE_ASSIGN(job.layout_, lay_out_file(job.contents()));
  return job;
}

FileContents FileJob::contents() const {
  FileContents contents;
  for (ResultTensor const& result : results_) {
    contents.emplace_back(result.name, result.shape);
  }
  return contents;
}

KernelResult<TaskTensors> FileJob::load_task(std::int64_t task) const {
  auto const load = [&](std::string const& name, Box const& box, bool is_first_term, Tensor& tensor) {
    if (is_first_term) {
      return reader_.read(name, box, tensor.view());
    }
    std::fill(tensor.view().bytes.begin(), tensor.view().bytes.end(), std::byte{});
    return KernelStatus{};
  };
  Piece const& input = pool_->tasks()[task].inputs[0];
  Piece const& output = pool_->tasks()[task].outputs[0];
  SHARDWISE_ASSIGN(TaskTensors tensors, allocate_task(*pool_, task, has_gradient()));
  SHARDWISE_TRY(load("input", input.box, input.term == 0, tensors.input));
  if (has_gradient()) {
    SHARDWISE_TRY(load("output_grad", output.box, output.copy == 0, tensors.output_grad));
  }
  return tensors;
}

bool FileJob::holds_result(std::int64_t task) const {
  Piece const& input = pool_->tasks()[task].inputs[0];
  return input.term == 0 && input.copy == 0;
}

}  // namespace shardwise::kernels
