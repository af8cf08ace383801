#include "kernels/job.h"

#include <fmt/format.h>

#include <shardwise/op-attrs/infer.h>

namespace shardwise::cli {

using kernels::KernelResult;
using kernels::ShardedPool;
using kernels::Tensor;

std::vector<Option> JobArguments::options(bool needs_files, std::string const& default_threads) {
  return {{"FILE", "One pooling query; - is standard input", &file},
          {"--json", "Answer with one line of JSON", &json},
          {"--in", "A safetensors file with `input`, and perhaps `output_grad`", &in, "FILE", needs_files},
          {"--out", "The safetensors file to write `output` to, and then `input_grad`", &out, "FILE",
           needs_files},
          {"--threads", "The threads to use (default: " + default_threads + ")", &threads, "N"}};
}

KernelResult<kernels::CpuOptions> JobArguments::get_cpu_options() const {
  if (threads > kernels::MAX_THREADS) {
    return kernels::kernel_failure(
        fmt::format("--threads {} is past the limit of {}", threads, kernels::MAX_THREADS));
  }
  return kernels::CpuOptions{.threads = static_cast<int>(threads)};
}

KernelResult<ShardedPool> make_pool(Query const& query) {
  SHARDWISE_TRY(get_output_shape(query.op, ParallelShapes{query.inputs}, query.halos()));
  return ShardedPool::create(as_pool(query.op).value(), query.inputs[0], query.halos());
}

ExitStatus report_failure(Query const& query, kernels::KernelError const& error, bool json) {
  return error.refusal ? print_refusal(query, *error.refusal, json) : complain(error.message);
}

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

KernelResult<FileJob> FileJob::open(ShardedPool const& pool, std::string const& path) {
  SHARDWISE_ASSIGN(TensorReader reader, TensorReader::open(path));
  FileJob job{pool, std::move(reader)};
  TensorShape const input = get_reduced_shape(pool.input());
  TensorShape const output = get_reduced_shape(pool.output());
  SHARDWISE_TRY(job.reader_.require("input", input));
  job.results_.push_back({"output", output, &TaskTensors::output, &TaskPieces::outputs});
  if (job.reader_.has("output_grad")) {
    if (!is_floating(input.dtype)) {
      return kernels::kernel_failure(
          fmt::format("{}: it holds output_grad, but an input of type {} has no gradient",
                      get_display_name(path), to_string(input.dtype)));
    }
    SHARDWISE_TRY(job.reader_.require("output_grad", output));
    job.results_.push_back({"input_grad", input, &TaskTensors::input_grad, &TaskPieces::inputs});
  }
  std::vector<std::pair<std::string, TensorShape>> named_shapes;
  for (ResultTensor const& result : job.results_) {
    named_shapes.emplace_back(result.name, result.shape);
  }
  SHARDWISE_ASSIGN(job.layout_, lay_out_file(named_shapes));
  return job;
}

KernelResult<TaskTensors> FileJob::load_task(std::int64_t task) const {
  auto const load = [&](std::string const& name, Box const& box, bool is_first_term, Tensor& tensor) {
    if (is_first_term) {
      return reader_.read(name, box, tensor.view());
    }
    std::fill(tensor.view().bytes.begin(), tensor.view().bytes.end(), std::byte{});
    return Parsed<void>{};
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

void FileJob::print_success(Query const& query, JobArguments const& arguments) const {
  Json json{{"tasks", pool_->task_count()}, {"halo_bytes", pool_->halo_plan().total_bytes}};
  std::vector<std::vector<std::string>> rows{
      {"tasks", std::to_string(pool_->task_count())},
      {"halos", format_bytes(static_cast<double>(pool_->halo_plan().total_bytes))}};
  for (ResultTensor const& result : results_) {
    json["written"][result.name] = write_json(result.shape);
    rows.push_back({result.name, to_string(result.shape) + " in " + arguments.out});
  }
  if (arguments.json) {
    print_json(json);
  } else {
    print(format_heading(query) + format_table(rows));
  }
}

}  // namespace shardwise::cli
