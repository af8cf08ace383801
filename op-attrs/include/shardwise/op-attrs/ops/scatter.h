#pragma once

#include <shardwise/op-attrs/attrs.h>

namespace shardwise {

/// PyTorch's `scatter` and `scatter_add`. It takes `x`, `indices` and `updates` of one rank, and for `dim` 1
/// gives `x` with `y[i, indices[i, j]] = updates[i, j]`. The indices broadcast to the updates, so it also
/// places whole rows. They are not negative. Of several updates to one place, the last stays.
struct ScatterAttrs {
  static constexpr Label TYPE = "scatter";

  std::int64_t dim = 0;
  bool add = false;  ///< Adds every update instead.
  /// Set in a task that holds only the slices from this one on. It skips other indices.
  std::optional<std::int64_t> first_index{};

  auto operator<=>(ScatterAttrs const&) const = default;
  static constexpr auto fields() {
    using A = ScatterAttrs;
    return std::tuple{required("dim", &A::dim), defaulted("add", &A::add),
                      defaulted("first_index", &A::first_index)};
  }
};

Status describe(ScatterAttrs const& attrs, InputShapes inputs, Signature& signature);
ScatterAttrs get_local_operator(ScatterAttrs const& attrs, InputShapes whole, TaskPieces const& task);

}  // namespace shardwise
