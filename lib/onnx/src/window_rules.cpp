#include <fmt/format.h>

#include <shardwise/op-attrs/infer.h>

#include "rules.h"

namespace shardwise::onnx_reader {
namespace {

Integers get_per_axis(Call const& call, std::string_view name, Integers const& fallback) {
  Integers values = call.integers(name, fallback);
  if (values.size() != fallback.size()) {
    reject_attribute(fmt::format("{} must have {} values, but has {}", name, fallback.size(), values.size()));
  }
  return values;
}

/// What a transposed convolution crops from axis `axis` to reach `output_shape`, or else to scale by its
/// stride.
Padding get_cropping(Call const& call, Window window, std::size_t axis) {
  Integers const zeros(call.input(0).rank() - 2, 0);
  std::int64_t const size = call.input(0).size(static_cast<int>(2 + axis));
  window.transposed = true;
  std::int64_t const whole = unwrap(get_output_size(window, size));
  auto const get_bounded = [&](std::string_view name) {
    return std::clamp(get_per_axis(call, name, zeros)[axis], -MAX_WINDOW_SPAN, MAX_WINDOW_SPAN);
  };
  std::int64_t const wanted =
      call.find("output_shape") != nullptr ? get_bounded("output_shape") : size * window.stride;
  std::int64_t const total = whole + get_bounded("output_padding") - wanted;
  // Outputs that no input reaches go at the end.
  std::int64_t const before = total < 0                                   ? 0
                              : call.text("auto_pad", "") == "SAME_UPPER" ? total / 2
                                                                          : total - total / 2;
  return {before, total - before};
}

template <typename Attrs>
Attrs with_windows(std::vector<Window> const& windows) {
  Attrs attrs;
  for (std::size_t axis = 0; axis < attrs.kernel.size(); ++axis) {
    attrs.kernel[axis] = windows[axis].kernel;
    attrs.stride[axis] = windows[axis].stride;
    attrs.dilation[axis] = windows[axis].dilation;
    attrs.padding[axis] = windows[axis].padding;
  }
  return attrs;
}

/// `Attrs` of the windows' rank, which is 1 to 3, after `complete` has set its other members.
template <template <int> typename Attrs, typename Complete>
Operator make_windowed(std::vector<Window> const& windows, Complete const& complete) {
  auto const make = [&](auto attrs) {
    complete(attrs);
    return Operator{attrs};
  };
  return windows.size() == 1   ? make(with_windows<Attrs<1>>(windows))
         : windows.size() == 2 ? make(with_windows<Attrs<2>>(windows))
                               : make(with_windows<Attrs<3>>(windows));
}

template <template <int> typename Attrs>
Value convolve(Call const& call, Values const& inputs) {
  Value const& x = inputs[0];
  Value const& kernel = inputs[1];
  if (x.rank() < 3 || x.rank() > 5 || kernel.rank() != x.rank()) {
    reject_shape(
        fmt::format("{} and the kernel {} must have one rank, from 3 to 5", x.shape(), kernel.shape()));
  }
  std::vector<Window> const windows =
      get_windows(call, x, {kernel.shape().dims.begin() + 2, kernel.shape().dims.end()});
  auto const complete = [&](auto& attrs) {
    attrs.groups = call.integer("group", 1);
    attrs.use_bias = inputs.size() > 2;
    attrs.out_channels = kernel.size(0);
    if constexpr (requires { attrs.output_padding; }) {
      // More groups than channels are refused by the rules; the product must only not overflow first.
      attrs.out_channels = kernel.size(1) * std::max<std::int64_t>(1, std::min(attrs.groups, kernel.size(0)));
      Integers const added = get_per_axis(call, "output_padding", Integers(windows.size(), 0));
      std::copy(added.begin(), added.end(), attrs.output_padding.begin());
    }
  };
  return call.builder.apply(make_windowed<Attrs>(windows, complete), inputs);
}

/// An input, a kernel and perhaps a bias.
Values get_convolved(Call const& call) {
  Values inputs{call.input(0), call.input(1)};
  if (call.has_input(2)) {
    inputs.push_back(call.input(2));
  }
  return inputs;
}

template <template <int> typename Attrs>
Values convolution(Call const& call) {
  return {convolve<Attrs>(call, get_convolved(call))};
}

/// Each output sees only earlier inputs, which start with the state or with zeros.
Values causal_conv(Call const& call) {
  Builder& builder = call.builder;
  Value const& x = get_input_of_rank(call, 0, 3, 3);
  Window window{get_input_of_rank(call, 1, 3, 3).size(2), 1, call.integer("dilation", 1)};
  if (window.kernel < 1 || window.dilation < 1 || window.dilation > MAX_WINDOW_SPAN / window.kernel) {
    reject_attribute(
        fmt::format("a kernel of {} cannot have the dilation {}", window.kernel, window.dilation));
  }
  std::int64_t const reach = (window.kernel - 1) * window.dilation;
  Value const zeros = builder.make_filled(make_shape({x.size(0), x.size(1), reach}, x.dtype()), 0);
  if (call.has_input(3) && call.input(3).shape() != zeros.shape()) {
    reject_shape(fmt::format("the state is {}, but must be {}", call.input(3).shape(), zeros.shape()));
  }
  Value const history = join(builder, {call.has_input(3) ? call.input(3) : zeros, x}, 2);
  Values inputs = get_convolved(call);
  inputs[0] = call.has_input(3) ? history : x;
  window.padding.before = call.has_input(3) ? 0 : reach;
  Operator const op = make_windowed<ConvAttrs>({window}, [&](auto& attrs) {
    attrs.out_channels = attrs.groups = x.size(1);
    attrs.use_bias = inputs.size() > 2;
  });
  Value const y = x.is_empty() ? x : builder.apply(op, inputs);
  return {call.text("activation", "none") == "none" ? y : apply_unary(builder, UnaryOp::SILU, y),
          slice_dim(builder, history, 2, x.size(2), history.size(2))};
}

std::vector<Window> get_pool_windows(Call const& call) {
  return get_windows(call, call.input(0), Integers(get_input_of_rank(call, 0, 3, 5).rank() - 2, 0));
}

double get_power(Call const& call) {
  std::int64_t const p = call.integer("p", 2);
  if (p < 1) {
    reject_attribute(fmt::format("p is {}, but must be at least 1", p));
  }
  return static_cast<double>(p);
}

template <PoolOp Type>
Values pool(Call const& call) {
  std::vector<Window> const windows = get_pool_windows(call);
  auto const complete = [&](auto& attrs) {
    attrs.pool_type = Type;
    attrs.ceil_mode = windows[0].ceil_mode;
    attrs.count_include_pad = call.integer("count_include_pad", 0) != 0;
    attrs.p = Type == PoolOp::LP ? std::optional{get_power(call)} : std::nullopt;
    attrs.return_indices = Type == PoolOp::MAX && call.is_output_read(1);
  };
  return call.builder.apply_all(make_windowed<PoolAttrs>(windows, complete), {call.input(0)});
}

/// The elements of one channel of one sample.
std::int64_t get_plane_size(TensorShape const& shape) {
  return get_num_elements(shape) / shape.dims[0] / shape.dims[1];
}

/// Positions in a plane of `x`, from row-major order.
Value to_column_major(Builder& builder, Value const& positions, Value const& x) {
  std::optional<Value> result;
  std::int64_t inner = get_plane_size(x.shape());
  std::int64_t outer = 1;
  for (int dim = 2; dim < x.rank(); outer *= x.size(dim++)) {
    inner /= x.size(dim);
    Value term = apply_scalar(builder, BinaryOp::DIV, positions, static_cast<double>(inner));
    term = apply_scalar(builder, BinaryOp::MOD, term, static_cast<double>(x.size(dim)));
    term = apply_scalar(builder, BinaryOp::MUL, term, static_cast<double>(outer));
    result = result ? apply_binary(builder, BinaryOp::ADD, *result, term) : term;
  }
  return result.value_or(positions);
}

/// ONNX counts positions through the whole tensor, and the library within a plane.
Values max_pool(Call const& call) {
  Builder& builder = call.builder;
  Values outputs = pool<PoolOp::MAX>(call);
  if (!call.is_output_read(1)) {
    return {outputs[0], builder.make_side_output({outputs[0].shape().dims, DataType::I64})};
  }
  Value const& x = call.input(0);
  Value const positions =
      call.integer("storage_order", 0) == 0 ? outputs[1] : to_column_major(builder, outputs[1], x);
  Integers planes(x.rank(), 1);
  std::copy_n(x.shape().dims.begin(), 2, planes.begin());
  Value const starts = builder.make_range(x.size(0) * x.size(1), DataType::I64, 0,
                                          static_cast<double>(get_plane_size(x.shape())));
  outputs[1] = apply_binary(builder, BinaryOp::ADD, positions, builder.reshape(starts, planes));
  builder.pool_positions[outputs[1]] = {positions, get_plane_size(x.shape())};
  return outputs;
}

/// With an `output_shape` the indices count through that shape, as in ONNX Runtime.
Values max_unpool(Call const& call) {
  Builder& builder = call.builder;
  std::vector<Window> const windows = get_pool_windows(call);
  Value const& x = call.input(0);
  Integers const wanted = call.has_input(2) ? call.input_integers(2) : Integers{};
  if (call.has_input(2) &&
      (std::ssize(wanted) != x.rank() || wanted[0] != x.size(0) || wanted[1] != x.size(1))) {
    reject_shape(fmt::format("output_shape must have the rank, the batch and the channels of {}", x.shape()));
  }
  Operator const op = make_windowed<MaxUnpoolAttrs>(windows, [&](auto& attrs) {
    if (!wanted.empty()) {
      std::copy(wanted.begin() + 2, wanted.end(), attrs.output_size.emplace().begin());
    }
  });
  Value const& indices = call.input(1);
  std::int64_t const plane = get_plane_size(unwrap(get_output_shape(op, x.shape(), indices.shape())));
  auto const known = builder.pool_positions.find(indices);
  Value const positions = known != builder.pool_positions.end() && known->second.plane_size == plane
                              ? known->second.within_plane
                              : apply_scalar(builder, BinaryOp::MOD, indices, static_cast<double>(plane));
  return {builder.apply(op, {x, positions})};
}

template <ReduceOp Function>
Values global_pool(Call const& call) {
  Value const& x = get_input_of_rank(call, 0, 3, MAX_RANK);
  return {call.builder.apply(ReduceAttrs{Function, get_dims_from(2, x.rank()), true}, {x})};
}

Values global_norm_pool(Call const& call) {
  Builder& builder = call.builder;
  Value const& x = get_input_of_rank(call, 0, 3, MAX_RANK);
  // A pool has at most three axes, so any further ones join the third.
  Value const merged = merge_dims_from(builder, x, 4);
  std::vector<Window> windows;
  std::transform(merged.shape().dims.begin() + 2, merged.shape().dims.end(), std::back_inserter(windows),
                 [](std::int64_t size) { return Window{.kernel = size}; });
  Operator const op = make_windowed<PoolAttrs>(windows, [&](auto& attrs) {
    attrs.pool_type = PoolOp::LP;
    attrs.p = get_power(call);
  });
  Integers dims{x.size(0), x.size(1)};
  dims.resize(x.rank(), 1);
  return {builder.reshape(builder.apply(op, {merged}), dims)};
}

/// The sum of the squares around each channel is a pool, to which the channels are one more spatial axis.
Values local_response_norm(Call const& call) {
  Builder& builder = call.builder;
  Value const x = widen_f16(builder, get_input_of_rank(call, 0, 2, MAX_RANK));
  Value const squares = merge_dims_from(builder, apply_unary(builder, UnaryOp::SQUARE, x), 3);
  std::int64_t const size = std::max<std::int64_t>(call.integer("size"), 0);
  std::vector<Window> windows(squares.rank() - 1, Window{1, 1, 1});
  windows[0] = {size, 1, 1, {(size - 1) / 2, size / 2}};
  Integers lifted = to_integers(squares.shape().dims);
  lifted.insert(lifted.begin() + 1, 1);
  Value const sums =
      builder.apply(make_windowed<PoolAttrs>(windows, [](auto& attrs) { attrs.pool_type = PoolOp::SUM; }),
                    {builder.reshape(squares, lifted)});
  Value const scaled = apply_scale(builder, builder.reshape(sums, to_integers(x.shape().dims)),
                                   call.number("alpha", 1e-4) / static_cast<double>(size));
  Value const base = apply_scalar(builder, BinaryOp::ADD, scaled, call.number("bias", 1));
  Value const factors = apply_scalar(builder, BinaryOp::POW, base, -call.number("beta", 0.75));
  return {apply_cast(builder, apply_binary(builder, BinaryOp::MUL, x, factors), call.input(0).dtype())};
}

/// Adds each tap of each block into its place in the padded image, and crops that.
Values fold_columns(Call const& call) {
  Builder& builder = call.builder;
  Value const& x = get_input_of_rank(call, 0, 3, 3);
  Dims const sizes = make_shape(call.input_integers(1), x.dtype()).dims;
  Integers const kernel = call.input_integers(2);
  if (sizes.empty() || sizes.size() != std::ssize(kernel)) {
    reject_shape(fmt::format("blocks of {} sizes do not fit an image of {}", kernel.size(), sizes.size()));
  }
  std::vector<Window> const windows = get_windows(call, x, kernel);
  Integers image{x.size(0), x.size(1)};
  Value places = make_scalar(builder, 0, DataType::I64);
  for (int axis = 0; axis < sizes.size(); ++axis) {
    Window const& window = windows[axis];
    std::int64_t const blocks = unwrap(get_output_size(window, sizes[axis]));
    image.push_back(sizes[axis] + window.padding.before + window.padding.after);
    places = apply_scale(builder, places, static_cast<double>(image.back()));
    // The taps of all axes come first, and then the blocks.
    for (bool const is_tap : {true, false}) {
      Integers dims(2 * windows.size(), 1);
      std::int64_t const count = dims[axis + (is_tap ? 0 : sizes.size())] = is_tap ? window.kernel : blocks;
      Value const steps = builder.make_range(count, DataType::I64, 0,
                                             static_cast<double>(is_tap ? window.dilation : window.stride));
      places = apply_binary(builder, BinaryOp::ADD, places, builder.reshape(steps, dims));
    }
  }
  std::int64_t const taps = get_num_elements(make_shape(kernel, x.dtype()));
  std::int64_t const count = get_num_elements(places.shape());
  if (x.size(1) % taps != 0 || x.size(2) != count / taps) {
    reject_shape(fmt::format("{} has no {} blocks of {} taps", x.shape(), count / taps, taps));
  }
  image[1] /= taps;
  Value const zeros = merge_dims_from(builder, builder.make_filled(make_shape(image, x.dtype()), 0), 2);
  Value y =
      builder.reshape(builder.apply(ScatterAttrs{2, true}, {zeros, builder.reshape(places, {1, 1, count}),
                                                            builder.reshape(x, {image[0], image[1], count})}),
                      image);
  for (int axis = 0; axis < sizes.size(); ++axis) {
    y = slice_dim(builder, y, 2 + axis, windows[axis].padding.before,
                  windows[axis].padding.before + sizes[axis]);
  }
  if (!std::equal(sizes.begin(), sizes.end(), y.shape().dims.begin() + 2)) {
    reject_attribute("pads must not be negative");
  }
  return {y};
}

constexpr std::array WINDOW_RULES{
    Rule{"AveragePool", SHARDWISE_WINDOW "ceil_mode count_include_pad", pool<PoolOp::AVG>},
    Rule{"CausalConvWithState", "activation=none|silu|swish dilation", causal_conv},
    Rule{"Col2Im", "dilations pads strides", fold_columns},
    Rule{"Conv", SHARDWISE_WINDOW "group", convolution<ConvAttrs>},
    Rule{"ConvTranspose", SHARDWISE_WINDOW "group output_padding output_shape",
         convolution<ConvTransposeAttrs>},
    Rule{"GlobalAveragePool", "", global_pool<ReduceOp::MEAN>},
    Rule{"GlobalLpPool", "p", global_norm_pool},
    Rule{"GlobalMaxPool", "", global_pool<ReduceOp::MAX>},
    Rule{"LRN", "alpha beta bias size", local_response_norm},
    Rule{"LpPool", SHARDWISE_WINDOW "ceil_mode p", pool<PoolOp::LP>},
    Rule{"MaxPool", SHARDWISE_WINDOW "ceil_mode storage_order=0|1", max_pool},
    Rule{"MaxUnpool", "kernel_shape strides pads", max_unpool},
};

}  // namespace

std::vector<Window> get_windows(Call const& call, Value const& x, Integers kernel) {
  std::size_t const rank = kernel.size();
  kernel = get_per_axis(call, "kernel_shape", kernel);
  Integers const strides = get_per_axis(call, "strides", Integers(rank, 1));
  Integers const dilations = get_per_axis(call, "dilations", Integers(rank, 1));
  Integers const pads = get_per_axis(call, "pads", Integers(2 * rank, 0));
  std::string const auto_pad = call.text("auto_pad", "NOTSET");
  if (auto_pad != "NOTSET" && pads != Integers(2 * rank, 0)) {
    reject_attribute(fmt::format("pads cannot be given together with auto_pad={}", auto_pad));
  }
  std::vector<Window> windows;
  for (std::size_t axis = 0; axis < rank; ++axis) {
    Window& window = windows.emplace_back(Window{kernel[axis], strides[axis], dilations[axis]});
    if (call.type() == "ConvTranspose" &&
        (call.find("output_shape") != nullptr || auto_pad.starts_with("SAME"))) {
      window.padding = get_cropping(call, window, axis);
    } else if (auto_pad == "NOTSET") {
      window.padding = {pads[axis], pads[rank + axis]};
      window.ceil_mode = call.integer("ceil_mode", 0) != 0;
    } else if (auto_pad != "VALID") {
      window.padding =
          unwrap(get_same_padding(window, x.size(static_cast<int>(2 + axis)),
                                  auto_pad == "SAME_UPPER" ? SamePadding::UPPER : SamePadding::LOWER));
    }
  }
  return windows;
}

Value apply_convolution(Call const& call, Values const& inputs) {
  return convolve<ConvAttrs>(call, inputs);
}

std::span<Rule const> get_window_rules() {
  return WINDOW_RULES;
}

}  // namespace shardwise::onnx_reader
