#include <fmt/format.h>

#include <chrono>

#include "commands.h"
#include "kernels/runner.h"

namespace shardwise::cli {
namespace {

using namespace kernels;

/// `--time` repeats a pass until it has both this many runs and this much time, or else the most runs.
constexpr std::size_t MIN_TIMED_RUNS = 3;
constexpr double MIN_TIMED_SECONDS = 0.3;
constexpr std::size_t MAX_TIMED_RUNS = 1001;

struct Arguments : JobArguments {
  std::string device = "cpu";
  bool time = false;
};

double count_bytes(ShardedPool const& pool, bool has_gradient) {
  double bytes = 0;
  for (std::int64_t task = 0; task < pool.task_count(); ++task) {
    bytes += count_task_bytes(pool, task, has_gradient);
  }
  // Both ends of a transfer have a buffer, and the receiver gathers a border and its gradient from it.
  return bytes + 4 * static_cast<double>(pool.halo_plan().total_bytes);
}

Parsed<void> write_bytes(OutputFile& file, std::span<std::byte const> bytes) {
  return file.write({reinterpret_cast<char const*>(bytes.data()), bytes.size()});
}

/// In order, so that the file may be a pipe.
KernelStatus write_result(ShardedPool const& pool, FileJob const& job, ResultTensor const& result,
                          std::vector<TaskTensors> const& tasks, OutputFile& file) {
  if (ConstTensorView const first = (tasks[0].*result.piece).view(); first.shape == result.shape) {
    SHARDWISE_TRY(write_bytes(file, first.bytes));
    return {};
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
  SHARDWISE_TRY(write_bytes(file, whole.view().bytes));
  return {};
}

KernelStatus run_on_files(Query const& query, ShardedPool const& pool, Runner const& runner,
                          Arguments const& arguments) {
  SHARDWISE_TRY(check_overwrites_no_input("--out", arguments.out, {arguments.file, arguments.in}));
  SHARDWISE_ASSIGN(FileJob const job, FileJob::open(pool, arguments.in));
  SHARDWISE_TRY(check_fits_in_memory(count_bytes(pool, job.has_gradient())));
  SHARDWISE_ASSIGN(OutputFile file, OutputFile::create(arguments.out));
  std::vector<TaskTensors> tasks;
  for (std::int64_t task = 0; task < pool.task_count(); ++task) {
    SHARDWISE_ASSIGN(tasks.emplace_back(), job.load_task(task));
  }
  Runner::Passes const passes = runner.bind(pool, tasks);
  SHARDWISE_TRY(passes.forward());
  if (job.has_gradient()) {
    SHARDWISE_TRY(passes.backward());
  }
  SHARDWISE_TRY(file.write(job.layout().start));
  for (ResultTensor const& result : job.results()) {
    SHARDWISE_TRY(write_result(pool, job, result, tasks, file));
  }
  SHARDWISE_TRY(file.commit());
  job.print_success(query, arguments);
  return {};
}

KernelResult<double> get_median_seconds(Runner::Pass const& pass) {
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

KernelStatus time_passes(Query const& query, ShardedPool const& pool, Runner const& runner, bool json) {
  bool const has_gradient = is_floating(pool.input().dtype);
  SHARDWISE_TRY(check_fits_in_memory(count_bytes(pool, has_gradient)));
  std::vector<TaskTensors> tasks;
  for (std::int64_t task = 0; task < pool.task_count(); ++task) {
    SHARDWISE_ASSIGN(tasks.emplace_back(), allocate_task(pool, task, has_gradient));
    fill_with_random(tasks.back().input.view(), 2 * task);
    fill_with_random(tasks.back().output_grad.view(), 2 * task + 1);
  }
  SHARDWISE_ASSIGN(Runner::Passes const passes, runner.bind_resident(pool, tasks));
  Json answer{{"backward_seconds", nullptr}};
  std::vector<std::vector<std::string>> rows;
  auto const time = [&](std::string const& name, Runner::Pass const& pass) -> KernelStatus {
    SHARDWISE_ASSIGN(double const seconds, get_median_seconds(pass));
    answer[name + "_seconds"] = seconds;
    rows.push_back({name, fmt::format("{:.3f} ms", seconds * 1000)});
    return {};
  };
  SHARDWISE_TRY(time("forward", passes.forward));
  if (has_gradient) {
    SHARDWISE_TRY(time("backward", passes.backward));
  }
  if (json) {
    print_json(answer);
  } else {
    print(format_heading(query) + format_table(rows));
  }
  return {};
}

KernelStatus run_query(Query const& query, Arguments const& arguments) {
  SHARDWISE_ASSIGN(CpuOptions const options, arguments.get_cpu_options());
  SHARDWISE_ASSIGN(Runner const runner, Runner::create(arguments.device, options));
  SHARDWISE_ASSIGN(ShardedPool const pool, make_pool(query));
  return arguments.time ? time_passes(query, pool, runner, arguments.json)
                        : run_on_files(query, pool, runner, arguments);
}

ExitStatus run(Arguments const& arguments) {
  if (arguments.in.empty() != arguments.time || arguments.out.empty() != arguments.time) {
    return complain("run takes either --in and --out, or --time");
  }
  Parsed<Query> const query = read_one_query(arguments.file, QueryKind::POOL);
  if (!query) {
    return complain(query.error());
  }
  KernelStatus const status = run_query(*query, arguments);
  return status ? ExitStatus::ACCEPTED : report_failure(*query, status.error(), arguments.json);
}

}  // namespace

Command make_run_command() {
  auto const arguments = std::make_shared<Arguments>();
  Command command{
      .name = "run",
      .summary = "Pool a tensor in the pieces that the query names, or time doing so",
      .example = "shardwise run examples/small_pool.json --time",
      .options = arguments->options(false, "all cores"),
      .run = [arguments] { return run(*arguments); },
  };
  command.options.push_back({"--device", "cpu (the default) or cuda", &arguments->device, "NAME"});
  command.options.push_back(
      {"--time", "Time both passes on random data, in place of --in and --out", &arguments->time});
  return command;
}

}  // namespace shardwise::cli
