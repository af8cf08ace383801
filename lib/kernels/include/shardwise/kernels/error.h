#pragma once

#include <optional>
#include <string>

#include <shardwise/op-attrs/error.h>

namespace shardwise::kernels {

/// Why a kernel did not run: shape inference refused the pool, or a view, memory, the GPU or MPI failed.
struct KernelError {
  std::string message;
  std::optional<ShapeError> refusal{};

  // Implicit, so that `SHARDWISE_TRY` passes these on.
  KernelError(std::string text) : message(std::move(text)) {}
  KernelError(ShapeError const& error) : message(error.message()), refusal(error) {}
  KernelError(Error const& error) : message(error.message), refusal(error.refusal) {}
};

template <typename T>
using KernelResult = tl::expected<T, KernelError>;
using KernelStatus = KernelResult<void>;

inline tl::unexpected<KernelError> kernel_failure(std::string message) {
  return tl::unexpected{KernelError{std::move(message)}};
}

}  // namespace shardwise::kernels
