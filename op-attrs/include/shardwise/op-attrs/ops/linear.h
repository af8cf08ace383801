#pragma once

#include <shardwise/op-attrs/attrs.h>

namespace shardwise {

/// `x[..., in]`, `weight[out, in]` and `bias[out]` give `y[..., out]`.
struct LinearAttrs {
  static constexpr Label TYPE = "linear";

  std::int64_t out_channels = 0;
  bool use_bias = false;
  std::optional<Activation> activation{};
  /// The type of the sums, the bias and the output, which holds every value of the inputs' type.
  std::optional<DataType> output_dtype{};

  auto operator<=>(LinearAttrs const&) const = default;
  static constexpr auto fields() {
    using A = LinearAttrs;
    return std::tuple{required("out_channels", &A::out_channels), required("use_bias", &A::use_bias),
                      defaulted("activation", &A::activation), defaulted("output_dtype", &A::output_dtype)};
  }
};

Status describe(LinearAttrs const& attrs, InputShapes inputs, Signature& signature);
LinearAttrs get_local_operator(LinearAttrs const& attrs, InputShapes whole, TaskPieces const& task);

}  // namespace shardwise
