#pragma once

#include <shardwise/op-attrs/activation.h>

#include "elements.h"

// An activation applies to the pooled value as the output's type holds it, so fusing one changes nothing.

namespace shardwise::kernels {

inline constexpr double INFINITE = std::numeric_limits<double>::infinity();

constexpr bool is_clamp(Activation const& activation) {
  return activation.kind == ActivationKind::RELU || activation.kind == ActivationKind::CLIP;
}

constexpr Interval get_clamp_bounds(Activation const& activation) {
  return activation.kind == ActivationKind::RELU ? Interval{0, INFINITE}
                                                 : Interval{activation.low, activation.high};
}

/// A clamp's bound in the type `T`, whose range it may lie outside.
template <typename T>
SHARDWISE_HOST_DEVICE T convert_bound(double bound) {
  if constexpr (std::is_integral_v<T>) {
    return saturate<T>(static_cast<Int128>(std::fmin(std::fmax(bound, -0x1p64), 0x1p64)));
  } else {
    return narrow<T>(bound);
  }
}

/// NaN stays NaN.
template <typename T>
SHARDWISE_HOST_DEVICE T clamp_to(T value, T low, T high) {
  T const raised = value < low ? low : value;
  return raised > high ? high : raised;
}

/// Whether `x` is at or beyond a finite bound. It has no branches, which the data would make unpredictable.
constexpr bool is_clamped(Interval bounds, double x) {
  return (int{x <= bounds.lowest} & int{bounds.lowest > -INFINITE}) +
             (int{x >= bounds.highest} & int{bounds.highest < INFINITE}) !=
         0;
}

SHARDWISE_HOST_DEVICE inline double get_normal_cdf(double x) {
  return std::erfc(-x * M_SQRT1_2) / 2;
}

/// As `shardwise::apply`, which a GPU cannot call and which would round a 64-bit integer.
template <typename T>
SHARDWISE_HOST_DEVICE T activate(Activation const& activation, T value) {
  if constexpr (!std::is_integral_v<T>) {
    double const x = value;
    switch (activation.kind) {
      case ActivationKind::SIGMOID:
        return narrow<T>(1 / (1 + std::exp(-x)));
      case ActivationKind::TANH:
        return narrow<T>(std::tanh(x));
      case ActivationKind::GELU:
        return narrow<T>(x == -INFINITE ? 0 : x * get_normal_cdf(x));
      default:
        break;
    }
  }
  Interval const bounds = get_clamp_bounds(activation);
  return clamp_to(value, convert_bound<T>(bounds.lowest), convert_bound<T>(bounds.highest));
}

/// The gradient before the activation, from its input `x` and the gradient after it. A ReLU or a clip
/// passes none at a finite bound.
SHARDWISE_HOST_DEVICE inline double get_gradient_before(Activation const& activation, double x,
                                                        double gradient) {
  switch (activation.kind) {
    case ActivationKind::SIGMOID:
      return gradient / (2 + 2 * std::cosh(x));
    case ActivationKind::TANH:
      return gradient / (std::cosh(x) * std::cosh(x));
    case ActivationKind::GELU: {
      double const density = std::exp(-x * x / 2) * (M_2_SQRTPI * M_SQRT1_2 / 2);
      return gradient * (get_normal_cdf(x) + (std::isinf(x) ? 0 : x * density));
    }
    default:
      return is_clamped(get_clamp_bounds(activation), x) ? 0 : gradient;
  }
}

}  // namespace shardwise::kernels
