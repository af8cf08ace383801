#pragma once

#include <functional>

#include "problem.h"

namespace shardwise::kernels {

/// `options` with the number of threads that are worth starting for a problem.
KernelResult<CpuOptions> choose_threads(CpuOptions options, PoolProblem const& problem);

/// Gives each thread one run of the items below `count`. Fails only if `work` runs out of memory.
KernelStatus run_in_parallel(int threads, int64_t count, std::function<void(Range)> const& work);

}  // namespace shardwise::kernels
