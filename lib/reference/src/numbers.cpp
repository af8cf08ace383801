#include "numbers.h"

namespace shardwise::reference {
namespace {

bool are_integers(DataType dtype, double a, double b) {
  return is_integer(dtype) && std::isfinite(a) && std::isfinite(b);
}

/// Unsigned arithmetic wraps, and its low bits are those of every integer type's result.
std::uint64_t to_bits(DataType dtype, double value) {
  return static_cast<std::uint64_t>(to_integer(dtype, value));
}

}  // namespace

Wide to_integer(DataType dtype, double value) {
  if (std::abs(value) < 0x1p63) {
    return static_cast<std::int64_t>(value);
  }
  // The greatest 64-bit integers round up to a power of two.
  if (value == (get_format(dtype).kind == NumberKind::SIGNED ? 0x1p63 : 0x1p64)) {
    return static_cast<Wide>(value) - 1;
  }
  return static_cast<Wide>(std::fmod(value, 0x1p64));
}

double from_integer(DataType dtype, Wide integer) {
  Wide const lowest =
      get_format(dtype).kind == NumberKind::SIGNED ? -(Wide{1} << (count_integer_bits(dtype) - 1)) : 0;
  Wide const mask = (Wide{1} << count_integer_bits(dtype)) - 1;
  return static_cast<double>((((integer & mask) - lowest) & mask) + lowest);
}

double wrap(DataType dtype, double value) {
  return are_integers(dtype, value, 0) ? from_integer(dtype, to_integer(dtype, value)) : value;
}

void wrap_all(Tensor& tensor) {
  if (is_integer(tensor.shape.dtype)) {
    for (double& value : tensor.values) {
      value = wrap(tensor.shape.dtype, value);
    }
  }
}

double add(DataType dtype, double a, double b) {
  return are_integers(dtype, a, b) ? from_integer(dtype, to_bits(dtype, a) + to_bits(dtype, b)) : a + b;
}

double subtract(DataType dtype, double a, double b) {
  return are_integers(dtype, a, b) ? from_integer(dtype, to_bits(dtype, a) - to_bits(dtype, b)) : a - b;
}

double multiply(DataType dtype, double a, double b) {
  if (!are_integers(dtype, a, b)) {
    return a * b;
  }
  std::uint64_t const product = to_bits(dtype, a) * to_bits(dtype, b);
  return from_integer(dtype, product);
}

double divide(DataType dtype, double a, double b) {
  return are_integers(dtype, a, b) && b != 0
             ? from_integer(dtype, to_integer(dtype, a) / to_integer(dtype, b))
             : a / b;
}

double power(DataType dtype, double base, double exponent) {
  if (!are_integers(dtype, base, exponent) || exponent < 0 || exponent >= 0x1p64 ||
      exponent != std::floor(exponent)) {
    return wrap(dtype, std::pow(base, exponent));
  }
  std::uint64_t result = 1;
  std::uint64_t square = to_bits(dtype, base);
  for (auto left = static_cast<std::uint64_t>(exponent); left > 0; left /= 2, square *= square) {
    result *= left % 2 == 1 ? square : 1;
  }
  return from_integer(dtype, result);
}

}  // namespace shardwise::reference
