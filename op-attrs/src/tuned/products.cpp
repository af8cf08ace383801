// The build compiles this file together with these operators' own, so `flatten` takes in their `describe`.
// The compiler then knows that the signature starts empty, and so where each of its parts will lie.

#include <shardwise/op-attrs/ops/batch_matmul.h>
#include <shardwise/op-attrs/ops/conv.h>
#include <shardwise/op-attrs/ops/linear.h>

namespace shardwise {

[[gnu::flatten, gnu::hot]] Result<ParallelTensorShape> detail::infer_quickly(Conv1DAttrs const& attrs,
                                                                             ParallelShapes inputs,
                                                                             Allowances allowances) {
  return get_output_shape(attrs, inputs, allowances, 0);
}

[[gnu::flatten, gnu::hot]] Result<ParallelTensorShape> detail::infer_quickly(Conv2DAttrs const& attrs,
                                                                             ParallelShapes inputs,
                                                                             Allowances allowances) {
  return get_output_shape(attrs, inputs, allowances, 0);
}

[[gnu::flatten, gnu::hot]] Result<ParallelTensorShape> detail::infer_quickly(Conv3DAttrs const& attrs,
                                                                             ParallelShapes inputs,
                                                                             Allowances allowances) {
  return get_output_shape(attrs, inputs, allowances, 0);
}

[[gnu::flatten, gnu::hot]] Result<ParallelTensorShape> detail::infer_quickly(LinearAttrs const& attrs,
                                                                             ParallelShapes inputs,
                                                                             Allowances allowances) {
  return get_output_shape(attrs, inputs, allowances, 0);
}

[[gnu::flatten, gnu::hot]] Result<ParallelTensorShape> detail::infer_quickly(BatchMatmulAttrs const& attrs,
                                                                             ParallelShapes inputs,
                                                                             Allowances allowances) {
  return get_output_shape(attrs, inputs, allowances, 0);
}

}  // namespace shardwise
