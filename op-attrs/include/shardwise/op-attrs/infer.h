#pragma once

#include <array>
#include <concepts>

#include <shardwise/op-attrs/engine.h>

// Shape inference for any operator. Inputs go one by one or as a span; weights may be left out.

namespace shardwise {

template <typename Shape, typename... Shapes>
concept AllOf = (std::same_as<Shape, Shapes> && ...);

std::vector<ParallelTensorShape> lift_to_parallel(std::span<TensorShape const> shapes);

/// The parallel shape of output `index`, if the tasks can make it with no communication beyond `halos`.
template <Described Attrs>
Result<ParallelTensorShape> get_output_shape(Attrs const& attrs, ParallelShapes inputs, Halos halos,
                                             int index) {
  Inference inference;
  Result<ParallelTensorShape> result{tl::unexpect, detail::NEW_ERROR};
  if (detail::infer_into(attrs, inputs, halos, inference, result.error())) {
    detail::make_output_shape(inference.signature, inference.grid, index, result);
  }
  return result;
}

template <Described Attrs>
Result<ParallelTensorShape> get_output_shape(Attrs const& attrs, ParallelShapes inputs,
                                             Halos halos = Halos::FORBID) {
  return get_output_shape(attrs, inputs, halos, 0);
}

template <Described Attrs>
Result<ParallelTensorShape> get_output_shape(Attrs const& attrs, ParallelTensorShape const& input,
                                             Halos halos = Halos::FORBID) {
  return get_output_shape(attrs, ParallelShapes{&input, 1}, halos);
}

template <Described Attrs, typename... More>
requires AllOf<ParallelTensorShape, More...> Result<ParallelTensorShape> get_output_shape(
    Attrs const& attrs, ParallelTensorShape const& first, ParallelTensorShape const& second,
    More const&... more) {
  std::array const inputs{first, second, more...};
  return get_output_shape(attrs, ParallelShapes{inputs});
}

template <Described Attrs>
Result<std::vector<ParallelTensorShape>> get_output_shapes(Attrs const& attrs, ParallelShapes inputs,
                                                           Halos halos = Halos::FORBID) {
  Inference inference;
  SHARDWISE_TRY(infer(attrs, inputs, halos, inference));
  return get_output_shapes(inference.signature, inference.grid);
}

namespace detail {

Result<TensorShape> get_whole_output(Signature const& signature, int index);

template <Described Attrs>
Result<TensorShape> infer_whole(Attrs const& attrs, ParallelShapes lifted, int index) {
  Inference inference;
  SHARDWISE_TRY(infer(attrs, lifted, Halos::FORBID, inference));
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

template <Described Attrs, typename... More>
requires AllOf<TensorShape, More...> Result<TensorShape> get_output_shape(Attrs const& attrs,
                                                                          TensorShape const& first,
                                                                          More const&... more) {
  std::array const lifted{lift_to_parallel(first), lift_to_parallel(more)...};
  return detail::infer_whole(attrs, lifted, 0);
}

template <Described Attrs>
Result<std::vector<TensorShape>> get_output_shapes(Attrs const& attrs, std::span<TensorShape const> inputs) {
  Inference inference;
  SHARDWISE_TRY(infer(attrs, lift_to_parallel(inputs), Halos::FORBID, inference));
  std::vector<TensorShape> outputs;
  for (int i = 0; i < inference.signature.output_count(); ++i) {
    SHARDWISE_ASSIGN(outputs.emplace_back(), detail::get_whole_output(inference.signature, i));
  }
  return outputs;
}

template <Described Attrs>
Result<Signature> get_signature(Attrs const& attrs, std::span<TensorShape const> inputs) {
  Inference inference;
  SHARDWISE_TRY(infer(attrs, lift_to_parallel(inputs), Halos::FORBID, inference));
  return std::move(inference.signature);
}

/// The arithmetic operations of the busiest task in the forward pass. A multiply-add counts as two.
template <Described Attrs>
Result<double> get_operation_count(Attrs const& attrs, ParallelShapes inputs) {
  Inference inference;
  SHARDWISE_TRY(infer(attrs, inputs, Halos::ALLOW, inference));
  return get_operation_count(inference.signature, inference.grid);
}

template <Described Attrs>
Result<double> get_operation_count(Attrs const& attrs, std::span<TensorShape const> inputs) {
  return get_operation_count(attrs, ParallelShapes{lift_to_parallel(inputs)});
}

struct GradientShapes {
  std::vector<ParallelTensorShape> inputs;   ///< What the backward tasks make, weights included.
  std::vector<ParallelTensorShape> outputs;  ///< What they take.
};

Result<GradientShapes> get_gradient_shapes(Signature const& signature, TaskGrid const& grid);

template <Described Attrs>
Result<GradientShapes> get_gradient_shapes(Attrs const& attrs, ParallelShapes inputs,
                                           Halos halos = Halos::FORBID) {
  Inference inference;
  SHARDWISE_TRY(infer(attrs, inputs, halos, inference));
  return get_gradient_shapes(inference.signature, inference.grid);
}

}  // namespace shardwise
