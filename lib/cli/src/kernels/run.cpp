#include <fmt/format.h>

#ifdef SHARDWISE_HAS_CUDA
#include <shardwise/kernels/cuda.h>
#endif

#include "commands.h"
#include "kernels/job_arguments.h"

namespace shardwise::cli {
namespace {

using namespace kernels;

struct Arguments : JobArguments {
  std::string device = "cpu";
  bool time = false;
};

KernelResult<Runner> get_runner(Arguments const& arguments) {
  SHARDWISE_ASSIGN(CpuOptions const options, arguments.get_cpu_options());
  if (arguments.device == "cpu") {
    return get_cpu_runner(options);
  }
  if (arguments.device != "cuda") {
    return failure(ErrorCode::INVALID_ATTRS, "--device: expected cpu or cuda, but got " + arguments.device);
  }
#ifdef SHARDWISE_HAS_CUDA
  return get_cuda_runner().map_error([](Error const& error) { return error.within("--device cuda"); });
#else
  return failure(ErrorCode::FAILED, "--device cuda: this program was built without CUDA");
#endif
}

void print_times(Query const& query, PassSeconds const& seconds, bool json) {
  if (json) {
    print(dump_json(
              {{"forward_seconds", seconds.forward}, {"backward_seconds", write_json(seconds.backward)}}) +
          '\n');
    return;
  }
  report::Rows rows{{"forward", fmt::format("{:.3f} ms", seconds.forward * 1000)}};
  if (seconds.backward) {
    rows.push_back({"backward", fmt::format("{:.3f} ms", *seconds.backward * 1000)});
  }
  print(report::format_heading(query) + report::format_table(rows));
}

KernelStatus run_query(Query const& query, Arguments const& arguments) {
  SHARDWISE_ASSIGN(Runner const runner, get_runner(arguments));
  SHARDWISE_ASSIGN(ShardedPool const pool, make_pool(query));
  if (arguments.time) {
    SHARDWISE_ASSIGN(PassSeconds const seconds, time_passes(pool, runner));
    print_times(query, seconds, arguments.json);
    return {};
  }
  SHARDWISE_ASSIGN(Descriptor const in, open_input(arguments.in, Pipes::DO_NOT_WAIT));
  SHARDWISE_ASSIGN(OutputFile out, OutputFile::create(arguments.out));
  SHARDWISE_ASSIGN(FileContents const written,
                   run_on_files(pool, runner, {in.get(), get_display_name(arguments.in)},
                                {out.descriptor(), arguments.out}));
  SHARDWISE_TRY(out.commit());
  arguments.print_success(query, pool, written);
  return {};
}

ExitStatus run(Arguments const& arguments) {
  if (arguments.in.empty() != arguments.time || arguments.out.empty() != arguments.time) {
    return complain("run takes either --in and --out, or --time");
  }
  Parsed<Query> const query = read_one_query(arguments.file);
  if (!query) {
    return complain(query.error().message);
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
