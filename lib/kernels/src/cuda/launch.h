#pragma once

#include <cuda_runtime_api.h>

#include <shardwise/kernels/cuda.h>

#include "problem.h"

// Problems whose tensors are in device memory.

namespace shardwise::kernels {

KernelStatus check_cuda(cudaError_t code);

/// There is no kernel that writes or reads them.
KernelStatus check_has_no_indices(Pooling const& attrs);

KernelStatus queue_forward(PoolProblem const& problem, void const* input, void* output, CudaStream stream);
KernelStatus queue_backward(PoolProblem const& problem, void const* input, void const* output_grad,
                            void* input_grad, CudaStream stream);

}  // namespace shardwise::kernels
