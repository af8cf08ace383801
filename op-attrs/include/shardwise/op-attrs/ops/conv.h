#pragma once

#include <shardwise/op-attrs/attrs.h>

namespace shardwise {

/// `x[batch, in, ...]`, `kernel[out, in / groups, ...]` and `bias[out]` give `y[batch, out, ...]`.
template <int Rank>
struct ConvAttrs {
  static_assert(Rank >= 1 && Rank <= 3);
  static constexpr Label TYPE = std::array<Label, 3>{"conv_1d", "conv_2d", "conv_3d"}[Rank - 1];

  std::int64_t out_channels = 0;
  PerAxis<Rank> kernel{};
  PerAxis<Rank> stride = 1;
  Paddings<Rank> padding{};
  PerAxis<Rank> dilation = 1;
  std::int64_t groups = 1;  ///< Equal to the input's channels in a depthwise convolution.
  bool use_bias = false;
  std::optional<Activation> activation{};
  Layout layout = Layout::CHANNELS_FIRST;  ///< Of the input and the output, never of the kernel.
  /// The type of the sums, the bias and the output, which holds every value of the inputs' type.
  std::optional<DataType> output_dtype{};

  constexpr Window window(int axis) const {
    return {kernel[axis], stride[axis], dilation[axis], padding[axis]};
  }

  auto operator<=>(ConvAttrs const&) const = default;
  static constexpr auto fields() {
    using A = ConvAttrs;
    return std::tuple{required("out_channels", &A::out_channels),
                      required("kernel", &A::kernel),
                      defaulted("stride", &A::stride),
                      defaulted("padding", &A::padding),
                      defaulted("dilation", &A::dilation),
                      defaulted("groups", &A::groups),
                      required("use_bias", &A::use_bias),
                      defaulted("activation", &A::activation),
                      defaulted("layout", &A::layout),
                      defaulted("output_dtype", &A::output_dtype)};
  }
};

using Conv1DAttrs = ConvAttrs<1>;
using Conv2DAttrs = ConvAttrs<2>;
using Conv3DAttrs = ConvAttrs<3>;

template <int Rank>
Status describe(ConvAttrs<Rank> const& attrs, InputShapes inputs, Signature& signature);
template <int Rank>
ConvAttrs<Rank> get_local_operator(ConvAttrs<Rank> const& attrs, InputShapes whole, TaskPieces const& task);

/// The adjoint of a convolution, as in PyTorch and ONNX, with `kernel[in, out / groups, ...]`.
template <int Rank>
struct ConvTransposeAttrs {
  static_assert(Rank >= 1 && Rank <= 3);
  static constexpr Label TYPE =
      std::array<Label, 3>{"conv_transpose_1d", "conv_transpose_2d", "conv_transpose_3d"}[Rank - 1];

  std::int64_t out_channels = 0;
  PerAxis<Rank> kernel{};
  PerAxis<Rank> stride = 1;
  /// Cropped from the output. Negative padding adds outputs that hold only the bias.
  Paddings<Rank> padding{};
  PerAxis<Rank> output_padding{};  ///< Added at the end of the output.
  PerAxis<Rank> dilation = 1;
  std::int64_t groups = 1;  ///< Equal to the input's channels in a depthwise convolution.
  bool use_bias = false;
  std::optional<Activation> activation{};

  Layout layout = Layout::CHANNELS_FIRST;  ///< Of the input and the output, never of the kernel.
  /// The type of the sums, the bias and the output, which holds every value of the inputs' type.
  std::optional<DataType> output_dtype{};

  /// Of attributes that a query accepted.
  constexpr Window window(int axis) const {
    return {.kernel = kernel[axis],
            .stride = stride[axis],
            .dilation = dilation[axis],
            .padding = {padding[axis].before, padding[axis].after - output_padding[axis]},
            .transposed = true};
  }

  auto operator<=>(ConvTransposeAttrs const&) const = default;
  static constexpr auto fields() {
    using A = ConvTransposeAttrs;
    return std::tuple{required("out_channels", &A::out_channels),
                      required("kernel", &A::kernel),
                      defaulted("stride", &A::stride),
                      defaulted("padding", &A::padding),
                      defaulted("output_padding", &A::output_padding),
                      defaulted("dilation", &A::dilation),
                      defaulted("groups", &A::groups),
                      required("use_bias", &A::use_bias),
                      defaulted("activation", &A::activation),
                      defaulted("layout", &A::layout),
                      defaulted("output_dtype", &A::output_dtype)};
  }
};

using ConvTranspose1DAttrs = ConvTransposeAttrs<1>;
using ConvTranspose2DAttrs = ConvTransposeAttrs<2>;
using ConvTranspose3DAttrs = ConvTransposeAttrs<3>;

template <int Rank>
Status describe(ConvTransposeAttrs<Rank> const& attrs, InputShapes inputs, Signature& signature);
template <int Rank>
ConvTransposeAttrs<Rank> get_local_operator(ConvTransposeAttrs<Rank> const& attrs, InputShapes whole,
                                            TaskPieces const& task);

}  // namespace shardwise
