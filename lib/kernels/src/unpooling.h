#pragma once

#include "problem.h"

// For problems that `unpool`, whose `indices` are laid out as their windows are.

namespace shardwise::kernels {

/// That each lies in the whole plane, and within the extent of its own window.
KernelStatus check_indices(PoolProblem const& problem, void const* indices);

/// Indices for timing.
void fill_with_first_taps(PoolProblem const& problem, void* indices);

}  // namespace shardwise::kernels
