#pragma once

#include <shardwise/op-attrs/attrs.h>

namespace shardwise {

struct TransposeAttrs {
  static constexpr Label TYPE = "transpose";

  Dims permutation{};  ///< Output dimension `i` is the input's `permutation[i]`.

  auto operator<=>(TransposeAttrs const&) const = default;
  static constexpr auto fields() { return std::tuple{required("permutation", &TransposeAttrs::permutation)}; }
};

Status describe(TransposeAttrs const& attrs, InputShapes inputs, Signature& signature);

}  // namespace shardwise
