#include <shardwise/op-attrs/data_type.h>

#include <cmath>
#include <limits>

namespace shardwise {

Interval get_value_range(DataType type) {
  if (is_floating(type)) {
    double const highest = type == DataType::F8_E4M3 ? 448 : std::numeric_limits<double>::infinity();
    return {-highest, highest};
  }
  NumberFormat const format = get_format(type);
  double const bound = std::ldexp(1.0, format.significant_bits);
  // The double just below 2^63, since 2^63 - 1 would round back up.
  return {format.kind == NumberKind::SIGNED ? -bound : 0, std::floor(std::nextafter(bound, 0.0))};
}

bool is_lossless_cast(DataType from, DataType to) {
  if (!is_known(from) || !is_known(to) || (is_floating(from) && !is_floating(to))) {
    return false;
  }
  NumberFormat const source = get_format(from);
  NumberFormat const target = get_format(to);
  return source.significant_bits <= target.significant_bits && source.max_exponent <= target.max_exponent &&
         (get_value_range(to).lowest < 0 || get_value_range(from).lowest == 0);
}

}  // namespace shardwise
