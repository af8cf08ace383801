#pragma once

#include "backend.h"
#include "sharded/blocks.h"

// The halo exchange and the work around it, written once for every transport.

namespace shardwise::kernels {

/// Carries bytes between tasks. Two tasks have at most one message each way between two calls of `wait`.
class Transport {
 public:
  virtual ~Transport() = default;

  /// These two only start the work. The bytes belong to the transport until `wait` returns.
  virtual void send(int64_t from, int64_t to, std::span<std::byte const> bytes) = 0;
  virtual void receive(int64_t from, int64_t to, std::span<std::byte> bytes) = 0;
  virtual void wait() = 0;

  /// Every process calls this with its own status, and all get a failure if any has one.
  virtual KernelStatus agree(KernelStatus const& status) = 0;
};

/// The pieces of the tasks that this process runs, which are numbered from `first_task` on.
struct LocalPieces {
  int64_t first_task = 0;
  std::span<ConstTensorView const> inputs{};
  std::span<TensorView const> outputs{};  ///< Going forward; the other two going backward.
  std::span<ConstTensorView const> output_grads{};
  std::span<TensorView const> input_grads{};
};

KernelStatus run_forward(ShardedPool const& pool, LocalPieces const& pieces, Transport& transport,
                         Backend const& backend);
KernelStatus run_backward(ShardedPool const& pool, LocalPieces const& pieces, Transport& transport,
                          Backend const& backend);

/// Every task, over the transport that copies within this process.
KernelStatus run_forward_in_process(ShardedPool const& pool, std::span<ConstTensorView const> inputs,
                                    std::span<TensorView const> outputs, Backend const& backend);
KernelStatus run_backward_in_process(ShardedPool const& pool, std::span<ConstTensorView const> inputs,
                                     std::span<ConstTensorView const> output_grads,
                                     std::span<TensorView const> input_grads, Backend const& backend);

}  // namespace shardwise::kernels
