#pragma once

#include <bit>
#include <limits>

#include <shardwise/op-attrs/data_type.h>

namespace shardwise {

/// The value of an element of a floating-point type of at most 16 bits, which are the low ones of `bits`.
constexpr double decode_float(std::uint32_t bits, DataType type) {
  NumberFormat const format = get_format(type);
  int const fraction_bits = format.significant_bits - 1;
  std::uint32_t const sign = 1U << (format.bits - 1);
  std::uint32_t const one = 1U << fraction_bits;
  std::uint32_t const fraction = bits & (one - 1);
  std::uint64_t const exponent = (bits & (sign - 1)) >> fraction_bits;
  std::uint64_t const top_exponent = (sign - 1) >> fraction_bits;
  // f8_e4m3 has no infinities, and only one NaN of each sign.
  bool const is_special = exponent == top_exponent && (type != DataType::F8_E4M3 || fraction == one - 1);
  double magnitude = 0;
  if (is_special) {
    using Limits = std::numeric_limits<double>;
    magnitude = fraction == 0 ? Limits::infinity() : Limits::quiet_NaN();
  } else {
    std::uint64_t const last_place = 1023 + (exponent == 0 ? 1 : exponent) - top_exponent / 2 - fraction_bits;
    magnitude = (exponent == 0 ? fraction : fraction + one) * std::bit_cast<double>(last_place << 52U);
  }
  return (bits & sign) != 0 ? -magnitude : magnitude;
}

}  // namespace shardwise
