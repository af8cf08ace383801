#pragma once

#include <cmath>

#include <shardwise/reference/tensor.h>

// Arithmetic in a tensor's type, on the doubles that hold its elements.

namespace shardwise::reference {

using Wide = __int128;

/// The integer that a finite `value` stands for.
Wide to_integer(DataType dtype, double value);

/// The value of an integer type that has the low bits of `integer`.
double from_integer(DataType dtype, Wide integer);

inline int count_integer_bits(DataType dtype) {
  return get_format(dtype).bits;
}

/// Wraps the integers that an evaluator has left outside their type.
void wrap_all(Tensor& tensor);

double add(DataType dtype, double a, double b);
double subtract(DataType dtype, double a, double b);
double multiply(DataType dtype, double a, double b);
/// Integers round towards zero. A division by zero has no integer result, so it gives no finite one.
double divide(DataType dtype, double a, double b);
double power(DataType dtype, double base, double exponent);

/// Integers round halves away from zero.
inline double round_for(DataType dtype, double value) {
  return is_floating(dtype) ? value : wrap(dtype, std::round(value));
}

/// A NaN on either side wins.
inline double max_of(double a, double b) {
  return std::isnan(b) || b > a ? b : a;
}

inline double min_of(double a, double b) {
  return std::isnan(b) || b < a ? b : a;
}

/// Whether `a` comes strictly before `b` among the extremes. NaN comes before everything.
inline bool is_more_extreme(double a, double b, bool largest) {
  return !std::isnan(b) && (std::isnan(a) || (largest ? a > b : a < b));
}

/// The type in which values are added up before they are divided.
inline DataType get_widest_like(DataType dtype) {
  return is_integer(dtype) && dtype != DataType::U64 ? DataType::I64 : dtype;
}

/// A running total. Integers are added exactly, and wrap when the total is read.
class Sum {
 public:
  explicit Sum(DataType dtype) : dtype_(dtype), is_exact_(is_integer(dtype)) {}

  /// Adds `a * b`.
  void add(double a, double b = 1) {
    if (is_exact_ && std::isfinite(a * b)) {
      exact_ += static_cast<Bits>(to_integer(dtype_, a)) * static_cast<Bits>(to_integer(dtype_, b));
    } else {
      real_ += a * b;
    }
  }

  double value() const { return value_in(dtype_); }

  /// The total, had it been kept in a wider type.
  double value_in(DataType wider) const {
    return is_exact_ ? real_ + from_integer(wider, static_cast<Wide>(exact_)) : real_;
  }

  double divided_by(double count) const {
    return round_for(dtype_, value_in(get_widest_like(dtype_)) / count);
  }

 private:
  using Bits = unsigned __int128;

  DataType dtype_;
  bool is_exact_;
  double real_ = 0;
  Bits exact_ = 0;
};

}  // namespace shardwise::reference
