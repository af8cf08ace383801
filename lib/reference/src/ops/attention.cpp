#include "lanes.h"

namespace shardwise::reference {
namespace {

/// Of the last dimensions, from these positions of the others.
double dot(Tensor const& a, Dims a_at, Tensor const& b, Dims b_at) {
  std::int64_t const length = a.shape.dims.back();
  auto const row = a.values.begin() + ravel(a_at.append({0}), a.shape.dims);
  return std::inner_product(row, row + length, b.values.begin() + ravel(b_at.append({0}), b.shape.dims), 0.0);
}

/// From `[batch, sequence, features]` to `[batch, heads, sequence, head size]`.
Tensor project_to_heads(Tensor const& x, Tensor const& weight, Tensor const* bias) {
  return Tensor::generate({{x.size(0), weight.size(0), x.size(1), weight.size(1)}, x.shape.dtype},
                          [&](Dims const& at) {
                            return dot(x, {at[0], at[2]}, weight, {at[1], at[3]}) +
                                   (bias != nullptr ? (*bias)[{at[1], at[3]}] : 0);
                          });
}

/// At `[batch, head, query, key]`. A key that the query does not see scores minus infinity.
double get_score(AttentionAttrs const& attrs, Inputs inputs, Dims const& at, std::int64_t key_head) {
  Dims const whole = place(attrs.region, at);
  Wide const ahead = Wide{whole[3]} - whole[2] - attrs.query_offset;
  if ((attrs.causal && ahead > 0) || (attrs.window && std::max(ahead, -ahead) >= *attrs.window)) {
    return -HUGE_VAL;
  }
  double const score = dot(inputs[0], {at[0], at[1], at[2]}, inputs[1], {at[0], key_head, at[3]}) *
                       attrs.scale.value_or(1 / std::sqrt(static_cast<double>(inputs[0].size(3))));
  if (!attrs.use_mask) {
    return score;
  }
  double const mask = read_broadcast(inputs[3], at);
  if (inputs[3].shape.dtype == DataType::BOOL) {
    return mask != 0 ? score : -HUGE_VAL;
  }
  return score + mask;
}

}  // namespace

Tensor compute(AttentionAttrs const& attrs, Inputs inputs, TensorShape const& shape, TaskContext* task) {
  Tensor const& v = inputs[2];
  Box const queries = get_whole_box({shape.dims[0], shape.dims[1], shape.dims[2]});
  auto const get_key_head = [&](Dims const& query) { return query[1] / (shape.dims[1] / v.size(1)); };
  // The scores are made twice, because together they may be far larger than the inputs.
  auto const get_scores = [&](Dims const& query) {
    Lane scores;
    for (Dims at = Dims{query}.append({0}); at[3] < v.size(2); ++at[3]) {
      scores.push_back(get_score(attrs, inputs, at, get_key_head(query)));
    }
    return scores;
  };
  Rows combined;
  if (task != nullptr) {
    for_each_position(
        queries, [&](Dims const& query) { Exponentials::measure(get_scores(query)).append_to(combined); });
    combined = task->combine(0, std::move(combined));
  }
  Tensor y = Tensor::filled(shape);
  for_each_position(queries, [&](Dims const& query) {
    Lane const scores = get_scores(query);
    Exponentials const all = task != nullptr
                                 ? Exponentials::read(combined, 2 * ravel(query, get_dims(queries)))
                                 : Exponentials::measure(scores);
    for (std::int64_t key = 0; key < v.size(2); ++key) {
      if (scores[key] == -HUGE_VAL) {
        continue;
      }
      double weight = all.share(scores[key]);
      if (attrs.dropout > 0) {
        weight = drop(weight, attrs.dropout,
                      draw_uniform(attrs.seed, attrs.step, place(attrs.region, Dims{query}.append({key}))));
      }
      for (std::int64_t feature = 0; feature < v.size(3); ++feature) {
        y[{query[0], query[1], query[2], feature}] +=
            weight * v[{query[0], get_key_head(query), key, feature}];
      }
    }
  });
  return y;
}

Tensor compute(MultiHeadAttentionAttrs const& attrs, Inputs inputs, TensorShape const& shape,
               TaskContext* task) {
  enum { WEIGHTS = 3, OUT_WEIGHT = 6, BIASES = 7, OUT_BIAS = 10 };
  Tensors heads;
  for (int input = 0; input < WEIGHTS; ++input) {
    heads.push_back(project_to_heads(inputs[input], inputs[WEIGHTS + input],
                                     attrs.use_bias ? &inputs[BIASES + input] : nullptr));
  }
  AttentionAttrs const attention{
      .causal = attrs.causal, .query_offset = attrs.query_offset, .region = attrs.region};
  Tensor const mixed =
      compute(attention, heads, {with(heads[0].shape.dims, 3, heads[2].size(3)), shape.dtype}, task);
  return Tensor::generate(shape, [&](Dims const& at) {
    double total = attrs.use_bias ? inputs[OUT_BIAS][{at[2]}] : 0;
    for (std::int64_t head = 0; head < mixed.size(1); ++head) {
      total += dot(mixed, {at[0], head, at[1]}, inputs[OUT_WEIGHT], {at[2], head});
    }
    return total;
  });
}

}  // namespace shardwise::reference
