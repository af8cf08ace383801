#pragma once

#include "kernels/job.h"

namespace shardwise::cli {

/// Runs all the tasks of a pool in this process, on the CPU or a GPU.
class Runner {
 public:
  /// `device` is `cpu` or `cuda`.
  static kernels::KernelResult<Runner> create(std::string const& device, kernels::CpuOptions const& options);

  using Pass = std::function<kernels::KernelStatus()>;
  struct Passes {
    Pass forward;
    Pass backward;
  };

  /// The passes refer to `pool` and `tasks`.
  Passes bind(kernels::ShardedPool const& pool, std::vector<TaskTensors>& tasks) const;

  /// For timing: a GPU's passes work on copies that stay in its memory.
  kernels::KernelResult<Passes> bind_resident(kernels::ShardedPool const& pool,
                                              std::vector<TaskTensors>& tasks) const;

 private:
  bool uses_cuda_ = false;
  kernels::CpuOptions options_;
};

}  // namespace shardwise::cli
