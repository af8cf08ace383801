#include <shardwise/op-attrs/ops/source.h>

#include <shardwise/op-attrs/describing.h>

namespace shardwise {
namespace {

Status describe_source(TensorShape const& shape, Signature& signature) {
  SHARDWISE_TRY(validate(shape));
  ParallelTensorShape const lifted = lift_to_parallel(shape);
  add_same_shaped_operands(signature, {lifted, 0}, shape.dtype);
  signature.first_weight = 0;
  return {};
}

}  // namespace

Status describe(InputAttrs const& attrs, InputShapes /*inputs*/, Signature& signature) {
  signature.linear_in({0});
  return describe_source(attrs.shape, signature);
}

Status describe(WeightAttrs const& attrs, InputShapes /*inputs*/, Signature& signature) {
  signature.nonlinearity = "being stored";
  return describe_source(attrs.shape, signature);
}

Status describe(NoopAttrs const& /*attrs*/, InputShapes inputs, Signature& signature) {
  add_same_shaped_operands(signature, inputs[0], inputs[0].dtype());
  signature.linear_in({0});
  signature.is_view = true;
  return {};
}

InputAttrs get_local_operator(InputAttrs const& attrs, InputShapes /*whole*/, TaskPieces const& task) {
  return {{get_dims(task.reads[0]), attrs.shape.dtype}};
}

WeightAttrs get_local_operator(WeightAttrs const& attrs, InputShapes /*whole*/, TaskPieces const& task) {
  return {{get_dims(task.reads[0]), attrs.shape.dtype}};
}

}  // namespace shardwise
