#include <shardwise/op-attrs/activation.h>

#include <fmt/format.h>

#include <cmath>

namespace shardwise {

Status validate(Activation const& activation, DataType dtype) {
  if (!is_known(activation.kind)) {
    return refuse(Problem::ATTRIBUTE_UNKNOWN, "activation", activation.kind);
  }
  bool const takes_integers =
      activation.kind == ActivationKind::RELU || activation.kind == ActivationKind::CLIP;
  if (dtype == DataType::BOOL || (!takes_integers && !is_floating(dtype))) {
    return refuse_at({"the activation's input"}, Problem::UNSUITABLE_TYPE,
                     takes_integers ? Label{"a numeric type"} : Label{"a floating-point type"}, dtype);
  }
  if (activation.kind != ActivationKind::CLIP) {
    if (activation.low != 0 || activation.high != 0) {
      return refuse(Problem::ATTRIBUTE_NOT_APPLICABLE, "a clip bound");
    }
    return {};
  }
  for (double const bound : {activation.low, activation.high}) {
    if (std::isnan(bound) || (is_integer(dtype) && bound != std::floor(bound))) {
      return refuse(Problem::ATTRIBUTE_NOT_A_NUMBER, "a clip bound", dtype);
    }
  }
  if (activation.low > activation.high) {
    return refuse(Problem::CLIP_REVERSED, "activation");
  }
  // A bound may lie outside the type's range, but the clip must leave some value of it.
  Interval const values = get_value_range(dtype);
  if (is_integer(dtype) && (activation.low > values.highest || activation.high < values.lowest)) {
    return refuse(Problem::ATTRIBUTE_NOT_A_NUMBER, "a clip bound", dtype);
  }
  return {};
}

double apply(Activation const& activation, double x) {
  switch (activation.kind) {
    case ActivationKind::RELU:
      return x < 0 ? 0 : x;
    case ActivationKind::SIGMOID:
      return 1 / (1 + std::exp(-x));
    case ActivationKind::TANH:
      return std::tanh(x);
    case ActivationKind::GELU:
      return std::isinf(x) && x < 0 ? 0 : x * std::erfc(-x * std::sqrt(0.5)) / 2;
    case ActivationKind::CLIP:
      return x < activation.low ? activation.low : (x > activation.high ? activation.high : x);
  }
  return x;
}

std::string to_string(Activation const& activation) {
  return activation.kind == ActivationKind::CLIP
             ? fmt::format("clip({}, {})", activation.low, activation.high)
             : std::string{to_string(activation.kind)};
}

}  // namespace shardwise
