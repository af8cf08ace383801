#pragma once

#include <span>

#include <shardwise/kernels/error.h>

namespace shardwise::kernels {

/// Carries bytes between tasks. Two tasks have at most one message each way between two calls of `wait`.
class Transport {
 public:
  virtual ~Transport() = default;

  /// These two only start the work. The bytes belong to the transport until `wait` returns.
  virtual void send(std::int64_t from, std::int64_t to, std::span<std::byte const> bytes) = 0;
  virtual void receive(std::int64_t from, std::int64_t to, std::span<std::byte> bytes) = 0;
  virtual void wait() = 0;

  /// Every process calls this with its own status, and all get a failure if any has one.
  virtual KernelStatus agree(KernelStatus const& status) = 0;
};

}  // namespace shardwise::kernels
