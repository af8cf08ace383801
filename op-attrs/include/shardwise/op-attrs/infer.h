#pragma once

#include <shardwise/op-attrs/shapes_one_by_one.h>
#include <shardwise/op-attrs/tuned.h>

// Shape inference for any operator. Inputs go one by one or as a span; weights may be left out.

namespace shardwise {

/// The parallel shape of output `index`, if the tasks can make it at no cost beyond the `allowances`.
template <Described Attrs>
Result<ParallelTensorShape> get_output_shape(Attrs const& attrs, ParallelShapes inputs, Allowances allowances,
                                             int index) {
  Result<ParallelTensorShape> result{tl::unexpect, detail::NEW_ERROR};
  detail::infer_output(attrs, inputs, allowances, index, result);
  return result;
}

template <Described Attrs>
Result<ParallelTensorShape> get_output_shape(Attrs const& attrs, ParallelShapes inputs,
                                             Allowances allowances = {}) {
  if constexpr (detail::Tuned<Attrs>) {
    return detail::infer_quickly(attrs, inputs, allowances);
  } else {
    return get_output_shape(attrs, inputs, allowances, 0);
  }
}

template <Described Attrs>
Result<std::vector<ParallelTensorShape>> get_output_shapes(Attrs const& attrs, ParallelShapes inputs,
                                                           Allowances allowances = {}) {
  Inference inference;
  SHARDWISE_TRY(infer(attrs, inputs, allowances, inference));
  return get_output_shapes(inference.signature, inference.grid);
}

namespace detail {

Result<TensorShape> get_whole_output(Signature const& signature, int index);

template <Described Attrs>
Result<TensorShape> infer_whole(Attrs const& attrs, ParallelShapes lifted, int index) {
  Inference inference;
  SHARDWISE_TRY(infer(attrs, lifted, {}, inference));
  return get_whole_output(inference.signature, index);
}

}  // namespace detail

/// The shape of output `index` on one device.
template <Described Attrs>
Result<TensorShape> get_output_shape(Attrs const& attrs, std::span<TensorShape const> inputs, int index = 0) {
  if (inputs.size() > MAX_INPUTS) {
    return detail::infer_whole(attrs, lift_to_parallel(inputs), index);
  }
  InlineVector<ParallelTensorShape, MAX_INPUTS> lifted;
  for (TensorShape const& input : inputs) {
    lifted.push_back(lift_to_parallel(input));
  }
  return detail::infer_whole(attrs, {lifted.data(), inputs.size()}, index);
}

template <Described Attrs>
Result<std::vector<TensorShape>> get_output_shapes(Attrs const& attrs, std::span<TensorShape const> inputs) {
  Inference inference;
  SHARDWISE_TRY(infer(attrs, lift_to_parallel(inputs), {}, inference));
  std::vector<TensorShape> outputs;
  for (int i = 0; i < inference.signature.output_count(); ++i) {
    SHARDWISE_ASSIGN(outputs.emplace_back(), detail::get_whole_output(inference.signature, i));
  }
  return outputs;
}

template <Described Attrs>
Result<Signature> get_signature(Attrs const& attrs, std::span<TensorShape const> inputs) {
  Inference inference;
  SHARDWISE_TRY(infer(attrs, lift_to_parallel(inputs), {}, inference));
  return std::move(inference.signature);
}

/// The arithmetic operations of the busiest task in the forward pass. A multiply-add counts as two.
template <Described Attrs>
Result<double> get_operation_count(Attrs const& attrs, ParallelShapes inputs, Allowances allowances = {}) {
  Inference inference;
  SHARDWISE_TRY(infer(attrs, inputs, allowances | Halos::ALLOW, inference));
  return get_operation_count(inference.signature, inference.grid);
}

/// An operand that is not floating-point has no gradient, and keeps its own shape.
struct GradientShapes {
  std::vector<ParallelTensorShape> inputs;   ///< What the backward tasks make, weights included.
  std::vector<ParallelTensorShape> outputs;  ///< What they take.

  auto operator<=>(GradientShapes const&) const = default;
  static constexpr auto fields() {
    return std::tuple{required("inputs", &GradientShapes::inputs),
                      required("outputs", &GradientShapes::outputs)};
  }
};

Result<GradientShapes> get_gradient_shapes(Signature const& signature, TaskGrid const& grid);

template <Described Attrs>
Result<GradientShapes> get_gradient_shapes(Attrs const& attrs, ParallelShapes inputs,
                                           Allowances allowances = {}) {
  Inference inference;
  SHARDWISE_TRY(infer(attrs, inputs, allowances, inference));
  return get_gradient_shapes(inference.signature, inference.grid);
}

SHARDWISE_TAKES_SHAPES_ONE_BY_ONE(get_output_shape)
SHARDWISE_TAKES_SHAPES_ONE_BY_ONE(get_output_shapes)
SHARDWISE_TAKES_SHAPES_ONE_BY_ONE(get_signature)
SHARDWISE_TAKES_ANY_SHAPES(get_operation_count)
SHARDWISE_TAKES_ANY_SHAPES(get_gradient_shapes)

}  // namespace shardwise
