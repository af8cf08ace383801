#pragma once

#include <shardwise/op-attrs/attrs.h>

namespace shardwise {

/// `ARG_MAX` and `ARG_MIN` give the first extreme, as an i64 row-major index among the reduced elements.
enum class ReduceOp : std::uint8_t { SUM, MEAN, MAX, MIN, PROD, ARG_MAX, ARG_MIN, VARIANCE };

constexpr auto enum_names(ReduceOp) {
  return make_names("sum", "mean", "max", "min", "prod", "arg_max", "arg_min", "variance");
}

/// An integer mean rounds halves away from zero.
struct ReduceAttrs {
  static constexpr Label TYPE = "reduce";

  ReduceOp function = ReduceOp::SUM;
  Dims dims{};
  bool keep_dims = false;
  /// Replaces the count in a mean. A task's local operator has the whole's.
  std::optional<std::int64_t> divisor{};
  /// A variance divides by the count less this, which is 1 by default, as in PyTorch.
  std::optional<std::int64_t> correction{};

  auto operator<=>(ReduceAttrs const&) const = default;
  static constexpr auto fields() {
    using A = ReduceAttrs;
    return std::tuple{required("function", &A::function), required("dims", &A::dims),
                      required("keep_dims", &A::keep_dims), defaulted("divisor", &A::divisor),
                      defaulted("correction", &A::correction)};
  }
};

Status describe(ReduceAttrs const& attrs, InputShapes inputs, Signature& signature);
ReduceAttrs get_local_operator(ReduceAttrs const& attrs, InputShapes whole, TaskPieces const& task);

}  // namespace shardwise
