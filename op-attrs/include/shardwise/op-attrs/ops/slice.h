#pragma once

#include <shardwise/op-attrs/attrs.h>

namespace shardwise {

/// Python's `start:stop:step` on one dimension: negative bounds count from the end, and both are clamped.
struct SliceAttrs {
  static constexpr Label TYPE = "slice";

  std::int64_t dim = 0;
  std::int64_t start = 0;
  std::int64_t stop = 0;
  std::int64_t step = 1;

  auto operator<=>(SliceAttrs const&) const = default;
  static constexpr auto fields() {
    using A = SliceAttrs;
    return std::tuple{required("dim", &A::dim), required("start", &A::start), required("stop", &A::stop),
                      defaulted("step", &A::step)};
  }
};

Status describe(SliceAttrs const& attrs, InputShapes inputs, Signature& signature);
SliceAttrs get_local_operator(SliceAttrs const& attrs, InputShapes whole, TaskPieces const& task);

}  // namespace shardwise
