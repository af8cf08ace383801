#pragma once

#include <string>
#include <vector>

#include <shardwise/op-attrs/operator.h>

// How a graph's constants are made. evaluate.h computes their values.

namespace shardwise {

/// A place in `Graph::constant_steps()`.
using StepId = int;

inline constexpr StepId NO_STEP = -1;

enum class ConstantKind : std::uint8_t {
  VALUES,    ///< `values` has every element, in row-major order.
  FILL,      ///< Every element is `values[0]`.
  RANGE,     ///< Element `i` of a vector is `values[0] + i * values[1]`.
  OPERATOR,  ///< Output number `output` of `op`, on the results of the earlier steps `inputs`.
  STORED,    ///< The model keeps the values, under the name `key`.
};

constexpr auto enum_names(ConstantKind) {
  return make_names("values", "fill", "range", "operator", "stored");
}

/// Makes one tensor on the way to a constant. Members that its kind does not name are empty.
struct ConstantStep {
  ConstantKind kind = ConstantKind::VALUES;
  TensorShape shape{};
  std::vector<double> values{};
  std::optional<Operator> op{};
  std::vector<StepId> inputs{};
  int output = 0;
  std::string key{};

  bool operator==(ConstantStep const&) const = default;
  static constexpr auto fields() {
    using S = ConstantStep;
    return std::tuple{required("kind", &S::kind),      required("shape", &S::shape),
                      defaulted("values", &S::values), defaulted("op", &S::op),
                      defaulted("inputs", &S::inputs), defaulted("output", &S::output),
                      defaulted("key", &S::key)};
  }
};

struct NamedConstant {
  std::string name{};
  StepId step = NO_STEP;

  auto operator<=>(NamedConstant const&) const = default;
  static constexpr auto fields() {
    return std::tuple{required("name", &NamedConstant::name), required("step", &NamedConstant::step)};
  }
};

/// All that a file needs to make a graph's constants again.
struct ConstantRecipes {
  std::vector<ConstantStep> steps{};
  std::vector<NamedConstant> tensors{};

  bool operator==(ConstantRecipes const&) const = default;
  static constexpr auto fields() {
    return std::tuple{required("steps", &ConstantRecipes::steps),
                      required("tensors", &ConstantRecipes::tensors)};
  }
};

/// The nearest value of a floating-point type. Other types leave `value` as it is.
double round_float(double value, DataType dtype);

}  // namespace shardwise
