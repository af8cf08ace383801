#pragma once

#include <shardwise/op-attrs/ops/pool.h>

namespace shardwise {

/// PyTorch's adaptive pool, whose windows are those of `Mapping::ADAPTIVE`. Otherwise it is as `PoolAttrs`.
template <int Rank>
struct AdaptivePoolAttrs {
  static_assert(Rank >= 1 && Rank <= 3);
  static constexpr Label TYPE =
      std::array<Label, 3>{"adaptive_pool_1d", "adaptive_pool_2d", "adaptive_pool_3d"}[Rank - 1];

  PoolOp pool_type = PoolOp::MAX;
  PerAxis<Rank> output_size{};
  Layout layout = Layout::CHANNELS_FIRST;
  std::optional<double> p{};
  bool return_indices = false;
  /// Set in a task. Windows, divisors and indices are then the whole's. Of an axis's only window it may hold
  /// just some elements, and pools those.
  std::optional<Part<PerAxis<Rank>>> part{};

  auto operator<=>(AdaptivePoolAttrs const&) const = default;
  static constexpr auto fields() {
    using A = AdaptivePoolAttrs;
    return std::tuple{required("pool_type", &A::pool_type),
                      required("output_size", &A::output_size),
                      defaulted("layout", &A::layout),
                      defaulted("p", &A::p),
                      defaulted("return_indices", &A::return_indices),
                      defaulted("part", &A::part)};
  }
};

using AdaptivePool1DAttrs = AdaptivePoolAttrs<1>;
using AdaptivePool2DAttrs = AdaptivePoolAttrs<2>;
using AdaptivePool3DAttrs = AdaptivePoolAttrs<3>;

template <int Rank>
Status describe(AdaptivePoolAttrs<Rank> const& attrs, InputShapes inputs, Signature& signature);
template <int Rank>
AdaptivePoolAttrs<Rank> get_local_operator(AdaptivePoolAttrs<Rank> const& attrs, InputShapes whole,
                                           TaskPieces const& task);

}  // namespace shardwise
