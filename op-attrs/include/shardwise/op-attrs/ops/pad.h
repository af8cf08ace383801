#pragma once

#include <shardwise/op-attrs/attrs.h>

namespace shardwise {

struct PadAttrs {
  static constexpr Label TYPE = "pad";

  InlineVector<Padding, MAX_RANK> padding{};  ///< For every dimension.
  double value = 0;

  auto operator<=>(PadAttrs const&) const = default;
  static constexpr auto fields() {
    return std::tuple{required("padding", &PadAttrs::padding), defaulted("value", &PadAttrs::value)};
  }
};

Status describe(PadAttrs const& attrs, InputShapes inputs, Signature& signature);
PadAttrs get_local_operator(PadAttrs const& attrs, InputShapes whole, TaskPieces const& task);

}  // namespace shardwise
