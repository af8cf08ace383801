#pragma once

#include <functional>

#include "networks.h"

namespace shardwise::bench {

struct DevicePointers {
  void* input;
  void* output;
  void* output_grad;
  void* input_grad;
};

/// Each queues its work on the default stream, and says whether cuDNN took it.
struct CudnnPasses {
  std::function<bool()> forward;
  std::function<bool()> backward;
};

/// For f32 or bf16. Nothing if the build had no cuDNN header, or this machine has no cuDNN library.
std::vector<CudnnPasses> prepare_cudnn(SquarePool const& pool, Layout layout, DataType dtype,
                                       std::int64_t output_size, DevicePointers const& tensors);

}  // namespace shardwise::bench
