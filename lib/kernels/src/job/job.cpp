#include <shardwise/kernels/job.h>

#include <chrono>

#include "job/file_job.h"
#include "sharded/parts.h"
#include "unpooling.h"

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
KernelStatus write_result(FileJob const& job, ResultTensor const& result, std::vector<TaskTensors>& tasks,
                          OpenFile const& file) {
  auto const fetch = [&](std::int64_t task) { return (tasks[task].*result.piece).view(); };
  if (fetch(0).shape == result.shape) {
    return job.collect(result, fetch,
                       [&](Region const&, ConstTensorView const& all) { return append(file, all.bytes); });
  }
  SHARDWISE_ASSIGN(Tensor whole, Tensor::allocate(result.shape));
  std::int64_t const size = size_of(result.shape.dtype);
  std::byte* const target = whole.view().bytes.data();
  SHARDWISE_TRY(job.collect(result, fetch, [&](Region const& region, ConstTensorView const& piece) {
    for_each_run(region, result.shape.dims, [&](std::int64_t to, std::int64_t from, std::int64_t count) {
      std::memcpy(target + to * size, piece.bytes.data() + from * size, count * size);
    });
    return KernelStatus{};
  }));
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
    std::vector<PoolViews> const views = get_views(tasks);
    return Passes{[=, &pool] { return pool_forward(pool, views, options); },
                  [=, &pool] { return pool_backward(pool, views, options); }};
  };
  return {bind, bind};
}

KernelResult<ShardedPool> make_pool(Query const& query) {
  SHARDWISE_ASSIGN(Pooling const attrs, as_pooling(query.op));
  return ShardedPool::create(attrs, ParallelShapes{query.inputs}, query.allowances());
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
    SHARDWISE_TRY(write_result(job, result, tasks, out));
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
    if (pool.attrs().unpools()) {
      fill_with_first_taps(TaskSplitter{pool}.split(task).own.problem,
                           tasks.back().input_indices.view().bytes.data());
    }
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
