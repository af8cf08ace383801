#pragma once

#include <functional>

#include "problem.h"

namespace shardwise::kernels {

/// The threads worth starting for a problem, out of those that the options allow.
KernelResult<int> count_threads(CpuOptions const& options, PoolProblem const& problem);

/// Gives each thread one run of the items below `count`. Fails only if `work` runs out of memory.
KernelStatus run_in_parallel(int threads, int64_t count, std::function<void(Range)> const& work);

}  // namespace shardwise::kernels
