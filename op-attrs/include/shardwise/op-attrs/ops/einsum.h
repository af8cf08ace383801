#pragma once

#include <string>

#include <shardwise/op-attrs/attrs.h>

namespace shardwise {

/// NumPy's `einsum`, with `...`, diagonals, broadcasting of size 1, and an implicit output.
struct EinsumAttrs {
  static constexpr Label TYPE = "einsum";

  std::string equation{};
  /// The type of the sums and the output, which holds every value of the inputs' type.
  std::optional<DataType> output_dtype{};

  auto operator<=>(EinsumAttrs const&) const = default;
  static constexpr auto fields() {
    return std::tuple{required("equation", &EinsumAttrs::equation),
                      defaulted("output_dtype", &EinsumAttrs::output_dtype)};
  }
};

Status describe(EinsumAttrs const& attrs, InputShapes inputs, Signature& signature);

}  // namespace shardwise
