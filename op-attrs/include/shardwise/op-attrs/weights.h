#pragma once

#include <shardwise/op-attrs/infer.h>

// Weights derived from the data inputs, by FlexFlow's convention: spare copies of the input become shards
// of the output channels. A split that needs a halo has the same weights as any other, so it is accepted.

namespace shardwise {

/// Every weight, in the operator's order.
template <Described Attrs>
Result<std::vector<ParallelTensorShape>> get_weight_shapes(Attrs const& attrs, ParallelShapes inputs) {
  Inference inference;
  SHARDWISE_TRY(infer(attrs, inputs, Halos::ALLOW, inference));
  std::vector<ParallelTensorShape> weights;
  for (int i = inference.signature.first_weight; i < inference.signature.input_count(); ++i) {
    weights.push_back(get_input_shape(inference.signature, inference.grid, i));
  }
  return weights;
}

/// Weight `index`, counted from the operator's first weight.
template <Described Attrs>
Result<ParallelTensorShape> get_weights_shape(Attrs const& attrs, ParallelTensorShape const& input,
                                              int index = 0) {
  Inference inference;
  SHARDWISE_TRY(infer(attrs, {&input, 1}, Halos::ALLOW, inference));
  Signature const& signature = inference.signature;
  int const count = std::max(0, signature.input_count() - signature.first_weight);
  if (index < 0 || index >= count) {
    return refuse(Problem::NO_SUCH_INDEX, "weight", index, count);
  }
  return get_input_shape(signature, inference.grid, signature.first_weight + index);
}

template <Described Attrs>
Result<TensorShape> get_weights_shape(Attrs const& attrs, TensorShape const& input, int index = 0) {
  return get_weights_shape(attrs, lift_to_parallel(input), index).map(get_reduced_shape);
}

/// Of a convolution.
template <Described Attrs, typename Shape>
Result<Shape> get_kernel_shape(Attrs const& attrs, Shape const& input) {
  return get_weights_shape(attrs, input, 0);
}

/// Of a linear layer.
template <Described Attrs, typename Shape>
Result<Shape> get_projection_shape(Attrs const& attrs, Shape const& input) {
  return get_weights_shape(attrs, input, 0);
}

/// Of a convolution or a linear layer, or the shift of a normalisation.
template <Described Attrs, typename Shape>
Result<Shape> get_bias_shape(Attrs const& attrs, Shape const& input) {
  return get_weights_shape(attrs, input, 1);
}

}  // namespace shardwise
