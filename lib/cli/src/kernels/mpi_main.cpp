// shardwise-mpi: `shardwise run` with one task a rank. Rank 0 reads the arguments and the query, and speaks
// for all. Every rank reads and writes its own pieces of the files.

#include <csignal>

#include <shardwise/kernels/mpi.h>

#include "kernels/job.h"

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

template <typename T, typename Error>
KernelStatus agree_on(tl::expected<T, Error> const& result, Communicator const& world) {
  return world.agree(result ? KernelStatus{} : tl::unexpected{KernelError{result.error()}});
}

/// Over the ranks that share this machine's memory.
double add_up_on_machine(double value, Communicator const& world) {
  MPI_Comm machine = MPI_COMM_NULL;
  MPI_Comm_split_type(world.get(), MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine);
  MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_DOUBLE, MPI_SUM, machine);
  MPI_Comm_free(&machine);
  return value;
}

Parsed<OutputFile> start_output(JobArguments const& arguments, FileLayout const& layout) {
  SHARDWISE_TRY(check_overwrites_no_input("--out", arguments.out, {arguments.file, arguments.in}));
  SHARDWISE_ASSIGN(OutputFile file, OutputFile::create(arguments.out));
  SHARDWISE_TRY(file.write(layout.start));
  return file;
}

Parsed<void> write_pieces(FileJob const& job, TaskPieces const& task, TaskTensors const& tensors,
                          std::string const& path, std::string const& name) {
  for (std::size_t index = 0; index < job.results().size(); ++index) {
    ResultTensor const& result = job.results()[index];
    SHARDWISE_TRY(write_piece(path, name, job.layout().offsets[index], result.shape.dims,
                              (task.*result.place)[0].box, (tensors.*result.piece).view()));
  }
  return {};
}

/// Every step that can fail on only some ranks ends in their agreeing, so all return together.
KernelStatus run_task(Query const& query, JobArguments const& arguments, Communicator const& world) {
  int const rank = world.rank();
  SHARDWISE_ASSIGN(CpuOptions const options, arguments.get_cpu_options());
  SHARDWISE_ASSIGN(ShardedPool const pool, make_pool(query));
  SHARDWISE_TRY(world.check_runs(pool));
  KernelResult<FileJob> const job = FileJob::open(pool, arguments.in);
  SHARDWISE_TRY(agree_on(job, world));
  bool const first_has_gradient = !share(job->has_gradient() ? "yes" : "", world).empty();
  SHARDWISE_TRY(world.agree(job->has_gradient() == first_has_gradient
                                ? KernelStatus{}
                                : kernel_failure(arguments.in + " is not the file that rank 0 sees")));
  SHARDWISE_TRY(world.agree(
      check_fits_in_memory(add_up_on_machine(count_task_bytes(pool, rank, job->has_gradient()), world))));

  std::optional<Parsed<OutputFile>> file;
  if (rank == 0) {
    file.emplace(start_output(arguments, job->layout()));
  }
  SHARDWISE_TRY(file ? agree_on(*file, world) : world.agree({}));
  std::string const path = share(file ? (*file)->temporary_path() : "", world);

  KernelResult<TaskTensors> tensors = job->load_task(rank);
  SHARDWISE_TRY(agree_on(tensors, world));
  SHARDWISE_TRY(pool_forward(world, pool, tensors->input.view(), tensors->output.view(), options));
  if (job->has_gradient()) {
    SHARDWISE_TRY(pool_backward(world, pool, tensors->input.view(), tensors->output_grad.view(),
                                tensors->input_grad.view(), options));
  }
  SHARDWISE_TRY(agree_on(job->holds_result(rank)
                             ? write_pieces(*job, pool.tasks()[rank], *tensors, path, arguments.out)
                             : Parsed<void>{},
                         world));
  if (file) {
    SHARDWISE_TRY((*file)->commit());
    job->print_success(query, arguments);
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
    Parsed<Query> const query = read_one_query(arguments.file, QueryKind::POOL);
    if (!query) {
      return complain(query.error());
    }
    has_started = true;
    for (std::string const& text :
         {dump_json(write_json(*query)), arguments.in, arguments.out, std::to_string(arguments.threads)}) {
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
  // As on rank 0, a full quota must fail the write instead of ending the process.
  std::signal(SIGXFSZ, SIG_IGN);
  std::string const query = share("", world);
  if (query.empty()) {
    return;
  }
  JobArguments arguments;
  arguments.in = share("", world);
  arguments.out = share("", world);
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
