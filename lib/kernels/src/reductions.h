#pragma once

#include "problem.h"

// What a window's elements are combined with, and how the result is stored.

namespace shardwise::kernels {

/// Whether `a` is more extreme than `b`. A NaN is more extreme than any number, and ties with another NaN.
template <typename T>
SHARDWISE_HOST_DEVICE bool beats(PoolOp op, T a, T b) {
  if constexpr (std::is_floating_point_v<T>) {
    if (std::isnan(a)) {
      return !std::isnan(b);
    }
  }
  return op == PoolOp::MAX ? a > b : a < b;
}

/// Max and min as IEEE 754 defines `maximum` and `minimum`: NaN propagates, and -0 is below +0.
template <typename T>
struct ExtremeOf {
  using Value = std::conditional_t<std::is_arithmetic_v<T>, T, double>;

  PoolOp op;

  SHARDWISE_HOST_DEVICE Value identity() const {
    using Limits = std::numeric_limits<Value>;
    if constexpr (Limits::has_infinity) {
      return op == PoolOp::MAX ? -Limits::infinity() : Limits::infinity();
    } else {
      return op == PoolOp::MAX ? Limits::min() : Limits::max();
    }
  }

  SHARDWISE_HOST_DEVICE Value combine(Value a, Value b) const {
    if constexpr (std::is_floating_point_v<Value>) {
      if (a == b) {
        return std::signbit(a) == (op == PoolOp::MAX) ? b : a;
      }
    }
    return beats(op, b, a) ? b : a;
  }
};

template <typename T>
struct SumOf {
  using Value = std::conditional_t<std::is_integral_v<T> && sizeof(T) < 4, int64_t, Wide<T>>;

  SHARDWISE_HOST_DEVICE Value identity() const { return 0; }
  SHARDWISE_HOST_DEVICE Value combine(Value a, Value b) const { return a + b; }
};

/// Calls `function` with the reduction of `op` over elements of type `T`.
template <typename T, typename Function>
auto visit_reduction(PoolOp op, Function const& function) {
  return op == PoolOp::MAX || op == PoolOp::MIN ? function(ExtremeOf<T>{op}) : function(SumOf<T>{});
}

/// The mean of a window of integers, with halves rounded away from zero.
SHARDWISE_HOST_DEVICE __attribute__((noinline)) inline Int128 get_rounded_mean(PoolProblem const& problem, Position const& window,
                                                     Int128 sum) {
  // Counted padding can make a divisor that overflows, and that no sum comes near.
  if (problem.get_divisor<double>(window) > 0x1p124) {
    return 0;
  }
  auto const divisor = problem.get_divisor<Int128>(window);
  return (sum + (sum < 0 ? -divisor : divisor) / 2) / divisor;
}

/// A window's result, before any activation. An integer sum wraps around, so that partial sums still add
/// up, and an integer average saturates.
template <typename Output, typename Value>
SHARDWISE_HOST_DEVICE Output finish_window(PoolProblem const& problem, Position const& window, Value value) {
  if (problem.op != PoolOp::AVG) {
    return narrow<Output>(value);
  }
  if constexpr (std::is_integral_v<Output>) {
    return saturate<Output>(get_rounded_mean(problem, window, static_cast<Int128>(value)));
  } else {
    return narrow<Output>(static_cast<double>(value) / problem.get_divisor<double>(window));
  }
}

}  // namespace shardwise::kernels
