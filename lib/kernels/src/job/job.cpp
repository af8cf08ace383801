#include <shardwise/kernels/job.h>

#include <chrono>

#include "job/file_job.h"

namespace shardwise::kernels {
namespace {

/// Timing repeats a pass until it has both this many runs and this much time, or else the most runs.
constexpr std::size_t MIN_TIMED_RUNS = 3;
constexpr double MIN_TIMED_SECONDS = 0.3;
constexpr std::size_t MAX_TIMED_RUNS = 1001;

double count_job_bytes(ShardedPool const& pool, bool has_gradient) {
  double bytes = 0;
  for (std::int64_t task = 0; task < pool.task_count(); ++task) {
    bytes += count_task_bytes(pool, task, has_gradient);
  }
  // Both ends of a transfer have a buffer, and the receiver gathers a border and its gradient from it.
  return bytes + 4 * static_cast<double>(pool.halo_plan().total_bytes);
}

/// In order, so that the file may be a pipe.
KernelStatus write_result(ShardedPool const& pool, FileJob const& job, ResultTensor const& result,
                          std::vector<TaskTensors> const& tasks, OpenFile const& file) {
  if (ConstTensorView const first = (tasks[0].*result.piece).view(); first.shape == result.shape) {
    return append(file, first.bytes);
  }
  SHARDWISE_ASSIGN(Tensor whole, Tensor::allocate(result.shape));
  std::int64_t const size = size_of(result.shape.dtype);
  std::byte* const target = whole.view().bytes.data();
  for (std::int64_t task = 0; task < pool.task_count(); ++task) {
    Box const& box = (pool.tasks()[task].*result.place)[0].box;
    std::byte const* const source = (tasks[task].*result.piece).view().bytes.data();
    if (job.holds_result(task)) {
      for_each_run(box, box, get_whole_box(result.shape.dims),
                   [&](std::int64_t from, std::int64_t to, std::int64_t count) {
                     std::memcpy(target + to * size, source + from * size, count * size);
                   });
    }
  }
  return append(file, whole.view().bytes);
}

KernelResult<double> get_median_seconds(std::function<KernelStatus()> const& pass) {
  SHARDWISE_TRY(pass());
  std::vector<double> times;
  for (double total = 0;
       times.size() < MIN_TIMED_RUNS || (total < MIN_TIMED_SECONDS && times.size() < MAX_TIMED_RUNS);
       total += times.back()) {
    auto const start = std::chrono::steady_clock::now();
    SHARDWISE_TRY(pass());
    times.push_back(std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  std::sort(times.begin(), times.end());
  return times[times.size() / 2];
}

}  // namespace

Runner get_cpu_runner(CpuOptions const& options) {
  auto const bind = [options](ShardedPool const& pool, std::vector<TaskTensors>& tasks) {
    auto const x = get_views<ConstTensorView>(tasks, &TaskTensors::input);
    auto const y = get_views<TensorView>(tasks, &TaskTensors::output);
    auto const dy = get_views<ConstTensorView>(tasks, &TaskTensors::output_grad);
    auto const dx = get_views<TensorView>(tasks, &TaskTensors::input_grad);
    return Passes{[=, &pool] { return pool_forward(pool, x, y, options); },
                  [=, &pool] { return pool_backward(pool, x, dy, dx, options); }};
  };
  return {bind, bind};
}

KernelResult<ShardedPool> make_pool(Query const& query) {
  std::optional<AnyPoolAttrs> const pool = as_pool(query.op);
  if (!pool) {
    return failure(ErrorCode::INVALID_ATTRS,
                   "there is no kernel for " + std::string{get_type_name(query.op).view()});
  }
  SHARDWISE_TRY(get_output_shape(query.op, ParallelShapes{query.inputs}, query.halos()));
  return ShardedPool::create(*pool, query.inputs[0], query.halos());
}

KernelResult<FileContents> run_on_files(ShardedPool const& pool, Runner const& runner, OpenFile const& in,
                                        OpenFile const& out) {
  SHARDWISE_ASSIGN(FileJob const job, FileJob::open(pool, in));
  SHARDWISE_TRY(check_fits_in_memory(count_job_bytes(pool, job.has_gradient())));
  std::vector<TaskTensors> tasks;
  for (std::int64_t task = 0; task < pool.task_count(); ++task) {
    SHARDWISE_ASSIGN(tasks.emplace_back(), job.load_task(task));
  }
  SHARDWISE_ASSIGN(Passes const passes, runner.bind(pool, tasks));
  SHARDWISE_TRY(passes.forward());
  if (job.has_gradient()) {
    SHARDWISE_TRY(passes.backward());
  }
  SHARDWISE_TRY(append(out, std::as_bytes(std::span{job.layout().start})));
  for (ResultTensor const& result : job.results()) {
    SHARDWISE_TRY(write_result(pool, job, result, tasks, out));
  }
  return job.contents();
}

KernelResult<PassSeconds> time_passes(ShardedPool const& pool, Runner const& runner) {
  bool const has_gradient = is_floating(pool.input().dtype);
  SHARDWISE_TRY(check_fits_in_memory(count_job_bytes(pool, has_gradient)));
  std::vector<TaskTensors> tasks;
  for (std::int64_t task = 0; task < pool.task_count(); ++task) {
    SHARDWISE_ASSIGN(tasks.emplace_back(), allocate_task(pool, task, has_gradient));
    fill_with_random(tasks.back().input.view(), 2 * task);
    fill_with_random(tasks.back().output_grad.view(), 2 * task + 1);
  }
  SHARDWISE_ASSIGN(Passes const passes, runner.bind_resident(pool, tasks));
  PassSeconds seconds;
  SHARDWISE_ASSIGN(seconds.forward, get_median_seconds(passes.forward));
  if (has_gradient) {
    SHARDWISE_ASSIGN(seconds.backward, get_median_seconds(passes.backward));
  }
  return seconds;
}

}  // namespace shardwise::kernels
