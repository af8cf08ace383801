#pragma once

#include <shardwise/op-attrs/attrs.h>

namespace shardwise {

/// A mixture of experts' product. It takes `x[rows, in]`, integer `bounds[groups, 2]` and `weight[groups, in,
/// out]`. Each row from a group's first bound to below its second gets its product with that group's matrix
/// added, in an output of zeros.
struct GroupedMatmulAttrs {
  static constexpr Label TYPE = "grouped_matmul";

  std::int64_t out_channels = 0;
  /// The type of the sums and the output, which holds every value of the inputs' type.
  std::optional<DataType> output_dtype{};
  std::int64_t first_row = 0;  ///< In a task, the number that the bounds have for its first row.

  auto operator<=>(GroupedMatmulAttrs const&) const = default;
  static constexpr auto fields() {
    using A = GroupedMatmulAttrs;
    return std::tuple{required("out_channels", &A::out_channels), defaulted("output_dtype", &A::output_dtype),
                      defaulted("first_row", &A::first_row)};
  }
};

Status describe(GroupedMatmulAttrs const& attrs, InputShapes inputs, Signature& signature);
GroupedMatmulAttrs get_local_operator(GroupedMatmulAttrs const& attrs, InputShapes whole,
                                      TaskPieces const& task);

}  // namespace shardwise
