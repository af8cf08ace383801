#pragma once

#include <shardwise/op-attrs/attrs.h>

namespace shardwise {

/// As in PyTorch's `interpolate`: cubic has the coefficient -0.75, and nothing is antialiased.
enum class ResizeMode : std::uint8_t { NEAREST, LINEAR, CUBIC, NEAREST_EXACT };

constexpr auto enum_names(ResizeMode) {
  return make_names("nearest", "linear", "cubic", "nearest_exact");
}

/// Resamples the spatial dimensions, one after another. Linear and cubic take floating-point types only.
struct ResizeAttrs {
  static constexpr Label TYPE = "resize";

  Dims sizes{};  ///< Of the output's spatial dimensions.
  ResizeMode mode = ResizeMode::NEAREST;
  bool align_corners = false;  ///< Of linear and cubic only.
  Layout layout = Layout::CHANNELS_FIRST;
  /// Set in a task, whose coordinates are then the whole's. An axis that keeps its size there is copied.
  std::optional<Part<Dims>> part{};

  Mapping mapping() const;

  auto operator<=>(ResizeAttrs const&) const = default;
  static constexpr auto fields() {
    using A = ResizeAttrs;
    return std::tuple{required("sizes", &A::sizes), defaulted("mode", &A::mode),
                      defaulted("align_corners", &A::align_corners), defaulted("layout", &A::layout),
                      defaulted("part", &A::part)};
  }
};

Status describe(ResizeAttrs const& attrs, InputShapes inputs, Signature& signature);
ResizeAttrs get_local_operator(ResizeAttrs const& attrs, InputShapes whole, TaskPieces const& task);

}  // namespace shardwise
