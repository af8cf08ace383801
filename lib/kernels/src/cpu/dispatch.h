#pragma once

#include <shardwise/kernels/pool.h>

// A file of vector loops includes this before Highway, which compiles that file once for each target.

// Every target costs compile time, and those beyond AVX2 and AVX-512 would add nothing on x86. Vectors of
// unknown length cannot be members of a struct, so Arm uses NEON.
#define HWY_DISABLED_TARGETS \
  (HWY_SSSE3 | HWY_SSE4 | (HWY_AVX3 - 1) | HWY_RVV | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128)

// Its assertions would need its library.
#define HWY_IS_DEBUG_BUILD 0

#include <hwy/detect_targets.h>

#define SHARDWISE_HAS_VECTORS \
  (HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128 && HWY_TARGET != HWY_SSE2 && HWY_HAVE_FLOAT64)

/// A lambda does not inherit its function's target.
#define SHARDWISE_LAMBDA HWY_ATTR __attribute__((always_inline))

/// The version of a function for the best target that the CPU has and `widest` allows. Highway's own
/// dispatch needs its shared library, whose version 1.0 times a clock for milliseconds at each start.
#define SHARDWISE_CHOOSE_TARGET(widest, function) \
  choose_target(widest, &HWY_STATIC_DISPATCH(function), HWY_CHOOSE_AVX2(function), HWY_CHOOSE_AVX3(function))

namespace shardwise::kernels {

/// A version that was not compiled is null.
template <typename Function>
Function choose_target([[maybe_unused]] Vectors widest, Function baseline,
                       [[maybe_unused]] std::type_identity_t<Function> avx2,
                       [[maybe_unused]] std::type_identity_t<Function> avx512) {
#if HWY_ARCH_X86
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi2")) {
    if (avx512 != nullptr && widest == Vectors::WIDEST && __builtin_cpu_supports("avx512vl") &&
        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw")) {
      return avx512;
    }
    return avx2 != nullptr ? avx2 : baseline;
  }
#endif
  return baseline;
}

}  // namespace shardwise::kernels
