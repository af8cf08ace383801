#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>

#include <shardwise/op-attrs/float_bits.h>

// The C++ type of each data type, and conversions that agree on the host and on a GPU.

#ifdef __CUDACC__
#define SHARDWISE_HOST_DEVICE __host__ __device__
#define SHARDWISE_CALLS_EITHER_SIDE _Pragma("nv_exec_check_disable")
#else
#define SHARDWISE_HOST_DEVICE
#define SHARDWISE_CALLS_EITHER_SIDE
#endif

#ifdef __CUDA_ARCH__
#define SHARDWISE_KEEP_ROLLED _Pragma("unroll 1")
#define SHARDWISE_UNROLL _Pragma("unroll")
#define SHARDWISE_UNROLL_A_LITTLE _Pragma("unroll 4")
#define SHARDWISE_INLINE __host__ __device__ __forceinline__
#else
#define SHARDWISE_KEEP_ROLLED
#define SHARDWISE_UNROLL
#define SHARDWISE_UNROLL_A_LITTLE
#define SHARDWISE_INLINE SHARDWISE_HOST_DEVICE inline
#endif

namespace shardwise::kernels {

using std::int64_t;
__extension__ using Int128 = __int128;

template <typename To, typename From>
SHARDWISE_HOST_DEVICE To copy_bits(From value) {
  To result;
  memcpy(&result, &value, sizeof result);
  return result;
}

/// Drops `count` low bits, rounding to the nearest and on a tie to even.
SHARDWISE_HOST_DEVICE inline std::uint32_t round_off(std::uint32_t bits, int count) {
  return (bits + (1U << (count - 1)) - 1 + ((bits >> count) & 1)) >> count;
}

struct BFloat16 {
  std::uint16_t bits;

  BFloat16() = default;
  SHARDWISE_HOST_DEVICE explicit BFloat16(double value) {
#if __CUDA_ARCH__ >= 800
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(static_cast<float>(value)));
#else
    auto const single = copy_bits<std::uint32_t>(static_cast<float>(value));
    bits = static_cast<std::uint16_t>(std::isnan(value) ? 0x7fc0 : round_off(single, 16));
#endif
  }
  SHARDWISE_HOST_DEVICE operator float() const {
    return copy_bits<float>(std::uint32_t{bits} << 16);
  }
};

struct Float16 {
  static constexpr std::uint32_t INFINITY_BITS = 0x7c00;
  static constexpr std::uint32_t NAN_BITS = 0x7e00;
  /// An f32 has this many more fraction bits, and an exponent whose bias is greater by `BIAS_GAP`.
  static constexpr int FRACTION_GAP = 13;
  static constexpr std::uint32_t BIAS_GAP = 112 << 23;
  static constexpr float LEAST_NORMAL = 0x1p-14F;
  static constexpr float LEAST_OVERFLOW = 65520;

  std::uint16_t bits;

  Float16() = default;
  SHARDWISE_HOST_DEVICE explicit Float16(double value) {
#ifdef __CUDA_ARCH__
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(static_cast<float>(value)));
#else
    float const magnitude = std::fabs(static_cast<float>(value));
    std::uint32_t rounded = NAN_BITS;
    if (magnitude < LEAST_NORMAL) {
      // The floats above one half are spaced as the subnormals of f16 are.
      rounded = copy_bits<std::uint32_t>(magnitude + 0.5F) - copy_bits<std::uint32_t>(0.5F);
    } else if (magnitude < LEAST_OVERFLOW) {
      rounded = round_off(copy_bits<std::uint32_t>(magnitude) - BIAS_GAP, FRACTION_GAP);
    } else if (magnitude >= LEAST_OVERFLOW) {
      rounded = INFINITY_BITS;
    }
    bits = static_cast<std::uint16_t>(rounded | (std::signbit(value) ? 0x8000 : 0));
#endif
  }
  SHARDWISE_HOST_DEVICE operator float() const {
#ifdef __CUDA_ARCH__
    float single;
    asm("cvt.f32.f16 %0, %1;" : "=f"(single) : "h"(bits));
    return single;
#else
    return static_cast<float>(decode_float(bits, DataType::F16));
#endif
  }
};

/// Whether `type` has a C++ type here. The entry points refuse the others.
constexpr bool has_element_type(DataType type) {
  using enum DataType;
  for (DataType const known : {BOOL, I8, U8, I16, U16, I32, U32, I64, U64, F16, BF16, F32, F64}) {
    if (type == known) {
      return true;
    }
  }
  return false;
}

/// Calls `function` with a value of the C++ type of `type`, which is a floating-point type.
SHARDWISE_CALLS_EITHER_SIDE
template <typename Function>
SHARDWISE_HOST_DEVICE auto visit_floating(DataType type, Function const& function) {
  switch (type) {
    case DataType::F16:
      return function(Float16{});
    case DataType::BF16:
      return function(BFloat16{});
    case DataType::F32:
      return function(float{});
    default:
      return function(double{});
  }
}

/// The same for any type.
SHARDWISE_CALLS_EITHER_SIDE
template <typename Function>
SHARDWISE_HOST_DEVICE auto visit_type(DataType type, Function const& function) {
  switch (type) {
    case DataType::I8:
      return function(std::int8_t{});
    case DataType::BOOL:
    case DataType::U8:
      return function(std::uint8_t{});
    case DataType::I16:
      return function(std::int16_t{});
    case DataType::U16:
      return function(std::uint16_t{});
    case DataType::I32:
      return function(std::int32_t{});
    case DataType::U32:
      return function(std::uint32_t{});
    case DataType::U64:
      return function(std::uint64_t{});
    case DataType::I64:
      return function(int64_t{});
    default:
      return visit_floating(type, function);
  }
}

/// Holds any sum of a window's elements.
template <typename T>
using Wide = std::conditional_t<std::is_integral_v<T>, Int128, double>;

/// Rounds to a floating-point type. An integer that does not fit wraps around.
template <typename T, typename From>
SHARDWISE_HOST_DEVICE T narrow(From value) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<T>(value);
  } else {
    return static_cast<T>(static_cast<double>(value));
  }
}

/// Element `offset` of a tensor of any type. An integer `Value` is only for integer types.
template <typename Value>
SHARDWISE_HOST_DEVICE Value read_as(DataType type, void const* elements, int64_t offset) {
  return visit_type(type, [&](auto element) {
    return static_cast<Value>(static_cast<decltype(element) const*>(elements)[offset]);
  });
}

template <typename T>
SHARDWISE_HOST_DEVICE T saturate(Int128 value) {
  constexpr T lowest = std::numeric_limits<T>::min();
  constexpr T highest = std::numeric_limits<T>::max();
  return value < lowest ? lowest : (value > highest ? highest : static_cast<T>(value));
}

}  // namespace shardwise::kernels
