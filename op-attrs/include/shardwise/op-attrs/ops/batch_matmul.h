#pragma once

#include <shardwise/op-attrs/attrs.h>

namespace shardwise {

/// NumPy's `matmul`: leading dimensions broadcast, and an operand of rank 1 is a vector.
struct BatchMatmulAttrs {
  static constexpr Label TYPE = "batch_matmul";

  /// The type of the sums and the output, which holds every value of the inputs' type.
  std::optional<DataType> output_dtype{};

  auto operator<=>(BatchMatmulAttrs const&) const = default;
  static constexpr auto fields() {
    return std::tuple{defaulted("output_dtype", &BatchMatmulAttrs::output_dtype)};
  }
};

Status describe(BatchMatmulAttrs const& attrs, InputShapes inputs, Signature& signature);

}  // namespace shardwise
