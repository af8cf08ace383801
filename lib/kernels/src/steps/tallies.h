#pragma once

#include "reductions.h"

// What a run of a window's taps comes to. A tally starts as that of no taps, and `join` appends a later run.

namespace shardwise::kernels {

inline constexpr float LOWEST = -std::numeric_limits<float>::infinity();

struct Total {
  float value = 0;
};

struct Greatest {
  float value = LOWEST;
};

struct Winning {
  float value = LOWEST;
  int tap = 0;
};

SHARDWISE_HOST_DEVICE inline Total join(Total first, Total later) {
  return {first.value + later.value};
}

SHARDWISE_HOST_DEVICE inline Greatest join(Greatest first, Greatest later) {
#if __CUDA_ARCH__ >= 800
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(first.value) : "f"(later.value));
  return first;
#else
  return {ExtremeOf<float>{PoolOp::MAX}.combine(first.value, later.value)};
#endif
}

SHARDWISE_HOST_DEVICE inline Winning join(Winning first, Winning later) {
  // With `&`, a GPU needs no branch.
  bool const is_beaten = (!(later.value <= first.value) & !std::isnan(first.value)) != 0;
  return {join(Greatest{first.value}, Greatest{later.value}).value, is_beaten ? later.tap : first.tap};
}

template <typename Tally, std::size_t N>
SHARDWISE_INLINE std::array<Tally, N> join(std::array<Tally, N> first, std::array<Tally, N> const& later) {
  SHARDWISE_UNROLL
  for (std::size_t i = 0; i < N; ++i) {
    first[i] = join(first[i], later[i]);
  }
  return first;
}

}  // namespace shardwise::kernels
