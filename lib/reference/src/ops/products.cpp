#include "evaluation.h"

namespace shardwise::reference {
namespace {

template <typename Term>
double sum_over(std::int64_t count, Term const& term) {
  double sum = 0;
  for (std::int64_t index = 0; index < count; ++index) {
    sum += term(index);
  }
  return sum;
}

/// From `[batch, sequence, features]` to `[batch, heads, sequence, head size]`.
Tensor project_to_heads(Tensor const& x, Tensor const& weight, Tensor const* bias) {
  return Tensor::generate({{x.size(0), weight.size(0), x.size(1), weight.size(1)}, x.shape.dtype},
                          [&](Dims const& at) {
                            return sum_over(x.size(2),
                                            [&](std::int64_t i) {
                                              return x[{at[0], at[2], i}] * weight[{at[1], at[3], i}];
                                            }) +
                                   (bias != nullptr ? (*bias)[{at[1], at[3]}] : 0);
                          });
}

}  // namespace

Tensor compute(LinearAttrs const& attrs, Inputs inputs, TensorShape const& shape) {
  Tensor const& x = inputs[0];
  int const last = x.rank() - 1;
  return Tensor::generate(shape, [&](Dims const& at) {
    Sum sum{shape.dtype};
    for (std::int64_t i = 0; i < x.size(last); ++i) {
      sum.add(x[with(at, last, i)], inputs[1][{at[last], i}]);
    }
    sum.add(attrs.use_bias ? inputs[2][{at[last]}] : 0);
    return activate(attrs.activation, sum.value());
  });
}

Tensor compute(BatchMatmulAttrs const& /*attrs*/, Inputs inputs, TensorShape const& shape) {
  Tensor const& a = inputs[0];
  Tensor const& b = inputs[1];
  return Tensor::generate(shape, [&](Dims batch) {
    auto const take_last = [&](bool exists) {
      std::int64_t const index = exists ? batch.back() : 0;
      if (exists) {
        batch.pop_back();
      }
      return index;
    };
    std::int64_t const column = take_last(b.rank() > 1);
    std::int64_t const row = take_last(a.rank() > 1);
    Sum sum{shape.dtype};
    for (std::int64_t i = 0; i < a.shape.dims.back(); ++i) {
      sum.add(a.rank() > 1 ? read_broadcast(a, Dims{batch}.append({row, i})) : a[{i}],
              b.rank() > 1 ? read_broadcast(b, Dims{batch}.append({i, column})) : b[{i}]);
    }
    return sum.value();
  });
}

Tensor compute(AttentionAttrs const& attrs, Inputs inputs, TensorShape const& shape) {
  Tensor const& q = inputs[0];
  Tensor const& k = inputs[1];
  Tensor const& v = inputs[2];
  Tensor y = Tensor::filled(shape);
  for_each_position(get_whole_box({q.size(0), q.size(1), q.size(2)}), [&](Dims const& at) {
    std::int64_t const batch = at[0];
    std::int64_t const shared_head = at[1] / (q.size(1) / k.size(1));
    std::int64_t const visible =
        attrs.causal ? std::min(k.size(2), at[2] + std::min(attrs.query_offset, k.size(2)) + 1) : k.size(2);
    Tensor const scores = Tensor::generate({{visible}}, [&](Dims const& key) {
      return sum_over(q.size(3),
                      [&](std::int64_t i) {
                        return q[{batch, at[1], at[2], i}] * k[{batch, shared_head, key[0], i}];
                      }) /
             std::sqrt(static_cast<double>(q.size(3)));
    });
    Tensor const weights = compute(SoftmaxAttrs{}, {&scores, 1}, scores.shape);
    for (std::int64_t feature = 0; feature < v.size(3); ++feature) {
      y[{batch, at[1], at[2], feature}] = sum_over(visible, [&](std::int64_t key) {
        return weights[{key}] * v[{batch, shared_head, key, feature}];
      });
    }
  });
  return y;
}

Tensor compute(MultiHeadAttentionAttrs const& attrs, Inputs inputs, TensorShape const& shape) {
  enum { WEIGHTS = 3, OUT_WEIGHT = 6, BIASES = 7, OUT_BIAS = 10 };
  Tensors heads;
  for (int input = 0; input < WEIGHTS; ++input) {
    heads.push_back(project_to_heads(inputs[input], inputs[WEIGHTS + input],
                                     attrs.use_bias ? &inputs[BIASES + input] : nullptr));
  }
  TensorShape const mixed_shape{with(heads[0].shape.dims, 3, heads[2].size(3)), shape.dtype};
  Tensor const mixed = compute(AttentionAttrs{attrs.causal, attrs.query_offset}, heads, mixed_shape);
  return Tensor::generate(shape, [&](Dims const& at) {
    double const product = sum_over(mixed.size(1), [&](std::int64_t head) {
      return sum_over(mixed.size(3), [&](std::int64_t i) {
        return mixed[{at[0], head, at[1], i}] * inputs[OUT_WEIGHT][{at[2], head, i}];
      });
    });
    return product + (attrs.use_bias ? inputs[OUT_BIAS][{at[2]}] : 0);
  });
}

}  // namespace shardwise::reference
