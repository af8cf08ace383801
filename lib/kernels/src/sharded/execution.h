#pragma once

#include "arguments.h"
#include "backend.h"
#include "sharded/blocks.h"
#include "sharded/transport.h"

// The messages of a sharded pool and the work around them, written once for every transport.

namespace shardwise::kernels {

/// `views` are those of the tasks that this process runs, which are numbered from `first_task` on.
KernelStatus run_tasks(ShardedPool const& pool, Pass pass, int64_t first_task,
                       std::span<PoolViews const> views, Transport& transport, Backend const& backend);

/// Every task, over the transport that copies within this process.
KernelStatus run_in_process(ShardedPool const& pool, Pass pass, std::span<PoolViews const> views,
                            Backend const& backend);

/// The same, from one piece of each tensor for each task.
KernelStatus run_forward_in_process(ShardedPool const& pool, std::span<ConstTensorView const> inputs,
                                    std::span<TensorView const> outputs, Backend const& backend);
KernelStatus run_backward_in_process(ShardedPool const& pool, std::span<ConstTensorView const> inputs,
                                     std::span<ConstTensorView const> output_grads,
                                     std::span<TensorView const> input_grads, Backend const& backend);

}  // namespace shardwise::kernels
