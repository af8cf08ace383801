#pragma once

#include <shardwise/op-attrs/attrs.h>

namespace shardwise {

struct BroadcastAttrs {
  static constexpr Label TYPE = "broadcast";

  Dims dims{};  ///< The result's.

  auto operator<=>(BroadcastAttrs const&) const = default;
  static constexpr auto fields() { return std::tuple{required("dims", &BroadcastAttrs::dims)}; }
};

Status describe(BroadcastAttrs const& attrs, InputShapes inputs, Signature& signature);
BroadcastAttrs get_local_operator(BroadcastAttrs const& attrs, InputShapes whole, TaskPieces const& task);

}  // namespace shardwise
