#pragma once

#include "problem.h"

// The ways in which the CPU runs a pool. All of them leave the activation out.

namespace shardwise::kernels {

/// Take any problem.
KernelStatus run_generic_forward(PoolProblem const& problem, void const* input, void* output, int threads);
KernelStatus run_generic_backward(PoolProblem const& problem, void const* input, void const* output_grad,
                                  void* input_grad, int threads);

/// Where each window of a max or a min has its first extreme element, laid out as the output is.
KernelStatus find_indices(PoolProblem const& problem, void const* input, void* indices, int threads);

/// For a problem that `unpools`, with indices that `check_indices` accepted.
KernelStatus run_unpool_forward(PoolProblem const& problem, void const* input, void const* indices,
                                void* output, int threads);
KernelStatus run_unpool_backward(PoolProblem const& problem, void const* indices, void const* output_grad,
                                 void* input_grad, int threads);

/// These take no norm and no adaptive axis. They return nothing, and write nothing, if the problem does not
/// suit them.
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
