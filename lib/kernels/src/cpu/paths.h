#pragma once

#include "problem.h"

// The ways in which the CPU runs a pool. All of them leave the activation out.

namespace shardwise::kernels {

/// Take any problem.
KernelStatus run_generic_forward(PoolProblem const& problem, void const* input, void* output, int threads);
KernelStatus run_generic_backward(PoolProblem const& problem, void const* input, void const* output_grad,
                                  void* input_grad, int threads);

/// These return nothing, and write nothing, if the problem does not suit them.
std::optional<KernelStatus> try_tuned_forward(PoolProblem const& given, void const* input, void* output,
                                              CpuOptions const& options);
std::optional<KernelStatus> try_small_window_backward(PoolProblem const& problem, void const* input,
                                                      void const* output_grad, void* input_grad,
                                                      CpuOptions const& options);
std::optional<KernelStatus> try_tuned_extreme_backward(PoolProblem const& given, void const* input,
                                                       void const* output_grad, void* input_grad,
                                                       CpuOptions const& options);
std::optional<KernelStatus> try_tuned_sum_backward(PoolProblem const& given, void const* output_grad,
                                                   void* input_grad, CpuOptions const& options);

}  // namespace shardwise::kernels
