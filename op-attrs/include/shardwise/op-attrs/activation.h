#pragma once

#include <shardwise/op-attrs/data_type.h>
#include <shardwise/op-attrs/shape_error.h>

namespace shardwise {

enum class ActivationKind : std::uint8_t { RELU, SIGMOID, TANH, GELU, CLIP };

constexpr auto enum_names(ActivationKind) {
  return make_names("relu", "sigmoid", "tanh", "gelu", "clip");
}

/// A function applied to each element of an operator's result. GELU is the exact form, with erf.
struct Activation {
  ActivationKind kind = ActivationKind::RELU;
  double low = 0;  ///< Of a clip only, as is `high`.
  double high = 0;

  static constexpr Activation relu() { return {ActivationKind::RELU}; }
  static constexpr Activation sigmoid() { return {ActivationKind::SIGMOID}; }
  static constexpr Activation tanh() { return {ActivationKind::TANH}; }
  static constexpr Activation gelu() { return {ActivationKind::GELU}; }
  static constexpr Activation clip(double low, double high) { return {ActivationKind::CLIP, low, high}; }

  auto operator<=>(Activation const&) const = default;
  static constexpr auto fields() {
    return std::tuple{required("kind", &Activation::kind), defaulted("low", &Activation::low),
                      defaulted("high", &Activation::high)};
  }
};

/// Integers take only ReLU, and clips whose bounds are whole numbers or infinite.
[[gnu::pure]] Status validate(Activation const& activation, DataType dtype);

/// NaN stays NaN.
double apply(Activation const& activation, double x);

std::string to_string(Activation const& activation);

}  // namespace shardwise
