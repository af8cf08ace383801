#pragma once

#ifdef __CUDACC__
#include <cuda_pipeline_primitives.h>
#endif

#include <algorithm>
#include <memory>

#include "elements.h"

namespace shardwise::kernels {

/// The threads that share some scratch memory: a block on a GPU, and one thread on the CPU.
class TileTeam {
 public:
  static constexpr int ALIGNMENT = 16;

  int member = 0;
  int size = 1;

  /// The two ends are equally misaligned. What goes into scratch memory is there after `meet`.
  template <bool INTO_SCRATCH>
  SHARDWISE_HOST_DEVICE void copy(void* to, void const* from, int bytes) const {
#ifdef __CUDA_ARCH__
    copy_share<INTO_SCRATCH>(static_cast<char*>(to), static_cast<char const*>(from), bytes);
#else
    for (int player = 0; player < LEAST_COPIERS; ++player) {
      TileTeam{player, LEAST_COPIERS}.copy_share<INTO_SCRATCH>(static_cast<char*>(to),
                                                               static_cast<char const*>(from), bytes);
    }
#endif
  }

  SHARDWISE_HOST_DEVICE void meet() const {
#ifdef __CUDA_ARCH__
    __pipeline_commit();
    __pipeline_wait_prior(0);
    __syncthreads();
#endif
  }

 private:
  /// One for each byte before and after the aligned part. The CPU's thread plays each in turn.
  static constexpr int LEAST_COPIERS = 2 * ALIGNMENT;

  template <bool INTO_SCRATCH>
  SHARDWISE_HOST_DEVICE void copy_share(char* to, char const* from, int bytes) const {
    int const head = std::min(bytes, static_cast<int>(-reinterpret_cast<std::uintptr_t>(from) % ALIGNMENT));
    int const tail = head + (bytes - head) / ALIGNMENT * ALIGNMENT;
    SHARDWISE_KEEP_ROLLED
    for (int at = head + member * ALIGNMENT; at < tail; at += size * ALIGNMENT) {
#ifdef __CUDA_ARCH__
      if constexpr (INTO_SCRATCH) {
        __pipeline_memcpy_async(to + at, from + at, ALIGNMENT);
      } else {
        *reinterpret_cast<uint4*>(to + at) = *reinterpret_cast<uint4 const*>(from + at);
      }
#else
      // UBSan checks the alignment that a GPU needs.
      std::memcpy(std::assume_aligned<ALIGNMENT>(to + at), std::assume_aligned<ALIGNMENT>(from + at),
                  ALIGNMENT);
#endif
    }
    if (int const at = member < head ? member : tail + member - head; at < bytes) {
      to[at] = from[at];
    }
  }
};

}  // namespace shardwise::kernels
