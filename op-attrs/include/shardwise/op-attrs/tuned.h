#pragma once

#include <shardwise/op-attrs/engine.h>

namespace shardwise {

template <int Rank>
struct PoolAttrs;
template <int Rank>
struct ConvAttrs;
struct LinearAttrs;
struct BatchMatmulAttrs;

namespace detail {

// The queries that planners ask most have `get_output_shape` compiled for them. src/tuned says
// how and why. The answers are the same.

Result<ParallelTensorShape> infer_quickly(PoolAttrs<1> const& attrs, ParallelShapes inputs,
                                          Allowances allowances);
Result<ParallelTensorShape> infer_quickly(PoolAttrs<2> const& attrs, ParallelShapes inputs,
                                          Allowances allowances);
Result<ParallelTensorShape> infer_quickly(PoolAttrs<3> const& attrs, ParallelShapes inputs,
                                          Allowances allowances);
Result<ParallelTensorShape> infer_quickly(ConvAttrs<1> const& attrs, ParallelShapes inputs,
                                          Allowances allowances);
Result<ParallelTensorShape> infer_quickly(ConvAttrs<2> const& attrs, ParallelShapes inputs,
                                          Allowances allowances);
Result<ParallelTensorShape> infer_quickly(ConvAttrs<3> const& attrs, ParallelShapes inputs,
                                          Allowances allowances);
Result<ParallelTensorShape> infer_quickly(LinearAttrs const& attrs, ParallelShapes inputs,
                                          Allowances allowances);
Result<ParallelTensorShape> infer_quickly(BatchMatmulAttrs const& attrs, ParallelShapes inputs,
                                          Allowances allowances);

template <typename Attrs>
concept Tuned = requires(Attrs const& attrs) {
  infer_quickly(attrs, ParallelShapes{}, Allowances{});
};

}  // namespace detail

}  // namespace shardwise
