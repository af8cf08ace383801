#include <fmt/format.h>

#include "call.h"

namespace shardwise::onnx_reader {
namespace {

Value const& get_input_of_rank(Call const& call, int index, int lowest, int highest) {
  Value const& x = call.input(index);
  if (x.rank() < lowest || x.rank() > highest) {
    reject_shape(fmt::format("input {} is {}, but its rank must be from {} to {}", index,
                             to_string(x.shape()), lowest, highest));
  }
  return x;
}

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

/// A window for each spatial axis of input 0. `kernel` applies if the node has no `kernel_shape`.
std::vector<Window> get_windows(Call const& call, Integers kernel) {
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
          unwrap(get_same_padding(window, call.input(0).size(static_cast<int>(2 + axis)),
                                  auto_pad == "SAME_UPPER" ? SamePadding::UPPER : SamePadding::LOWER));
    }
  }
  return windows;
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
Values convolve(Call const& call) {
  Value const& x = get_input_of_rank(call, 0, 3, 5);
  Value const& kernel = get_input_of_rank(call, 1, x.rank(), x.rank());
  Values inputs{x, kernel};
  if (call.has_input(2)) {
    inputs.push_back(call.input(2));
  }
  std::vector<Window> const windows =
      get_windows(call, {kernel.shape().dims.begin() + 2, kernel.shape().dims.end()});
  auto const complete = [&](auto& attrs) {
    attrs.groups = call.integer("group", 1);
    attrs.use_bias = call.has_input(2);
    attrs.out_channels = kernel.size(0);
    if constexpr (requires { attrs.output_padding; }) {
      // More groups than channels are refused by the rules; the product must only not overflow first.
      attrs.out_channels = kernel.size(1) * std::max<std::int64_t>(1, std::min(attrs.groups, kernel.size(0)));
      Integers const added = get_per_axis(call, "output_padding", Integers(windows.size(), 0));
      std::copy(added.begin(), added.end(), attrs.output_padding.begin());
    }
  };
  return {call.builder.apply(make_windowed<Attrs>(windows, complete), inputs)};
}

/// `x` has the shape of input 0.
Value apply_pool(Call const& call, PoolOp type, Value const& x) {
  std::vector<Window> const windows =
      get_windows(call, Integers(get_input_of_rank(call, 0, 3, 5).rank() - 2, 0));
  auto const complete = [&](auto& attrs) {
    attrs.pool_type = type;
    attrs.ceil_mode = windows[0].ceil_mode;
    attrs.count_include_pad = call.integer("count_include_pad", 0) != 0;
  };
  return call.builder.apply(make_windowed<PoolAttrs>(windows, complete), {x});
}

Values average_pool(Call const& call) {
  return {apply_pool(call, PoolOp::AVG, call.input(0))};
}

Values max_pool(Call const& call) {
  Value const y = apply_pool(call, PoolOp::MAX, call.input(0));
  return {y, call.builder.make_side_output({y.shape().dims, DataType::I64})};
}

/// As a reduction, which unlike one large window can leave partial sums.
Value apply_global_pool(Call const& call, ReduceOp function, Value const& x) {
  int const rank = get_input_of_rank(call, 0, 3, MAX_RANK).rank();
  return call.builder.apply(ReduceAttrs{function, get_dims_from(2, rank), true}, {x});
}

template <ReduceOp Function>
Values global_pool(Call const& call) {
  return {apply_global_pool(call, Function, call.input(0))};
}

Values norm_pool(Call const& call) {
  Builder& builder = call.builder;
  auto const p = static_cast<double>(call.integer("p", 2));
  if (p < 1) {
    reject_attribute(fmt::format("p is {}, but must be at least 1", p));
  }
  Value const powers =
      apply_scalar(builder, BinaryOp::POW, apply_unary(builder, UnaryOp::ABS, call.input(0)), p);
  Value const sums = call.type() == "LpPool" ? apply_pool(call, PoolOp::SUM, powers)
                                             : apply_global_pool(call, ReduceOp::SUM, powers);
  return {apply_scalar(builder, BinaryOp::POW, sums, 1 / p)};
}

Values matmul(Call const& call) {
  GraphBuilder& graph = call.builder.graph;
  Value const& a = call.input(0);
  Value const& b = call.input(1);
  return {unwrap(call.has_input(2) ? apply_linear(graph, a, call.builder.transpose(b, {1, 0}), call.input(2))
                                   : apply_matmul(graph, a, b))};
}

Values gemm(Call const& call) {
  Builder& builder = call.builder;
  Value const& a = get_input_of_rank(call, 0, 2, 2);
  Value const& b = get_input_of_rank(call, 1, 2, 2);
  Value const x = call.integer("transA", 0) != 0 ? builder.transpose(a, {1, 0}) : a;
  Value const weight = call.integer("transB", 0) != 0 ? b : builder.transpose(b, {1, 0});
  double const alpha = call.number("alpha", 1);
  double const beta = call.number("beta", 1);
  if (call.has_input(2) && alpha == 1 && beta == 1 && call.input(2).shape().dims == Dims{weight.size(0)}) {
    return {unwrap(apply_linear(builder.graph, x, weight, call.input(2)))};
  }
  auto const scale = [&](Value const& value, double factor) {
    return factor == 1 ? value : apply_scalar(builder, BinaryOp::MUL, value, factor);
  };
  Value const product = scale(unwrap(apply_linear(builder.graph, x, weight)), alpha);
  return {call.has_input(2) ? apply_to_each(builder, BinaryOp::ADD, product, scale(call.input(2), beta))
                            : product};
}

Values softmax(Call const& call) {
  Value const& x = call.input(0);
  int const kept = x.rank() - resolve_axis(call.integer("axis", -1), x.rank());
  return {apply_unmerged(call.builder, SoftmaxAttrs{-kept, call.type() == "LogSoftmax"}, {x}, kept)};
}

double get_epsilon(Call const& call) {
  return call.number("epsilon", 1e-5);
}

Values layer_norm(Call const& call) {
  Builder& builder = call.builder;
  Value const& x = call.input(0);
  int const first = resolve_axis(call.integer("axis", -1), x.rank());
  Dims const dims = get_dims_from(first, x.rank()).map([&](std::int64_t dim) { return dim - x.rank(); });
  TensorShape const normalised{{x.shape().dims.begin() + first, x.shape().dims.end()}, x.dtype()};
  Value const& scale = call.input(1);
  Value const shift = call.has_input(2) ? call.input(2) : builder.make_filled(normalised, 0);
  bool const is_affine = scale.shape() == normalised && shift.shape() == normalised;
  Value y = apply_unmerged(builder, LayerNormAttrs{dims, is_affine, get_epsilon(call)},
                           is_affine ? Values{x, scale, shift} : Values{x}, dims.size());
  if (!is_affine) {
    y = apply_to_each(builder, BinaryOp::ADD, apply_to_each(builder, BinaryOp::MUL, y, scale), shift);
  }
  TensorShape statistics{x.shape().dims, get_data_type(call.integer("stash_type", 1))};
  std::fill(statistics.dims.begin() + first, statistics.dims.end(), 1);
  return {y, call.builder.make_side_output(statistics), call.builder.make_side_output(statistics)};
}

Values batch_norm(Call const& call) {
  BatchNormAttrs const attrs{.training = call.integer("training_mode", call.has_output(1) ? 1 : 0) != 0,
                             .epsilon = get_epsilon(call)};
  Values inputs{call.input(0), call.input(1), call.input(2), call.input(3), call.input(4)};
  Values outputs(5, call.builder.make_side_output(inputs.back().shape()));
  inputs.resize(attrs.training ? 3 : 5);
  // In mixed precision the weights and statistics are wider than `x`.
  for (Value& input : inputs) {
    input = is_floating(input.dtype()) ? apply_cast(call.builder, input, call.input(0).dtype()) : input;
  }
  outputs[0] = call.builder.apply(attrs, inputs);
  return outputs;
}

/// Scales and shifts dimension 1 of `x` by inputs 1 and 2.
Value apply_channel_weights(Call const& call, Value x) {
  Integers dims(x.rank() - 1, 1);
  dims[0] = x.size(1);
  x = apply_binary(call.builder, BinaryOp::MUL, x, call.builder.reshape(call.input(1), dims));
  return apply_binary(call.builder, BinaryOp::ADD, x, call.builder.reshape(call.input(2), dims));
}

Value normalise_channels(Call const& call, Value const& x) {
  return call.builder.apply(LayerNormAttrs{get_dims_from(2, x.rank()), false, get_epsilon(call)}, {x});
}

Values instance_norm(Call const& call) {
  return {apply_channel_weights(call, normalise_channels(call, get_input_of_rank(call, 0, 3, MAX_RANK)))};
}

Values group_norm(Call const& call) {
  Value const& x = get_input_of_rank(call, 0, 2, MAX_RANK);
  std::int64_t const groups = call.integer("num_groups");
  if (x.is_empty() || groups < 1 || x.size(1) % groups != 0) {
    reject_shape(fmt::format("{} does not fall into {} groups", to_string(x.shape()), groups));
  }
  Value y = normalise_channels(
      call, call.builder.reshape(x, {x.size(0), groups, get_num_elements(x.shape()) / x.size(0) / groups}));
  // Before opset 21 there is a weight for each group, and from then on for each channel.
  bool const is_by_group = get_num_elements(call.input(1).shape()) == groups;
  y = call.builder.reshape(is_by_group ? apply_channel_weights(call, y) : y, to_integers(x.shape().dims));
  return {is_by_group ? y : apply_channel_weights(call, y)};
}

#define SHARDWISE_WINDOW "kernel_shape strides dilations pads auto_pad=NOTSET|VALID|SAME_UPPER|SAME_LOWER "

constexpr std::array LAYER_RULES{
    Rule{"AveragePool", SHARDWISE_WINDOW "ceil_mode count_include_pad", average_pool},
    Rule{"BatchNormalization", "epsilon momentum training_mode", batch_norm},
    Rule{"Conv", SHARDWISE_WINDOW "group", convolve<ConvAttrs>},
    Rule{"ConvTranspose", SHARDWISE_WINDOW "group output_padding output_shape", convolve<ConvTransposeAttrs>},
    Rule{"Gemm", "alpha beta transA transB", gemm},
    Rule{"GlobalAveragePool", "", global_pool<ReduceOp::MEAN>},
    Rule{"GlobalLpPool", "p", norm_pool},
    Rule{"GlobalMaxPool", "", global_pool<ReduceOp::MAX>},
    Rule{"GroupNormalization", "epsilon num_groups stash_type", group_norm},
    Rule{"InstanceNormalization", "epsilon", instance_norm},
    Rule{"LayerNormalization", "axis epsilon stash_type", layer_norm},
    Rule{"LogSoftmax", "axis", softmax},
    Rule{"LpPool", SHARDWISE_WINDOW "ceil_mode p", norm_pool},
    Rule{"MatMul", "", matmul},
    Rule{"MaxPool", SHARDWISE_WINDOW "ceil_mode storage_order", max_pool},
    Rule{"Softmax", "axis", softmax},
};

}  // namespace

std::span<Rule const> get_layer_rules() {
  return LAYER_RULES;
}

}  // namespace shardwise::onnx_reader
