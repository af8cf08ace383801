#pragma once

#include "problem.h"

namespace shardwise::kernels {

/// Runs a problem whose tensors are in host memory.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual KernelStatus forward(PoolProblem const& problem, void const* input, void* output) const = 0;
  virtual KernelStatus backward(PoolProblem const& problem, void const* input, void const* output_grad,
                                void* input_grad) const = 0;
};

class CpuBackend final : public Backend {
 public:
  explicit CpuBackend(CpuOptions const& options) : options_(options) {}

  KernelStatus forward(PoolProblem const& problem, void const* input, void* output) const override;
  KernelStatus backward(PoolProblem const& problem, void const* input, void const* output_grad,
                        void* input_grad) const override;

 private:
  CpuOptions options_;
};

}  // namespace shardwise::kernels
