#pragma once

#include <shardwise/op-attrs/infer.h>

// Weights derived from the data inputs, by FlexFlow's convention: spare copies of the input become shards
// of the output channels. A split that needs a halo has the same weights as any other, so it is accepted.

namespace shardwise {

/// Every weight, in the operator's order.
template <Described Attrs>
Result<std::vector<ParallelTensorShape>> get_weight_shapes(Attrs const& attrs, ParallelShapes inputs,
                                                           Allowances allowances = {}) {
  Inference inference;
  SHARDWISE_TRY(infer(attrs, inputs, allowances | Halos::ALLOW, inference));
  std::vector<ParallelTensorShape> weights;
  for (int i = inference.signature.first_weight; i < inference.signature.input_count(); ++i) {
    weights.push_back(get_input_shape(inference.signature, inference.grid, i));
  }
  return weights;
}

template <Described Attrs>
Result<std::vector<TensorShape>> get_weight_shapes(Attrs const& attrs, std::span<TensorShape const> inputs) {
  SHARDWISE_ASSIGN(auto const lifted, get_weight_shapes(attrs, ParallelShapes{lift_to_parallel(inputs)}));
  std::vector<TensorShape> weights(lifted.size());
  std::transform(lifted.begin(), lifted.end(), weights.begin(), get_reduced_shape);
  return weights;
}

/// Weight `index`, counted from the operator's first weight.
template <Described Attrs>
Result<ParallelTensorShape> get_weights_shape(Attrs const& attrs, ParallelShapes inputs, int index = 0,
                                              Allowances allowances = {}) {
  Inference inference;
  SHARDWISE_TRY(infer(attrs, inputs, allowances | Halos::ALLOW, inference));
  Signature const& signature = inference.signature;
  int const count = std::max(0, signature.input_count() - signature.first_weight);
  if (index < 0 || index >= count) {
    return refuse(Problem::NO_SUCH_INDEX, "weight", index, count);
  }
  return get_input_shape(signature, inference.grid, signature.first_weight + index);
}

template <Described Attrs>
Result<TensorShape> get_weights_shape(Attrs const& attrs, std::span<TensorShape const> inputs,
                                      int index = 0) {
  return get_weights_shape(attrs, ParallelShapes{lift_to_parallel(inputs)}, index).map(get_reduced_shape);
}

SHARDWISE_TAKES_SHAPES_ONE_BY_ONE(get_weight_shapes)
SHARDWISE_TAKES_SHAPES_ONE_BY_ONE(get_weights_shape)

// These take one input or a span, and with parallel shapes also the allowances.

/// Of a convolution.
template <Described Attrs, typename Inputs>
auto get_kernel_shape(Attrs const& attrs, Inputs const& inputs,
                      std::convertible_to<Allowances> auto... allowances) {
  return get_weights_shape(attrs, inputs, 0, allowances...);
}

/// Of a linear layer.
template <Described Attrs, typename Inputs>
auto get_projection_shape(Attrs const& attrs, Inputs const& inputs,
                          std::convertible_to<Allowances> auto... allowances) {
  return get_weights_shape(attrs, inputs, 0, allowances...);
}

/// Of a convolution or a linear layer, or the shift of a normalisation.
template <Described Attrs, typename Inputs>
auto get_bias_shape(Attrs const& attrs, Inputs const& inputs,
                    std::convertible_to<Allowances> auto... allowances) {
  return get_weights_shape(attrs, inputs, 1, allowances...);
}

}  // namespace shardwise
