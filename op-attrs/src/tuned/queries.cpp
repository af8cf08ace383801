#include <shardwise/op-attrs/operator.h>
namespace shardwise {
Result<ParallelTensorShape> detail::infer_quickly(PoolAttrs<1> const& attrs, ParallelShapes inputs,
                                                  Allowances allowances) {
  return get_output_shape(attrs, inputs, allowances, 0);
}
Result<ParallelTensorShape> detail::infer_quickly(PoolAttrs<2> const& attrs, ParallelShapes inputs,
                                                  Allowances allowances) {
  return get_output_shape(attrs, inputs, allowances, 0);
}
Result<ParallelTensorShape> detail::infer_quickly(PoolAttrs<3> const& attrs, ParallelShapes inputs,
                                                  Allowances allowances) {
  return get_output_shape(attrs, inputs, allowances, 0);
}
Result<ParallelTensorShape> detail::infer_quickly(ConvAttrs<1> const& attrs, ParallelShapes inputs,
                                                  Allowances allowances) {
  return get_output_shape(attrs, inputs, allowances, 0);
}
Result<ParallelTensorShape> detail::infer_quickly(ConvAttrs<2> const& attrs, ParallelShapes inputs,
                                                  Allowances allowances) {
  return get_output_shape(attrs, inputs, allowances, 0);
}
Result<ParallelTensorShape> detail::infer_quickly(ConvAttrs<3> const& attrs, ParallelShapes inputs,
                                                  Allowances allowances) {
  return get_output_shape(attrs, inputs, allowances, 0);
}
Result<ParallelTensorShape> detail::infer_quickly(LinearAttrs const& attrs, ParallelShapes inputs,
                                                  Allowances allowances) {
  return get_output_shape(attrs, inputs, allowances, 0);
}
Result<ParallelTensorShape> detail::infer_quickly(BatchMatmulAttrs const& attrs, ParallelShapes inputs,
                                                  Allowances allowances) {
  return get_output_shape(attrs, inputs, allowances, 0);
}
}  // namespace shardwise
