#pragma once

#include <shardwise/op-attrs/attrs.h>

namespace shardwise {

/// Data fed to the graph. Its operand is the data as delivered; left out, that is whole on one device.
struct InputAttrs {
  static constexpr Label TYPE = "input";

  TensorShape shape{};

  auto operator<=>(InputAttrs const&) const = default;
  static constexpr auto fields() { return std::tuple{required("shape", &InputAttrs::shape)}; }
};

Status describe(InputAttrs const& attrs, InputShapes inputs, Signature& signature);
InputAttrs get_local_operator(InputAttrs const& attrs, InputShapes whole, TaskPieces const& task);

/// As an input, but a parameter is never stored as partial sums.
struct WeightAttrs {
  static constexpr Label TYPE = "weight";

  TensorShape shape{};

  auto operator<=>(WeightAttrs const&) const = default;
  static constexpr auto fields() { return std::tuple{required("shape", &WeightAttrs::shape)}; }
};

Status describe(WeightAttrs const& attrs, InputShapes inputs, Signature& signature);
WeightAttrs get_local_operator(WeightAttrs const& attrs, InputShapes whole, TaskPieces const& task);

struct NoopAttrs {
  static constexpr Label TYPE = "noop";

  auto operator<=>(NoopAttrs const&) const = default;
  static constexpr auto fields() { return std::tuple{}; }
};

Status describe(NoopAttrs const& attrs, InputShapes inputs, Signature& signature);

}  // namespace shardwise
