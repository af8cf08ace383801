#include "job/file_job.h"

#include <map>

#include "arguments.h"

namespace shardwise::kernels {
namespace {

/// Leaves the sum in the last term. It is rounded once; an integer wraps around, as each term did.
KernelResult<TensorView> add_terms(std::span<std::int64_t const> tasks,
                                   std::function<TensorView(std::int64_t)> const& fetch) {
  TensorView term = fetch(tasks[0]);
  if (tasks.size() == 1) {
    return term;
  }
  int64_t const count = get_num_elements(term.shape);
  KernelResult<Tensor> storage = Tensor::allocate({{count}, DataType::F64});
  visit_type(term.shape.dtype, [&]<typename T>(T) {
    using Sum = std::conditional_t<std::is_integral_v<T>, std::uint64_t, double>;
    std::span<Sum> const sums =
        storage ? std::span<Sum>(reinterpret_cast<Sum*>(storage->view().bytes.data()), count)
                : std::span<Sum>{};
    auto const get_terms = [&] { return reinterpret_cast<T*>(term.bytes.data()); };
    std::copy_n(get_terms(), sums.size(), sums.begin());
    for (std::int64_t const task : tasks.subspan(1)) {
      term = fetch(task);
      std::transform(sums.begin(), sums.end(), get_terms(), sums.begin(), std::plus<Sum>{});
    }
    std::transform(sums.begin(), sums.end(), get_terms(), narrow<T, Sum>);
  });
  return storage.map([&](Tensor const&) { return term; });
}

}  // namespace

std::vector<PoolViews> get_views(std::vector<TaskTensors>& tasks) {
  std::vector<PoolViews> views(tasks.size());
  std::transform(tasks.begin(), tasks.end(), views.begin(), std::mem_fn(&TaskTensors::views));
  return views;
}

double count_task_bytes(ShardedPool const& pool, std::int64_t task, bool has_gradient) {
  auto const count_bytes = [&](TensorShape const& shape, bool has_indices) {
    int64_t const each =
        size_of(shape.dtype) * (has_gradient ? 2 : 1) + (has_indices ? size_of(DataType::I64) : 0);
    return static_cast<double>(get_num_elements(shape)) * static_cast<double>(each);
  };
  return count_bytes(pool.input_piece(task), pool.attrs().unpools()) +
         count_bytes(pool.output_piece(task), pool.attrs().returns_indices());
}

KernelResult<TaskTensors> allocate_task(ShardedPool const& pool, std::int64_t task, bool has_gradient) {
  TaskTensors tensors;
  SHARDWISE_ASSIGN(tensors.input, Tensor::allocate(pool.input_piece(task)));
  SHARDWISE_ASSIGN(tensors.output, Tensor::allocate(pool.output_piece(task)));
  if (pool.attrs().unpools()) {
    SHARDWISE_ASSIGN(tensors.input_indices, Tensor::allocate(get_indices_shape(pool.input_piece(task))));
  }
  if (pool.attrs().returns_indices()) {
    SHARDWISE_ASSIGN(tensors.indices, Tensor::allocate(get_indices_shape(pool.output_piece(task))));
  }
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
  if (pool.attrs().unpools()) {
    SHARDWISE_TRY(job.reader_.require("indices", get_indices_shape(input)));
  }
  // A file's widest elements come first.
  if (pool.attrs().returns_indices()) {
    job.results_.push_back(
        {"indices", get_indices_shape(output), &TaskTensors::indices, &TaskPieces::outputs});
  }
  job.results_.push_back({"output", output, &TaskTensors::output, &TaskPieces::outputs});
  if (job.reader_.has("output_grad")) {
    if (KernelStatus const checked = check_has_gradient(input.dtype); !checked) {
      return tl::unexpected{checked.error().within(file.name + " holds output_grad")};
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
  auto const load = [&](std::string const& name, Region const& region, bool is_first_term, Tensor& tensor) {
    if (is_first_term) {
      return reader_.read(name, region, tensor.view());
    }
    std::fill(tensor.view().bytes.begin(), tensor.view().bytes.end(), std::byte{});
    return KernelStatus{};
  };
  Piece const& input = pool_->tasks()[task].inputs[0];
  Piece const& output = pool_->tasks()[task].outputs[0];
  SHARDWISE_ASSIGN(TaskTensors tensors, allocate_task(*pool_, task, has_gradient()));
  SHARDWISE_TRY(load("input", input.box, input.term == 0, tensors.input));
  if (pool_->attrs().unpools()) {
    SHARDWISE_TRY(reader_.read("indices", input.box, tensors.input_indices.view()));
  }
  if (has_gradient()) {
    SHARDWISE_TRY(load("output_grad", output.box, output.copy == 0, tensors.output_grad));
  }
  return tensors;
}

bool FileJob::contributes(ResultTensor const& result, std::int64_t task) const {
  TaskPieces const& pieces = pool_->tasks()[task];
  Piece const& piece = (pieces.*result.place)[0];
  return pieces.inputs[0].term == 0 && piece.copy == 0 && get_num_elements(piece.box) > 0;
}

KernelStatus FileJob::collect(
    ResultTensor const& result, std::function<TensorView(std::int64_t)> const& fetch,
    std::function<KernelStatus(Region const&, ConstTensorView const&)> const& store) const {
  // The piece of task 0 starts at the origin, so it sorts first.
  std::map<Region, std::vector<std::int64_t>> terms;
  for (std::int64_t task = 0; task < pool_->task_count(); ++task) {
    if (contributes(result, task)) {
      terms[(pool_->tasks()[task].*result.place)[0].box].push_back(task);
    }
  }
  KernelStatus status;
  for (auto const& [region, tasks] : terms) {
    if (KernelResult<TensorView> const piece = add_terms(tasks, fetch); status) {
      status = piece ? store(region, *piece) : tl::unexpected{piece.error()};
    }
  }
  return status;
}

}  // namespace shardwise::kernels
