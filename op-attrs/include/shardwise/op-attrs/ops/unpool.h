#pragma once

#include <shardwise/op-attrs/attrs.h>

namespace shardwise {

/// Takes `x` and the i64 `indices` of the max pool that has these attributes. It puts each element at its
/// index in a plane of zeros. Of several with one index, the last in row-major order stays. An index that
/// lies outside the extent of its own window, as none from that pool does, is an error.
template <int Rank>
struct MaxUnpoolAttrs {
  static_assert(Rank >= 1 && Rank <= 3);
  static constexpr Label TYPE =
      std::array<Label, 3>{"max_unpool_1d", "max_unpool_2d", "max_unpool_3d"}[Rank - 1];

  PerAxis<Rank> kernel{};
  PerAxis<Rank> stride{};
  Paddings<Rank> padding{};
  PerAxis<Rank> dilation = 1;
  /// By default the least size that the pool would turn into the input's.
  std::optional<PerAxis<Rank>> output_size{};
  Layout layout = Layout::CHANNELS_FIRST;
  /// Set in a task. Windows and indices are then the whole's, and it skips those that lie outside its output.
  std::optional<Part<PerAxis<Rank>>> part{};

  constexpr Window window(int axis) const {
    return {.kernel = kernel[axis],
            .stride = stride[axis],
            .dilation = dilation[axis],
            .padding = padding[axis],
            .transposed = true};
  }

  auto operator<=>(MaxUnpoolAttrs const&) const = default;
  static constexpr auto fields() {
    using A = MaxUnpoolAttrs;
    return std::tuple{required("kernel", &A::kernel),
                      required("stride", &A::stride),
                      defaulted("padding", &A::padding),
                      defaulted("dilation", &A::dilation),
                      defaulted("output_size", &A::output_size),
                      defaulted("layout", &A::layout),
                      defaulted("part", &A::part)};
  }
};

using MaxUnpool1DAttrs = MaxUnpoolAttrs<1>;
using MaxUnpool2DAttrs = MaxUnpoolAttrs<2>;
using MaxUnpool3DAttrs = MaxUnpoolAttrs<3>;

template <int Rank>
Status describe(MaxUnpoolAttrs<Rank> const& attrs, InputShapes inputs, Signature& signature);
template <int Rank>
MaxUnpoolAttrs<Rank> get_local_operator(MaxUnpoolAttrs<Rank> const& attrs, InputShapes whole,
                                        TaskPieces const& task);

}  // namespace shardwise
