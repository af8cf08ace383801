#pragma once

#include <shardwise/op-attrs/attrs.h>

namespace shardwise {

/// ONNX's `Gather`: the indices' dimensions take the place of `dim`. Indices are not negative.
struct GatherAttrs {
  static constexpr Label TYPE = "gather";

  std::int64_t dim = 0;
  /// Set in a task that holds only the slices from this one on. Other indices then read zero.
  std::optional<std::int64_t> first_index{};

  auto operator<=>(GatherAttrs const&) const = default;
  static constexpr auto fields() {
    return std::tuple{required("dim", &GatherAttrs::dim),
                      defaulted("first_index", &GatherAttrs::first_index)};
  }
};

Status describe(GatherAttrs const& attrs, InputShapes inputs, Signature& signature);
GatherAttrs get_local_operator(GatherAttrs const& attrs, InputShapes whole, TaskPieces const& task);

/// PyTorch's `gather`: `y[i, j] = x[i, indices[i, j]]` for `dim` 1. Indices are not negative.
struct GatherElementsAttrs {
  static constexpr Label TYPE = "gather_elements";

  std::int64_t dim = 0;
  /// Set in a task that holds only the slices from this one on. Other indices then read zero.
  std::optional<std::int64_t> first_index{};

  auto operator<=>(GatherElementsAttrs const&) const = default;
  static constexpr auto fields() {
    return std::tuple{required("dim", &GatherElementsAttrs::dim),
                      defaulted("first_index", &GatherElementsAttrs::first_index)};
  }
};

Status describe(GatherElementsAttrs const& attrs, InputShapes inputs, Signature& signature);
GatherElementsAttrs get_local_operator(GatherElementsAttrs const& attrs, InputShapes whole,
                                       TaskPieces const& task);

}  // namespace shardwise
