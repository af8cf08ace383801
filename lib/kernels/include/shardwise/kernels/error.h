#pragma once

#include <shardwise/op-attrs/error.h>

namespace shardwise::kernels {

using shardwise::operator<<;
using shardwise::to_string;

/// Why a kernel did not run. A refusal by shape inference keeps its code. A view that does not match is
/// `invalid_shape`, and a failure of memory, a file, the GPU or MPI is `failed`.
using KernelError = Error;

template <typename T>
using KernelResult = tl::expected<T, Error>;
using KernelStatus = KernelResult<void>;

}  // namespace shardwise::kernels
