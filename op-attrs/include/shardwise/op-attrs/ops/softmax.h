#pragma once

#include <shardwise/op-attrs/attrs.h>

namespace shardwise {

struct SoftmaxAttrs {
  static constexpr Label TYPE = "softmax";

  std::int64_t dim = -1;
  bool log = false;  ///< Gives the result's logarithm.

  auto operator<=>(SoftmaxAttrs const&) const = default;
  static constexpr auto fields() {
    return std::tuple{required("dim", &SoftmaxAttrs::dim), defaulted("log", &SoftmaxAttrs::log)};
  }
};

Status describe(SoftmaxAttrs const& attrs, InputShapes inputs, Signature& signature);

}  // namespace shardwise
