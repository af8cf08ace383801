#include <fmt/format.h>

#include "rules.h"

namespace shardwise::onnx_reader {
namespace {

void check_loss_inputs(Call const& call) {
  Value const& scores = call.input(0);
  Value const& labels = call.input(1);
  Integers samples = to_integers(scores.shape().dims);
  samples.erase(samples.begin() + resolve_axis(1, scores.rank()));
  if (to_integers(labels.shape().dims) != samples) {
    reject_shape(fmt::format("{} are no labels for {}", labels.shape(), scores.shape()));
  }
  if (call.has_input(2) && call.input(2).shape().dims != Dims{scores.size(1)}) {
    reject_shape(fmt::format("{} are no weights for {} classes", call.input(2).shape(), scores.size(1)));
  }
}

LossReduction get_reduction(Call const& call) {
  return parse_enum<LossReduction>(call.text("reduction", "mean")).value_or(LossReduction::MEAN);
}

std::optional<std::int64_t> find_ignore_index(Call const& call) {
  return call.find("ignore_index") != nullptr ? std::optional{call.integer("ignore_index")} : std::nullopt;
}

Value apply_cross_entropy(Call const& call, Value const& scores) {
  Builder& builder = call.builder;
  Values inputs = call.has_input(2) ? call.inputs() : Values{scores, call.input(1)};
  inputs[0] = scores;
  CrossEntropyAttrs attrs{.dim = 1,
                          .reduction = get_reduction(call),
                          .ignore_index = find_ignore_index(call),
                          .use_class_weights = call.has_input(2)};
  // A language model's loss merges the batch with the sequence.
  if (Integers dims = to_integers(inputs[0].get_merged_leading_sizes());
      inputs[0].rank() == 2 && !dims.empty() && std::ssize(dims) < MAX_UNMERGED_RANK) {
    inputs[1] = builder.reshape(inputs[1], dims);
    dims.push_back(inputs[0].size(1));
    inputs[0] = builder.reshape(inputs[0], dims);
    attrs.dim = -1;
  }
  Value const loss = builder.apply(attrs, inputs);
  return attrs.reduction == LossReduction::NONE
             ? builder.reshape(loss, to_integers(call.input(1).shape().dims))
             : loss;
}

Values cross_entropy(Call const& call) {
  check_loss_inputs(call);
  Values outputs{apply_cross_entropy(call, call.input(0))};
  if (call.output_count() > 1) {
    outputs.push_back(call.builder.apply(SoftmaxAttrs{1, true}, {call.input(0)}));
  }
  return outputs;
}

/// After a log-softmax it is a cross-entropy. Otherwise this picks each label's score, weighs it and reduces.
Values negative_log_likelihood(Call const& call) {
  check_loss_inputs(call);
  Builder& builder = call.builder;
  if (auto const found = builder.logits.find(call.input(0));
      found != builder.logits.end() && found->second.dim == 1) {
    return {apply_cross_entropy(call, found->second.scores)};
  }
  std::optional<Value> is_ignored;
  if (std::optional<std::int64_t> const ignored = find_ignore_index(call)) {
    is_ignored = apply_scalar(builder, BinaryOp::EQUAL, call.input(1), static_cast<double>(*ignored));
  }
  auto const zero_ignored = [&](Value const& x) {
    return is_ignored ? builder.apply(WhereAttrs{}, {*is_ignored, make_scalar(builder, 0, x.dtype()), x}) : x;
  };
  Value const labels = zero_ignored(call.input(1));
  Integers dims = to_integers(call.input(0).shape().dims);
  dims[1] = 1;
  Value const picked = builder.apply(GatherElementsAttrs{1}, {call.input(0), builder.reshape(labels, dims)});
  Value losses =
      builder.reshape(apply_unary(builder, UnaryOp::NEG, picked), to_integers(labels.shape().dims));
  Value weights = builder.make_filled(losses.shape(), 1);
  if (call.has_input(2)) {
    weights = builder.apply(GatherAttrs{0}, {call.input(2), labels});
    losses = apply_binary(builder, BinaryOp::MUL, losses, weights);
  }
  losses = zero_ignored(losses);

  if (get_reduction(call) == LossReduction::NONE) {
    return {losses};
  }
  ReduceAttrs const add_up{ReduceOp::SUM, get_dims_from(0, losses.rank()), false};
  if (get_reduction(call) == LossReduction::SUM) {
    return {builder.apply(add_up, {losses})};
  }
  Value const sum = builder.apply(add_up, {widen_f16(builder, losses)});
  Value const count = builder.apply(add_up, {widen_f16(builder, zero_ignored(weights))});
  return {apply_cast(builder, apply_binary(builder, BinaryOp::DIV, sum, count), losses.dtype())};
}

constexpr std::string_view LOSS = "ignore_index reduction=none|sum|mean";

constexpr std::array LOSS_RULES{
    Rule{"NegativeLogLikelihoodLoss", LOSS, negative_log_likelihood},
    Rule{"SoftmaxCrossEntropyLoss", LOSS, cross_entropy},
};

}  // namespace

std::span<Rule const> get_loss_rules() {
  return LOSS_RULES;
}

}  // namespace shardwise::onnx_reader
