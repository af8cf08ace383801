// shardwise-mpi: `shardwise run` with one task a rank. Rank 0 reads the arguments and the query, and speaks
// for all. It also writes the output.

#include <shardwise/kernels/mpi.h>

#include "kernels/job_arguments.h"

namespace shardwise::cli {
namespace {

using namespace kernels;

/// Rank 0's text.
std::string share(std::string text, Communicator const& world) {
  auto length = static_cast<int>(text.size());
  MPI_Bcast(&length, 1, MPI_INT, 0, world.get());
  text.resize(length);
  MPI_Bcast(text.data(), length, MPI_CHAR, 0, world.get());
  return text;
}

KernelStatus run_task(Query const& query, JobArguments const& arguments, Communicator const& world) {
  SHARDWISE_ASSIGN(CpuOptions const options, arguments.get_cpu_options());
  SHARDWISE_ASSIGN(ShardedPool const pool, make_pool(query));
  Parsed<Descriptor> const in = open_input(arguments.in, Pipes::DO_NOT_WAIT);
  SHARDWISE_TRY(world.agree_on(in));
  std::optional<Parsed<OutputFile>> out;
  if (world.rank() == 0) {
    out.emplace(OutputFile::create(arguments.out));
  }
  SHARDWISE_TRY(out ? world.agree_on(*out) : world.agree({}));
  SHARDWISE_ASSIGN(FileContents const written,
                   run_on_files(world, pool, {in->get(), get_display_name(arguments.in)},
                                {out ? (*out)->descriptor() : -1, arguments.out}, options));
  if (out) {
    SHARDWISE_TRY((*out)->commit());
    arguments.print_success(query, pool, written);
  }
  return {};
}

/// A rank that throws cannot tell the others, which may be waiting for it.
KernelStatus run_task_or_abort(Query const& query, JobArguments const& arguments, Communicator const& world) {
  try {
    return run_task(query, arguments, world);
  } catch (std::bad_alloc const&) {
    MPI_Abort(world.get(),
              static_cast<int>(complain("out of memory on rank " + std::to_string(world.rank()))));
    throw;
  }
}

ExitStatus lead(Communicator const& world, int argc, char** argv) {
  JobArguments arguments;
  arguments.threads = 1;
  bool has_started = false;
  auto const run = [&] {
    Parsed<Query> const query = read_one_query(arguments.file);
    if (!query) {
      return complain(query.error().message);
    }
    has_started = true;
    for (std::string const& text :
         {dump_json(write_json(*query)), arguments.in, std::to_string(arguments.threads)}) {
      share(text, world);
    }
    KernelStatus const status = run_task_or_abort(*query, arguments, world);
    return status ? ExitStatus::ACCEPTED : report_failure(*query, status.error(), arguments.json);
  };
  ExitStatus const status = run_program(
      {.name = "shardwise-mpi",
       .summary = "Pools a tensor with one MPI rank for each piece that the query names.",
       .example =
           "mpirun -n 4 shardwise-mpi examples/small_pool.json --in in.safetensors --out out.safetensors",
       .options = arguments.options(true, "1 for each rank"),
       .run = run},
      {}, argc, argv);
  if (!has_started) {
    share("", world);
  }
  return status;
}

void follow(Communicator const& world) {
  std::string const query = share("", world);
  if (query.empty()) {
    return;
  }
  JobArguments arguments;
  arguments.in = share("", world);
  arguments.threads = std::stoll(share("", world));
  run_task_or_abort(
      parse_json(query).and_then([](Json const& json) { return read_json<Query>(json); }).value(), arguments,
      world);
}

}  // namespace
}  // namespace shardwise::cli

int main(int argc, char** argv) {
  using namespace shardwise::cli;
  int thread_support = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &thread_support);
  ExitStatus status = ExitStatus::ACCEPTED;
  if (auto const world = shardwise::kernels::Communicator::duplicate(MPI_COMM_WORLD); !world) {
    status = complain(world.error().message);
  } else if (world->rank() == 0) {
    status = lead(*world, argc, argv);
  } else {
    follow(*world);
  }
  MPI_Finalize();
  return static_cast<int>(status);
}
