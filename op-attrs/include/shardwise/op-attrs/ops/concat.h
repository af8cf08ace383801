#pragma once

#include <shardwise/op-attrs/attrs.h>

namespace shardwise {

/// Takes any number of inputs.
struct ConcatAttrs {
  static constexpr Label TYPE = "concat";

  std::int64_t dim = 0;

  auto operator<=>(ConcatAttrs const&) const = default;
  static constexpr auto fields() { return std::tuple{required("dim", &ConcatAttrs::dim)}; }
};

Status describe(ConcatAttrs const& attrs, InputShapes inputs, Signature& signature);

/// The inverse of a concatenation.
struct SplitAttrs {
  static constexpr Label TYPE = "split";

  std::int64_t dim = 0;
  std::vector<std::int64_t> sizes{};

  auto operator<=>(SplitAttrs const&) const = default;
  static constexpr auto fields() {
    return std::tuple{required("dim", &SplitAttrs::dim), required("sizes", &SplitAttrs::sizes)};
  }
};

Status describe(SplitAttrs const& attrs, InputShapes inputs, Signature& signature);
SplitAttrs get_local_operator(SplitAttrs const& attrs, InputShapes whole, TaskPieces const& task);

}  // namespace shardwise
