#include <shardwise/op-attrs/data_type.h>

#include <cmath>
#include <limits>

namespace shardwise {
namespace {

struct Format {
  int significant_bits;
  int max_exponent;
  bool is_signed;
};

Format get_format(DataType type) {
  constexpr std::array<Format, 10> formats{{{1, 1, false},
                                            {7, 7, true},
                                            {8, 8, false},
                                            {15, 15, true},
                                            {31, 31, true},
                                            {63, 63, true},
                                            {11, 16, true},
                                            {8, 128, true},
                                            {24, 128, true},
                                            {53, 1024, true}}};
  return formats[static_cast<std::size_t>(type)];
}

}  // namespace

Interval get_value_range(DataType type) {
  if (is_floating(type)) {
    return {-std::numeric_limits<double>::infinity(), std::numeric_limits<double>::infinity()};
  }
  Format const format = get_format(type);
  double const bound = std::ldexp(1.0, format.significant_bits);
  // The double just below 2^63, since 2^63 - 1 would round back up.
  return {format.is_signed ? -bound : 0, std::floor(std::nextafter(bound, 0.0))};
}

bool is_lossless_cast(DataType from, DataType to) {
  if (!is_known(from) || !is_known(to) || (is_floating(from) && !is_floating(to))) {
    return false;
  }
  Format const source = get_format(from);
  Format const target = get_format(to);
  return source.significant_bits <= target.significant_bits && source.max_exponent <= target.max_exponent &&
         (target.is_signed || !source.is_signed);
}

}  // namespace shardwise
