#pragma once

#include <shardwise/op-attrs/attrs.h>

namespace shardwise {

/// Zeroes elements with probability `rate` and scales the rest up. The mask must be a function of `seed` and
/// an element's position in the whole tensor, so that all copies and terms of an element share it.
struct DropoutAttrs {
  static constexpr Label TYPE = "dropout";

  double rate = 0;
  std::int64_t seed = 0;
  Dims origin{};  ///< In a task, the position of its piece's first element.

  auto operator<=>(DropoutAttrs const&) const = default;
  static constexpr auto fields() {
    using A = DropoutAttrs;
    return std::tuple{required("rate", &A::rate), defaulted("seed", &A::seed),
                      defaulted("origin", &A::origin)};
  }
};

Status describe(DropoutAttrs const& attrs, InputShapes inputs, Signature& signature);
DropoutAttrs get_local_operator(DropoutAttrs const& attrs, InputShapes whole, TaskPieces const& task);

}  // namespace shardwise
