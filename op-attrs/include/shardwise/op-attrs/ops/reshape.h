#pragma once

#include <shardwise/op-attrs/attrs.h>

namespace shardwise {

struct ReshapeAttrs {
  static constexpr Label TYPE = "reshape";

  Dims dims{};  ///< One may be -1, for whatever is left.

  auto operator<=>(ReshapeAttrs const&) const = default;
  static constexpr auto fields() { return std::tuple{required("dims", &ReshapeAttrs::dims)}; }
};

Status describe(ReshapeAttrs const& attrs, InputShapes inputs, Signature& signature);
ReshapeAttrs get_local_operator(ReshapeAttrs const& attrs, InputShapes whole, TaskPieces const& task);

/// Merges the dimensions from `start_dim` to `end_dim`, both included.
struct FlatAttrs {
  static constexpr Label TYPE = "flat";

  std::int64_t start_dim = 1;
  std::int64_t end_dim = -1;

  auto operator<=>(FlatAttrs const&) const = default;
  static constexpr auto fields() {
    return std::tuple{defaulted("start_dim", &FlatAttrs::start_dim),
                      defaulted("end_dim", &FlatAttrs::end_dim)};
  }
};

Status describe(FlatAttrs const& attrs, InputShapes inputs, Signature& signature);

}  // namespace shardwise
