#pragma once

#include "makers/maker.h"

namespace shardwise::testing {

class WindowMaker : public Maker {
 public:
  using Maker::Maker;

  template <int Rank>
  Shapes make(PoolAttrs<Rank>& attrs) {
    draw_pooling(attrs);
    attrs.ceil_mode = draws_.chance();
    attrs.count_include_pad = draws_.chance();
    attrs.activation = activation();
    std::optional<std::int64_t> const divisor = sometimes(draws_.between(1, 5), 4);
    attrs.divisor_override = attrs.pool_type == PoolOp::AVG ? divisor : std::nullopt;
    attrs.output_dtype = wider_dtype();
    Dims const spatial = windows<Rank>(attrs);
    for (int axis = 0; axis < Rank; ++axis) {
      if (draws_.chance(5)) {
        // One window over the whole axis, or all but its end.
        std::int64_t const padded = attrs.padding[axis].before + spatial[axis] + attrs.padding[axis].after;
        attrs.kernel[axis] =
            ceil_div(padded - (is_generic_ ? 0 : draws_.between(0, 1)), attrs.dilation[axis]);
        attrs.stride[axis] = std::max(attrs.stride[axis], padded - attrs.window(axis).extent() + 1);
      }
    }
    return {images(attrs.layout, few(), spatial)};
  }

  template <int Rank>
  Shapes make(AdaptivePoolAttrs<Rank>& attrs) {
    draw_pooling(attrs);
    Dims spatial;
    for (std::int64_t& outputs : attrs.output_size) {
      spatial.push_back(spatial_size(Rank));
      outputs = draws_.chance(4) ? 1 : draws_.between(1, spatial.back() + (is_generic_ ? -1 : 3));
    }
    return {images(attrs.layout, few(), spatial)};
  }

  template <int Rank>
  Shapes make(MaxUnpoolAttrs<Rank>& attrs) {
    attrs.layout = draws_.enumerator<Layout>();
    Dims const unpooled = windows<Rank>(attrs);
    Dims pooled;
    for (int axis = 0; axis < Rank; ++axis) {
      Window window = attrs.window(axis);
      window.transposed = false;
      pooled.push_back(get_output_size(window, unpooled[axis]).value_or(0));
    }
    if (draws_.chance()) {
      std::copy(unpooled.begin(), unpooled.end(), attrs.output_size.emplace().begin());
    }
    TensorShape const x = images(attrs.layout, few(), pooled);
    return {x, {x.dims, DataType::I64}};
  }

  template <int Rank>
  Shapes make(ConvAttrs<Rank>& attrs) {
    return convolution(attrs, windows<Rank>(attrs));
  }

  template <int Rank>
  Shapes make(ConvTransposeAttrs<Rank>& attrs) {
    Dims spatial = windows<Rank>(attrs);
    for (int axis = 0; axis < Rank; ++axis) {
      attrs.output_padding[axis] = draws_.between(0, attrs.stride[axis] - 1);
      spatial[axis] = std::min<std::int64_t>(spatial[axis], Rank == 1 ? 12 : 5);
    }
    return convolution(attrs, spatial);
  }

  Shapes make(ResizeAttrs& attrs) {
    attrs.mode = draws_.enumerator<ResizeMode>();
    attrs.align_corners =
        (attrs.mode == ResizeMode::LINEAR || attrs.mode == ResizeMode::CUBIC) && draws_.chance();
    attrs.layout = draws_.enumerator<Layout>();
    Dims spatial;
    for (int const rank = draws_.among({1, 1, 2, 2, 3}); spatial.size() < rank;) {
      spatial.push_back(spatial_size(rank));
      attrs.sizes.push_back(draws_.chance(4) ? 2 * spatial.back() : spatial_size(rank));
    }
    return {images(attrs.layout, few(), spatial)};
  }

  Shapes make(PadAttrs& attrs) {
    attrs.mode = draws_.enumerator<PadMode>();
    attrs.value = attrs.mode == PadMode::CONSTANT && draws_.chance() ? 1 : 0;
    TensorShape const x = tensor(1, 3);
    auto const side = [&] { return !is_generic_ && draws_.chance(10) ? -1 : draws_.between(0, 3); };
    attrs.padding = x.dims.map([&](std::int64_t) {
      return draws_.chance() ? Padding{side(), side()} : Padding{};
    });
    return {x};
  }

  Shapes make(RollAttrs& attrs) {
    attrs.shift = (is_generic_ ? draws_.between(1, 4) : draws_.between(0, 9));
    attrs.shift *= draws_.among({1, -1});
    return along(attrs.dim);
  }

 private:
  std::int64_t spatial_size(int rank) const {
    return draws_.between(is_generic_ ? 5 : 1, rank == 1 ? 24 : (rank == 2 ? 9 : 5));
  }

  TensorShape images(Layout layout, std::int64_t channels, Dims const& spatial) const {
    Dims dims{few()};
    return {layout == Layout::CHANNELS_FIRST ? dims.append({channels}).append(spatial)
                                             : dims.append(spatial).append({channels}),
            dtype_};
  }

  template <typename Attrs>
  void draw_pooling(Attrs& attrs) const {
    attrs.pool_type = draws_.enumerator<PoolOp>();
    attrs.layout = draws_.enumerator<Layout>();
    // Drawn for every type, so that the type can shrink and leave the later draws in their places.
    std::optional<double> const p = sometimes(draws_.among({1.0, 1.5, 3.0}), 2);
    attrs.p = attrs.pool_type == PoolOp::LP ? p : std::nullopt;
    attrs.return_indices =
        draws_.chance() && (attrs.pool_type == PoolOp::MAX || attrs.pool_type == PoolOp::MIN);
  }

  /// Returns the spatial sizes.
  template <int Rank, typename Attrs>
  Dims windows(Attrs& attrs) const {
    Dims sizes;
    for (int axis = 0; axis < Rank; ++axis) {
      Window window = draw_window(draws_, Rank == 1 ? 4 : (Rank == 2 ? 3 : 2));
      if (is_generic_) {
        window.kernel = std::max<std::int64_t>(window.kernel, 2);
        window.padding = {std::min(window.padding.before, window.kernel - 1),
                          std::min(window.padding.after, window.kernel - 1)};
      }
      attrs.kernel[axis] = window.kernel;
      attrs.stride[axis] = window.stride;
      attrs.dilation[axis] = window.dilation;
      attrs.padding[axis] = window.padding;
      sizes.push_back(spatial_size(Rank));
    }
    return sizes;
  }

  template <typename Attrs>
  Shapes convolution(Attrs& attrs, Dims const& spatial) const {
    attrs.groups = draws_.chance() ? draws_.between(2, spatial.size() == 3 ? 2 : 4) : 1;
    auto const channels = [&] { return attrs.groups * (attrs.groups > 1 ? draws_.between(1, 2) : few()); };
    attrs.out_channels = channels();
    attrs.use_bias = draws_.chance();
    attrs.activation = activation();
    attrs.layout = draws_.enumerator<Layout>();
    attrs.output_dtype = wider_dtype();
    return {images(attrs.layout, channels(), spatial)};
  }
};

}  // namespace shardwise::testing
