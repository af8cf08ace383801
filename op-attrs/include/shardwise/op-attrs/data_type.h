#pragma once

#include <cstdint>

#include <shardwise/op-attrs/printing.h>

namespace shardwise {

/// `F8_E4M3` is the kind without infinities, PyTorch's `float8_e4m3fn`.
enum class DataType : std::uint8_t {
  BOOL,
  I8,
  U8,
  I16,
  I32,
  I64,
  F16,
  BF16,
  F32,
  F64,
  U16,
  U32,
  U64,
  F8_E4M3,
  F8_E5M2,
  I4
};

constexpr auto enum_names(DataType) {
  return make_names("bool", "i8", "u8", "i16", "i32", "i64", "f16", "bf16", "f32", "f64", "u16", "u32", "u64",
                    "f8_e4m3", "f8_e5m2", "i4");
}

enum class NumberKind : std::uint8_t { BOOLEAN, SIGNED, UNSIGNED, FLOATING };

constexpr auto enum_names(NumberKind) {
  return make_names("boolean", "signed", "unsigned", "floating");
}

struct NumberFormat {
  NumberKind kind = NumberKind::BOOLEAN;
  std::int8_t bits = 0;  ///< That an element takes in memory.
  std::int8_t significant_bits = 0;
  int max_exponent = 0;  ///< Every finite value is at most 2 to this power in size.

  auto operator<=>(NumberFormat const&) const = default;
  static constexpr auto fields() {
    using A = NumberFormat;
    return std::tuple{required("kind", &A::kind), required("bits", &A::bits),
                      required("significant_bits", &A::significant_bits),
                      required("max_exponent", &A::max_exponent)};
  }
};

namespace detail {

constexpr NumberFormat define_format(DataType type) {
  using enum DataType;
  using enum NumberKind;
  switch (type) {
    case BOOL:
      return {BOOLEAN, 8, 1, 1};
    case I4:
      return {SIGNED, 4, 3, 3};
    case I8:
      return {SIGNED, 8, 7, 7};
    case I16:
      return {SIGNED, 16, 15, 15};
    case I32:
      return {SIGNED, 32, 31, 31};
    case I64:
      return {SIGNED, 64, 63, 63};
    case U8:
      return {UNSIGNED, 8, 8, 8};
    case U16:
      return {UNSIGNED, 16, 16, 16};
    case U32:
      return {UNSIGNED, 32, 32, 32};
    case U64:
      return {UNSIGNED, 64, 64, 64};
    case F8_E4M3:
      return {FLOATING, 8, 4, 9};
    case F8_E5M2:
      return {FLOATING, 8, 3, 16};
    case F16:
      return {FLOATING, 16, 11, 16};
    case BF16:
      return {FLOATING, 16, 8, 128};
    case F32:
      return {FLOATING, 32, 24, 128};
    case F64:
      return {FLOATING, 64, 53, 1024};
  }
  return {};
}

/// Types are asked about in inner loops, where the switch above is not inlined.
inline constexpr auto FORMATS = [] {
  std::array<NumberFormat, ENUM_NAMES<DataType>.size()> formats{};
  for (std::size_t type = 0; type < formats.size(); ++type) {
    formats[type] = define_format(static_cast<DataType>(type));
  }
  return formats;
}();

}  // namespace detail

/// Of no bits, for a type that is not known.
constexpr NumberFormat get_format(DataType type) {
  return is_known(type) ? detail::FORMATS[static_cast<std::size_t>(type)] : NumberFormat{};
}

constexpr bool is_floating(DataType type) {
  return get_format(type).kind == NumberKind::FLOATING;
}

constexpr bool is_integer(DataType type) {
  return type != DataType::BOOL && !is_floating(type);
}

/// In bytes, rounded up. Two elements of `I4` share a byte, so count a tensor's with `get_size_in_bytes`, or
/// with `get_element_bytes`.
constexpr std::int64_t size_of(DataType type) {
  return (get_format(type).bits + 7) / 8;
}

constexpr double get_element_bytes(DataType type) {
  return get_format(type).bits / 8.0;
}

struct Interval {
  double lowest = 0;
  double highest = 0;

  auto operator<=>(Interval const&) const = default;
  static constexpr auto fields() {
    return std::tuple{required("lowest", &Interval::lowest), required("highest", &Interval::highest)};
  }
};

/// The least and greatest values, which for most floating-point types are the infinities.
Interval get_value_range(DataType type);

/// Whether `to` holds every value of `from` exactly.
[[gnu::pure]] bool is_lossless_cast(DataType from, DataType to);

}  // namespace shardwise
