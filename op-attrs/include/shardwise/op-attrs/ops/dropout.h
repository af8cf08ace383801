#pragma once

#include <shardwise/op-attrs/attrs.h>

namespace shardwise {

/// Zeroes elements with probability `rate` and scales the rest up. The mask must be a function of `seed`,
/// `step` and an element's position in the whole tensor, so that all copies and terms of an element share it.
struct DropoutAttrs {
  static constexpr Label TYPE = "dropout";

  double rate = 0;
  std::int64_t seed = 0;
  Dims origin{};          ///< In a task, the position of its piece's first element.
  std::int64_t step = 0;  ///< Of training.
  Region
      region{};  ///< Set in a task whose piece is in blocks: where its elements lie, counted from `origin`.

  auto operator<=>(DropoutAttrs const&) const = default;
  static constexpr auto fields() {
    using A = DropoutAttrs;
    return std::tuple{required("rate", &A::rate), defaulted("seed", &A::seed),
                      defaulted("origin", &A::origin), defaulted("step", &A::step),
                      defaulted("region", &A::region)};
  }
};

Status describe(DropoutAttrs const& attrs, InputShapes inputs, Signature& signature);
DropoutAttrs get_local_operator(DropoutAttrs const& attrs, InputShapes whole, TaskPieces const& task);

/// From 0 to below 1, or of mean 0 and variance 1.
enum class Distribution : std::uint8_t { UNIFORM, NORMAL };

constexpr auto enum_names(Distribution) {
  return make_names("uniform", "normal");
}

/// Random values in the shape and floating-point type of its input, which it does not read. They depend on
/// what a dropout's mask does.
struct RandomAttrs {
  static constexpr Label TYPE = "random";

  Distribution distribution = Distribution::UNIFORM;
  std::int64_t seed = 0;
  std::int64_t step = 0;
  Region region{};  ///< Set in a task: where its elements lie in the whole.

  auto operator<=>(RandomAttrs const&) const = default;
  static constexpr auto fields() {
    using A = RandomAttrs;
    return std::tuple{required("distribution", &A::distribution), defaulted("seed", &A::seed),
                      defaulted("step", &A::step), defaulted("region", &A::region)};
  }
};

Status describe(RandomAttrs const& attrs, InputShapes inputs, Signature& signature);
RandomAttrs get_local_operator(RandomAttrs const& attrs, InputShapes whole, TaskPieces const& task);

}  // namespace shardwise
