#include <fmt/format.h>

#include "rules.h"

namespace shardwise::onnx_reader {
namespace {

double get_epsilon(Call const& call) {
  return call.number("epsilon", 1e-5);
}

/// The node's axis and those after it, counted from the end.
Dims get_normalised_dims(Call const& call) {
  int const rank = call.input(0).rank();
  return get_dims_from(resolve_axis(call.integer("axis", -1), rank), rank).map([&](std::int64_t dim) {
    return dim - rank;
  });
}

TensorShape get_last_dims(Value const& x, int count) {
  return {{x.shape().dims.end() - count, x.shape().dims.end()}, x.dtype()};
}

Value get_variance(Builder& builder, Value const& x, Dims const& dims) {
  return builder.apply(
      ReduceAttrs{.function = ReduceOp::VARIANCE, .dims = dims, .keep_dims = true, .correction = 0}, {x});
}

Values rms_norm(Call const& call) {
  Builder& builder = call.builder;
  Value const& x = call.input(0);
  Value const& scale = call.input(1);
  Dims const dims = get_normalised_dims(call);
  bool const is_affine = scale.shape() == get_last_dims(x, dims.size());
  Value const y = apply_unmerged(builder, RmsNormAttrs{dims, is_affine, get_epsilon(call)},
                                 is_affine ? Values{x, scale} : Values{x}, dims.size());
  return {is_affine ? y
                    : apply_to_each(builder, BinaryOp::MUL, apply_cast(builder, y, scale.dtype()), scale)};
}

Values layer_norm(Call const& call) {
  Builder& builder = call.builder;
  Value const& x = call.input(0);
  Dims const dims = get_normalised_dims(call);
  TensorShape const normalised = get_last_dims(x, dims.size());
  Value const& scale = call.input(1);
  Value const shift = call.has_input(2) ? call.input(2) : builder.make_filled(normalised, 0);
  bool const is_affine = scale.shape() == normalised && shift.shape() == normalised;
  Value y = apply_unmerged(builder, LayerNormAttrs{dims, is_affine, get_epsilon(call)},
                           is_affine ? Values{x, scale, shift} : Values{x}, dims.size());
  if (!is_affine) {
    y = apply_to_each(builder, BinaryOp::ADD, apply_to_each(builder, BinaryOp::MUL, y, scale), shift);
  }
  if (call.output_count() == 1) {
    return {y};
  }
  Value const wide = apply_cast(builder, x, call.data_type("stash_type", DataType::F32));
  Value const variance =
      apply_scalar(builder, BinaryOp::ADD, get_variance(builder, wide, dims), get_epsilon(call));
  return {y, builder.apply(ReduceAttrs{ReduceOp::MEAN, dims, true}, {wide}),
          apply_unary(builder, UnaryOp::RSQRT, variance)};
}

/// In mixed precision the weights and statistics are wider than input 0.
Values get_inputs_in_one_type(Call const& call, int count) {
  Values inputs;
  for (int index = 0; index < count; ++index) {
    Value const& input = call.input(index);
    inputs.push_back(is_floating(input.dtype()) ? apply_cast(call.builder, input, call.input(0).dtype())
                                                : input);
  }
  return inputs;
}

Values batch_norm(Call const& call) {
  Builder& builder = call.builder;
  BatchNormAttrs attrs{.training = call.integer("training_mode", call.has_output(1) ? 1 : 0) != 0,
                       .epsilon = get_epsilon(call)};
  Values inputs = get_inputs_in_one_type(call, 5);
  Value const& x = get_input_of_rank(call, 0, 2, MAX_RANK);
  Values outputs(5, builder.make_side_output(call.input(4).shape()));
  // One sample has no unbiased variance, so the library's operator cannot move the running one.
  std::int64_t const samples = x.is_empty() ? 0 : get_num_elements(x.shape()) / x.size(1);
  if (!attrs.training || samples == 1) {
    inputs.resize(attrs.training ? 3 : 5);
    outputs[0] = builder.apply(attrs, inputs);
    return outputs;
  }

  // ONNX's momentum is the share that stays.
  double const staying = call.number("momentum", 0.9);
  attrs.momentum = 1 - staying;
  Values const results = builder.apply_all(attrs, inputs);
  // It also moves towards the biased variance. These nodes remain only if the model reads that.
  double const bias = 1 - 1 / static_cast<double>(samples);
  Value const variance =
      apply_binary(builder, BinaryOp::ADD, apply_scalar(builder, BinaryOp::MUL, results[2], bias),
                   apply_scalar(builder, BinaryOp::MUL, inputs[4], staying * (1 - bias)));
  outputs[0] = results[0];
  outputs[1] = apply_cast(builder, results[1], call.input(3).dtype());
  outputs[2] = apply_cast(builder, variance, call.input(4).dtype());
  return outputs;
}

Values instance_norm(Call const& call) {
  GroupNormAttrs const attrs{get_input_of_rank(call, 0, 3, MAX_RANK).size(1), true, get_epsilon(call)};
  return {call.builder.apply(attrs, get_inputs_in_one_type(call, 3))};
}

Values group_norm(Call const& call) {
  Value const& x = get_input_of_rank(call, 0, 2, MAX_RANK);
  std::int64_t const groups = call.integer("num_groups");
  if (x.is_empty() || groups < 1 || x.size(1) % groups != 0) {
    reject_shape(fmt::format("{} does not fall into {} groups", x.shape(), groups));
  }
  Values inputs = get_inputs_in_one_type(call, 3);
  for (Value& weight : std::span{inputs}.subspan(1)) {
    // Before opset 21 there is a weight for each group, and from then on for each channel.
    if (weight.shape().dims == Dims{groups}) {
      weight = repeat(call.builder, weight, {x.size(1) / groups}, false);
    }
  }
  return {call.builder.apply(GroupNormAttrs{groups, true, get_epsilon(call)}, inputs)};
}

Values standardise(Call const& call) {
  Builder& builder = call.builder;
  Value const& given = call.input(0);
  Value const x = widen_f16(builder, given);
  Integers const axes = call.integers("axes", Integers{0, 2, 3});
  Dims const dims = axes.empty() ? get_dims_from(0, x.rank()) : Dims{axes.begin(), axes.end()};
  Value const centred =
      apply_binary(builder, BinaryOp::SUB, x, builder.apply(ReduceAttrs{ReduceOp::MEAN, dims, true}, {x}));
  Value const spread = apply_scalar(builder, BinaryOp::ADD,
                                    apply_unary(builder, UnaryOp::SQRT, get_variance(builder, x, dims)),
                                    call.number("epsilon", 1e-9));
  return {apply_cast(builder, apply_binary(builder, BinaryOp::DIV, centred, spread), given.dtype())};
}

/// A vector of zeros stays so.
Values normalise_length(Call const& call) {
  Builder& builder = call.builder;
  Value const x = widen_f16(builder, call.input(0));
  bool const is_euclidean = call.integer("p", 2) == 2;
  Value const sum = builder.apply(ReduceAttrs{ReduceOp::SUM, {call.integer("axis", -1)}, true},
                                  {apply_unary(builder, is_euclidean ? UnaryOp::SQUARE : UnaryOp::ABS, x)});
  Value const divisor = apply_where(builder, apply_scalar(builder, BinaryOp::NOT_EQUAL, sum, 0), sum, 1);
  Value const length = is_euclidean ? apply_unary(builder, UnaryOp::SQRT, divisor) : divisor;
  return {apply_cast(builder, apply_binary(builder, BinaryOp::DIV, x, length), call.input(0).dtype())};
}

constexpr std::array NORM_RULES{
    Rule{"BatchNormalization", "epsilon momentum spatial=1 training_mode", batch_norm},
    Rule{"GroupNormalization", "epsilon num_groups stash_type", group_norm},
    Rule{"InstanceNormalization", "epsilon", instance_norm},
    Rule{"LayerNormalization", "axis epsilon stash_type", layer_norm},
    Rule{"LpNormalization", "axis p=1|2", normalise_length},
    Rule{"MeanVarianceNormalization", "axes epsilon", standardise},
    Rule{"RMSNormalization", "axis epsilon stash_type", rms_norm},
};

}  // namespace

std::span<Rule const> get_norm_rules() {
  return NORM_RULES;
}

}  // namespace shardwise::onnx_reader
