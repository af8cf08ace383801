#pragma once

#ifdef __CUDACC__
#include <cuda_pipeline_primitives.h>
#endif

#include <algorithm>

#include "elements.h"

namespace shardwise::kernels {

/// The threads that share some scratch memory: a block on a GPU, and one thread on the CPU.
struct TileTeam {
  static constexpr int ALIGNMENT = 16;

  int member = 0;
  int size = 1;

  /// The two ends are equally misaligned. What goes into scratch memory is there after `meet`.
  template <bool INTO_SCRATCH>
  SHARDWISE_HOST_DEVICE void copy(void* to, void const* from, int bytes) const {
#ifdef __CUDA_ARCH__
    auto* const target = static_cast<char*>(to);
    auto const* const source = static_cast<char const*>(from);
    int const head = std::min(bytes, static_cast<int>(-reinterpret_cast<std::uintptr_t>(from) % ALIGNMENT));
    int const tail = head + (bytes - head) / ALIGNMENT * ALIGNMENT;
    SHARDWISE_KEEP_ROLLED
    for (int at = head + member * ALIGNMENT; at < tail; at += size * ALIGNMENT) {
      if constexpr (INTO_SCRATCH) {
        __pipeline_memcpy_async(target + at, source + at, ALIGNMENT);
      } else {
        *reinterpret_cast<uint4*>(target + at) = *reinterpret_cast<uint4 const*>(source + at);
      }
    }
    // A block has a thread for each byte before and after the aligned part.
    if (int const at = member < head ? member : tail + member - head; at < bytes) {
      target[at] = source[at];
    }
#else
    std::memcpy(to, from, bytes);
#endif
  }

  SHARDWISE_HOST_DEVICE void meet() const {
#ifdef __CUDA_ARCH__
    __pipeline_commit();
    __pipeline_wait_prior(0);
    __syncthreads();
#endif
  }
};

}  // namespace shardwise::kernels
