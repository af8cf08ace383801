#pragma once

#include <mpi.h>

#include <shardwise/kernels/job.h>

// A sharded pool in which rank `r` of a communicator runs task `r`. Link shardwise::kernels-mpi.

namespace shardwise::kernels {

/// A private duplicate of the caller's communicator, so that halos never meet the caller's messages.
/// Every function here is collective, and so is the destructor, which must run before `MPI_Finalize`.
class Communicator {
 public:
  static KernelResult<Communicator> duplicate(MPI_Comm communicator);

  Communicator(Communicator&& other) noexcept;
  Communicator& operator=(Communicator&& other) noexcept;
  ~Communicator();

  MPI_Comm get() const { return handle_; }
  int rank() const { return rank_; }
  int size() const { return size_; }

  /// If `status` is a failure on any rank, all get the failure of the lowest such rank.
  KernelStatus agree(KernelStatus const& status) const;

  template <typename T>
  KernelStatus agree_on(KernelResult<T> const& result) const {
    return agree(result ? KernelStatus{} : tl::unexpected{result.error()});
  }

  /// Fails on all ranks unless all have the same pool, and there is one rank for each of its tasks.
  KernelStatus check_runs(ShardedPool const& pool) const;

 private:
  Communicator() = default;

  MPI_Comm handle_ = MPI_COMM_NULL;
  int rank_ = 0;
  int size_ = 0;
};

/// Each rank passes its own pieces. If one rank fails, all return that failure.
KernelStatus pool_forward(Communicator const& communicator, ShardedPool const& pool, PoolViews const& views,
                          CpuOptions const& options = {});
KernelStatus pool_backward(Communicator const& communicator, ShardedPool const& pool, PoolViews const& views,
                           CpuOptions const& options = {});

inline KernelStatus pool_forward(Communicator const& communicator, ShardedPool const& pool,
                                 ConstTensorView const& input, TensorView const& output,
                                 CpuOptions const& options = {}) {
  return pool_forward(communicator, pool, PoolViews{.input = input, .output = output}, options);
}

inline KernelStatus pool_backward(Communicator const& communicator, ShardedPool const& pool,
                                  ConstTensorView const& input, ConstTensorView const& output_grad,
                                  TensorView const& input_grad, CpuOptions const& options = {}) {
  return pool_backward(communicator, pool,
                       PoolViews{.input = input, .output_grad = output_grad, .input_grad = input_grad},
                       options);
}

/// As in job.h. Each rank reads its own pieces from `in`. Only rank 0 needs `out`, which cannot be a pipe: it
/// writes the others' pieces too, one at a time, so the file needs no name until it is complete.
KernelResult<FileContents> run_on_files(Communicator const& communicator, ShardedPool const& pool,
                                        OpenFile const& in, OpenFile const& out,
                                        CpuOptions const& options = {});

}  // namespace shardwise::kernels
