#include <fmt/format.h>

#include "call.h"

namespace shardwise::onnx_reader {
namespace {

/// `get_losses` gives each sample's loss from labels that are all classes. This weighs and reduces them.
template <typename GetLosses>
Value reduce_losses(Call const& call, GetLosses const& get_losses) {
  Builder& builder = call.builder;
  Value const& scores = call.input(0);
  Value labels = call.input(1);
  Integers samples = to_integers(scores.shape().dims);
  samples.erase(samples.begin() + resolve_axis(1, scores.rank()));
  if (to_integers(labels.shape().dims) != samples) {
    reject_shape(
        fmt::format("{} are no labels for {}", to_string(labels.shape()), to_string(scores.shape())));
  }
  if (call.has_input(2) && call.input(2).shape().dims != Dims{scores.size(1)}) {
    reject_shape(
        fmt::format("{} are no weights for {} classes", to_string(call.input(2).shape()), scores.size(1)));
  }

  std::optional<Value> is_ignored;
  if (call.find("ignore_index") != nullptr) {
    is_ignored =
        apply_scalar(builder, BinaryOp::EQUAL, labels, static_cast<double>(call.integer("ignore_index")));
  }
  auto const zero_ignored = [&](Value const& x) {
    return is_ignored ? builder.apply(WhereAttrs{}, {*is_ignored, make_scalar(builder, 0, x.dtype()), x}) : x;
  };
  labels = zero_ignored(labels);
  Value losses = get_losses(labels);
  Value weights = builder.make_filled(losses.shape(), 1);
  if (call.has_input(2)) {
    weights = builder.apply(GatherAttrs{0}, {call.input(2), labels});
    losses = apply_binary(builder, BinaryOp::MUL, losses, weights);
  }
  losses = zero_ignored(losses);

  std::string const reduction = call.text("reduction", "mean");
  if (reduction == "none") {
    return losses;
  }
  ReduceAttrs const add_up{ReduceOp::SUM, get_dims_from(0, losses.rank()), false};
  Value const sum = builder.apply(add_up, {losses});
  return reduction == "sum"
             ? sum
             : apply_binary(builder, BinaryOp::DIV, sum, builder.apply(add_up, {zero_ignored(weights)}));
}

Values cross_entropy(Call const& call) {
  Value const& logits = call.input(0);
  Values outputs{reduce_losses(call, [&](Value const& labels) {
    return call.builder.apply(CrossEntropyAttrs{1, LossReduction::NONE}, {logits, labels});
  })};
  if (call.output_count() > 1) {
    outputs.push_back(call.builder.apply(SoftmaxAttrs{1, true}, {logits}));
  }
  return outputs;
}

Values negative_log_likelihood(Call const& call) {
  Builder& builder = call.builder;
  return {reduce_losses(call, [&](Value const& labels) {
    Integers dims = to_integers(call.input(0).shape().dims);
    dims[1] = 1;
    Value const picked =
        builder.apply(GatherElementsAttrs{1}, {call.input(0), builder.reshape(labels, dims)});
    return builder.reshape(apply_unary(builder, UnaryOp::NEG, picked), to_integers(labels.shape().dims));
  })};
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
