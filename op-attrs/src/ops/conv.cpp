#include <shardwise/op-attrs/ops/conv.h>

#include <shardwise/op-attrs/describing.h>

#include "window_inline.h"

namespace shardwise {
namespace {

enum { X, KERNEL, BIAS };

Status check_channels(InputShape x, int dim, std::int64_t out_channels, std::int64_t groups) {
  SHARDWISE_TRY(require_numeric(x, "x"));
  SHARDWISE_TRY(require_at_least("out_channels", out_channels, 1));
  SHARDWISE_TRY(require_at_least("groups", groups, 1));
  if (groups > 1 && out_channels % groups != 0) {
    return refuse(Problem::ATTRIBUTE_NOT_A_MULTIPLE, "out_channels", out_channels, groups);
  }
  if (groups > 1 && x.size(dim) % groups != 0) {
    return refuse_at({"x", X, dim}, Problem::SIZE_NOT_A_MULTIPLE, "groups", x.size(dim), groups);
  }
  return {};
}

/// A transposed convolution differs only in its windows, and in which channels its kernel lists first.
template <int Rank, typename Attrs>
Status describe_convolution(Attrs const& attrs, bool transposed, InputShapes inputs, Signature& signature) {
  InputShape const x = inputs[X];
  SHARDWISE_TRY(require_inputs(inputs, 1, attrs.use_bias ? 2 : 1));
  SHARDWISE_TRY(require_rank(x, "x", Rank + 2));
  SHARDWISE_TRY(require_known("layout", attrs.layout));
  int const channels = get_channels_dim(attrs.layout, Rank);
  SHARDWISE_TRY(check_channels(x, channels, attrs.out_channels, attrs.groups));
  SHARDWISE_ASSIGN(DataType const dtype, get_widened_dtype(x.dtype(), attrs.output_dtype));

  Axes& image = signature.input("x", x.dtype());
  Axes& kernel = signature.weight("kernel", x.dtype());
  Axes& result = signature.output("y", dtype);
  Axis const batch = signature.carried("batch", x.size(0));
  Axis in;
  Axis out;
  if (attrs.groups == 1) {
    out = signature.carried("out_channels", attrs.out_channels);
    in = signature.summed("in_channels", x.size(channels), {BIAS});
    kernel.append({transposed ? in : out, transposed ? out : in});
    signature.copies_become = out.factor;
    signature.operations_per_point = 2;
  } else {
    Axis const groups = signature.grouped("groups", attrs.groups);
    in = groups.resized(x.size(channels));
    out = groups.resized(attrs.out_channels);
    Axis const listed_first = transposed ? in : out;
    kernel.append({listed_first, signature.whole("in_group", (transposed ? out : in).size / attrs.groups)});
    signature.operations_per_point =
        2 * static_cast<double>(listed_first.size) / static_cast<double>(attrs.groups);
  }
  auto const add = [&](WindowedAxes const& axes) {
    image.push_back(axes.input);
    result.push_back(axes.output);
  };
  add(on_both_sides(batch));
  if (channels == 1) {
    add({in, out});
  }
  for (int axis = 0; axis < Rank; ++axis) {
    Label const& name = get_spatial_name(Rank, axis);
    Window const window = attrs.window(axis);
    std::int64_t const size = x.size(get_first_spatial_dim(attrs.layout) + axis);
    SHARDWISE_ASSIGN(std::int64_t const output_size, count_windows(window, size, name));
    add(signature.windowed(name, window, size, output_size));
    kernel.push_back(signature.whole("taps", window.kernel));
  }
  if (channels != 1) {
    add({in, out});
  }
  if (attrs.use_bias) {
    signature.weight("bias", dtype).append({out});
  }

  signature.linear_in({X, BIAS});
  signature.linear_in({KERNEL, BIAS});
  return fuse_activation(signature, attrs.activation, dtype);
}

template <int Rank, typename Attrs>
Attrs localize_convolution(Attrs const& attrs, InputShapes whole, TaskPieces const& task) {
  Box const& outputs = task.outputs[0].box;
  Attrs local = attrs;
  local.out_channels = outputs[get_channels_dim(attrs.layout, Rank)].size();
  if (attrs.groups > 1) {
    local.groups = local.out_channels / (attrs.out_channels / attrs.groups);
  }
  for (int axis = 0; axis < Rank; ++axis) {
    int const dim = get_first_spatial_dim(attrs.layout) + axis;
    local.padding[axis] =
        get_local_window(attrs.window(axis), whole[X].size(dim), outputs[dim], task.reads[X][dim]).padding;
  }
  return local;
}

}  // namespace

template <int Rank>
Status describe(ConvAttrs<Rank> const& attrs, InputShapes inputs, Signature& signature) {
  return describe_convolution<Rank>(attrs, false, inputs, signature);
}

template <int Rank>
Status describe(ConvTransposeAttrs<Rank> const& attrs, InputShapes inputs, Signature& signature) {
  for (int axis = 0; axis < Rank; ++axis) {
    SHARDWISE_TRY(require_at_least("output_padding", attrs.output_padding[axis], 0));
    if (attrs.output_padding[axis] >= MAX_WINDOW_SPAN || attrs.padding[axis].after <= -MAX_WINDOW_SPAN) {
      return refuse(Problem::OVER_LIMIT, "a windowed axis", MAX_WINDOW_SPAN);
    }
  }
  return describe_convolution<Rank>(attrs, true, inputs, signature);
}

template <int Rank>
ConvAttrs<Rank> get_local_operator(ConvAttrs<Rank> const& attrs, InputShapes whole, TaskPieces const& task) {
  return localize_convolution<Rank>(attrs, whole, task);
}

template <int Rank>
ConvTransposeAttrs<Rank> get_local_operator(ConvTransposeAttrs<Rank> const& attrs, InputShapes whole,
                                            TaskPieces const& task) {
  ConvTransposeAttrs<Rank> local = localize_convolution<Rank>(attrs, whole, task);
  // Frameworks spell negative trailing padding as output padding.
  for (int axis = 0; axis < Rank; ++axis) {
    local.output_padding[axis] = std::max<std::int64_t>(-local.padding[axis].after, 0);
    local.padding[axis].after += local.output_padding[axis];
  }
  return local;
}

#define SHARDWISE_INSTANTIATE(Attrs)                               \
  template Status describe(Attrs const&, InputShapes, Signature&); \
  template Attrs get_local_operator(Attrs const&, InputShapes, TaskPieces const&)

SHARDWISE_INSTANTIATE(Conv1DAttrs);
SHARDWISE_INSTANTIATE(Conv2DAttrs);
SHARDWISE_INSTANTIATE(Conv3DAttrs);
SHARDWISE_INSTANTIATE(ConvTranspose1DAttrs);
SHARDWISE_INSTANTIATE(ConvTranspose2DAttrs);
SHARDWISE_INSTANTIATE(ConvTranspose3DAttrs);
#undef SHARDWISE_INSTANTIATE

}  // namespace shardwise
