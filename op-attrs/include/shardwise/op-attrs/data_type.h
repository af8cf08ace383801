#pragma once

#include <cstdint>

#include <shardwise/op-attrs/enum_names.h>

namespace shardwise {

enum class DataType : std::uint8_t { BOOL, I8, U8, I16, I32, I64, F16, BF16, F32, F64 };

constexpr auto enum_names(DataType) {
  return make_names("bool", "i8", "u8", "i16", "i32", "i64", "f16", "bf16", "f32", "f64");
}

constexpr bool is_floating(DataType type) {
  return type >= DataType::F16;
}

constexpr bool is_integer(DataType type) {
  return type != DataType::BOOL && !is_floating(type);
}

/// In bytes.
constexpr std::int64_t size_of(DataType type) {
  constexpr std::array<std::int64_t, 10> sizes{1, 1, 1, 2, 4, 8, 2, 2, 4, 8};
  return is_known(type) ? sizes[static_cast<std::size_t>(type)] : 0;
}

struct Interval {
  double lowest;
  double highest;
};

/// The least and greatest values, which for a floating-point type are the infinities.
Interval get_value_range(DataType type);

/// Whether `to` holds every value of `from` exactly.
[[gnu::pure]] bool is_lossless_cast(DataType from, DataType to);

}  // namespace shardwise
