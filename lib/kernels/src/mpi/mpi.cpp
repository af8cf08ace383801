#include <shardwise/kernels/mpi.h>

#include <utility>

#include "job/file_job.h"
#include "sharded/execution.h"

namespace shardwise::kernels {
namespace {

/// MPI counts in `int`, so a longer message goes in parts, which arrive in order.
constexpr std::size_t MAX_MESSAGE_BYTES = std::size_t{1} << 30;

KernelStatus check(int code) {
  if (code == MPI_SUCCESS) {
    return {};
  }
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(code, text.data(), &length);
  return failure(ErrorCode::FAILED, "MPI failed: " + std::string(text.data(), length));
}

/// A message that fails to travel leaves its peer waiting, and only `MPI_Abort` can end that. So the
/// duplicate aborts on MPI's own errors, whatever the caller's communicator does, and their codes need no
/// checks.
class MpiTransport final : public Transport {
 public:
  explicit MpiTransport(Communicator const& communicator) : communicator_(communicator) {}

  void send(int64_t /*from*/, int64_t to, std::span<std::byte const> bytes) override {
    start(MPI_Isend, bytes, to);
  }
  void receive(int64_t from, int64_t /*to*/, std::span<std::byte> bytes) override {
    start(MPI_Irecv, bytes, from);
  }

  void wait() override {
    MPI_Waitall(static_cast<int>(requests_.size()), requests_.data(), MPI_STATUSES_IGNORE);
    requests_.clear();
  }

  KernelStatus agree(KernelStatus const& status) override { return communicator_.agree(status); }

 private:
  template <typename Start, typename Byte>
  void start(Start const& function, std::span<Byte> bytes, int64_t peer) {
    for (std::size_t done = 0; done < bytes.size(); done += MAX_MESSAGE_BYTES) {
      function(bytes.data() + done, static_cast<int>(std::min(bytes.size() - done, MAX_MESSAGE_BYTES)),
               MPI_BYTE, static_cast<int>(peer), 0, communicator_.get(), &requests_.emplace_back());
    }
  }

  Communicator const& communicator_;
  std::vector<MPI_Request> requests_;
};

/// Over the ranks that share this machine's memory.
double add_up_on_machine(double value, Communicator const& world) {
  MPI_Comm machine = MPI_COMM_NULL;
  MPI_Comm_split_type(world.get(), MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine);
  MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_DOUBLE, MPI_SUM, machine);
  MPI_Comm_free(&machine);
  return value;
}

KernelStatus run_on_rank(Communicator const& world, ShardedPool const& pool, Pass pass,
                         PoolViews const& views, CpuOptions const& options) {
  SHARDWISE_TRY(world.check_runs(pool));
  MpiTransport transport{world};
  return run_tasks(pool, pass, world.rank(), {&views, 1}, transport, CpuBackend{options});
}

/// Rank 0 writes its own piece of a result, then takes each other rank's into the same memory. However a
/// tensor is cut, no piece is larger than the first.
KernelStatus write_on_first_rank(Communicator const& world, ShardedPool const& pool, FileJob const& job,
                                 std::size_t index, TaskTensors& tensors, OpenFile const& out) {
  ResultTensor const& result = job.results()[index];
  TensorView const own = (tensors.*result.piece).view();
  MpiTransport transport{world};
  if (world.rank() != 0) {
    if (job.contributes(result, world.rank())) {
      transport.send(world.rank(), 0, own.bytes);
      transport.wait();
    }
    return {};
  }
  auto const fetch = [&](int64_t rank) {
    TensorShape const shape{get_dims((pool.tasks()[rank].*result.place)[0].box), own.shape.dtype};
    TensorView const piece{shape, own.bytes.first(get_num_elements(shape) * size_of(shape.dtype))};
    if (rank != 0) {
      transport.receive(rank, 0, piece.bytes);
      transport.wait();
    }
    return piece;
  };
  return job.collect(result, fetch, [&](Region const& region, ConstTensorView const& piece) {
    return write_piece(out, job.layout().offsets[index], result.shape.dims, region, piece);
  });
}

}  // namespace

KernelResult<Communicator> Communicator::duplicate(MPI_Comm communicator) {
  int is_started = 0;
  int is_finished = 0;
  MPI_Initialized(&is_started);
  MPI_Finalized(&is_finished);
  if (is_started == 0 || is_finished != 0 || communicator == MPI_COMM_NULL) {
    return failure(ErrorCode::FAILED,
                   "a sharded pool needs a communicator, between MPI_Init and MPI_Finalize");
  }
  Communicator result;
  SHARDWISE_TRY(check(MPI_Comm_dup(communicator, &result.handle_)));
  MPI_Comm_set_errhandler(result.handle_, MPI_ERRORS_ARE_FATAL);
  MPI_Comm_rank(result.handle_, &result.rank_);
  MPI_Comm_size(result.handle_, &result.size_);
  return result;
}

Communicator::Communicator(Communicator&& other) noexcept {
  *this = std::move(other);
}

Communicator& Communicator::operator=(Communicator&& other) noexcept {
  std::swap(handle_, other.handle_);
  std::swap(rank_, other.rank_);
  std::swap(size_, other.size_);
  return *this;
}

Communicator::~Communicator() {
  int is_finished = 0;
  MPI_Finalized(&is_finished);
  if (handle_ != MPI_COMM_NULL && is_finished == 0) {
    MPI_Comm_free(&handle_);
  }
}

KernelStatus Communicator::agree(KernelStatus const& status) const {
  int failed_rank = status ? size_ : rank_;
  MPI_Allreduce(MPI_IN_PLACE, &failed_rank, 1, MPI_INT, MPI_MIN, handle_);
  if (failed_rank == size_) {
    return {};
  }
  std::string message = status ? "" : status.error().message;
  std::array heading{status ? 0 : static_cast<int>(status.error().code), static_cast<int>(message.size())};
  MPI_Bcast(heading.data(), 2, MPI_INT, failed_rank, handle_);
  auto const [code, length] = heading;
  message.resize(length);
  MPI_Bcast(message.data(), length, MPI_CHAR, failed_rank, handle_);
  return failure(static_cast<ErrorCode>(code), "rank " + std::to_string(failed_rank) + ": " + message);
}

KernelStatus Communicator::check_runs(ShardedPool const& pool) const {
  std::uint64_t const hash = std::hash<ShardedPool>{}(pool);
  std::array<std::uint64_t, 2> bounds{hash, ~hash};
  MPI_Allreduce(MPI_IN_PLACE, bounds.data(), 2, MPI_UINT64_T, MPI_MAX, handle_);
  if (bounds[0] != ~bounds[1]) {
    return failure(ErrorCode::INVALID_ATTRS, "the ranks were given different pools or shapes");
  }
  if (pool.task_count() != size_) {
    return failure(ErrorCode::DEGREE_MISMATCH,
                   to_string(pool.input()) + " has " + std::to_string(pool.task_count()) +
                       " pieces and needs a rank for each, but there are " + std::to_string(size_));
  }
  return {};
}

KernelStatus pool_forward(Communicator const& communicator, ShardedPool const& pool, PoolViews const& views,
                          CpuOptions const& options) {
  return run_on_rank(communicator, pool, Pass::FORWARD, views, options);
}

KernelStatus pool_backward(Communicator const& communicator, ShardedPool const& pool, PoolViews const& views,
                           CpuOptions const& options) {
  return run_on_rank(communicator, pool, Pass::BACKWARD, views, options);
}

// Every step that can fail on only some ranks ends in their agreeing, so all return together.
KernelResult<FileContents> run_on_files(Communicator const& communicator, ShardedPool const& pool,
                                        OpenFile const& in, OpenFile const& out, CpuOptions const& options) {
  int const rank = communicator.rank();
  SHARDWISE_TRY(communicator.check_runs(pool));
  KernelResult<FileJob> const job = FileJob::open(pool, in);
  SHARDWISE_TRY(communicator.agree_on(job));
  bool first_has_gradient = job->has_gradient();
  MPI_Bcast(&first_has_gradient, 1, MPI_CXX_BOOL, 0, communicator.get());
  SHARDWISE_TRY(communicator.agree(
      job->has_gradient() == first_has_gradient
          ? KernelStatus{}
          : failure(ErrorCode::UNREADABLE, in.name + " is not the file that rank 0 sees")));
  SHARDWISE_TRY(communicator.agree(check_fits_in_memory(
      add_up_on_machine(count_task_bytes(pool, rank, job->has_gradient()), communicator))));
  SHARDWISE_TRY(communicator.agree(rank == 0 ? append(out, std::as_bytes(std::span{job->layout().start}))
                                             : KernelStatus{}));

  KernelResult<TaskTensors> tensors = job->load_task(rank);
  SHARDWISE_TRY(communicator.agree_on(tensors));
  SHARDWISE_TRY(pool_forward(communicator, pool, tensors->views(), options));
  if (job->has_gradient()) {
    SHARDWISE_TRY(pool_backward(communicator, pool, tensors->views(), options));
  }
  for (std::size_t index = 0; index < job->results().size(); ++index) {
    SHARDWISE_TRY(communicator.agree(write_on_first_rank(communicator, pool, *job, index, *tensors, out)));
  }
  return job->contents();
}

}  // namespace shardwise::kernels
