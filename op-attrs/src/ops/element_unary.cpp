#include <shardwise/op-attrs/ops/element_unary.h>

#include <cmath>

#include <shardwise/op-attrs/describing.h>

namespace shardwise {

Status describe(ElementUnaryAttrs const& attrs, InputShapes inputs, Signature& signature) {
  using enum UnaryOp;
  InputShape const x = inputs[0];
  SHARDWISE_TRY(require_inputs(inputs, 1));
  SHARDWISE_TRY(require_known("function", attrs.function));
  if (attrs.function == NOT) {
    SHARDWISE_TRY(require_bool(x, "x"));
  } else if (attrs.function >= SIGMOID) {
    SHARDWISE_TRY(require_floating(x, "x"));
  } else if (attrs.function != IDENTITY) {
    SHARDWISE_TRY(require_numeric(x, "x"));
  }

  add_same_shaped_operands(signature, x, attrs.function >= IS_NAN ? DataType::BOOL : x.dtype());
  if (attrs.function == IDENTITY || attrs.function == NEG) {
    signature.linear_in({0});
  } else {
    signature.nonlinearity = Label{to_string(attrs.function)};
  }
  signature.operations_per_point = attrs.function == IDENTITY ? 0 : 1;
  return {};
}

Status describe(ActivationAttrs const& attrs, InputShapes inputs, Signature& signature) {
  SHARDWISE_TRY(require_inputs(inputs, 1));
  add_same_shaped_operands(signature, inputs[0], inputs[0].dtype());
  signature.operations_per_point = 1;
  return fuse_activation(signature, attrs.activation, inputs[0].dtype());
}

Status describe(ScaleAttrs const& attrs, InputShapes inputs, Signature& signature) {
  InputShape const x = inputs[0];
  SHARDWISE_TRY(require_inputs(inputs, 1));
  SHARDWISE_TRY(require_numeric(x, "x"));
  if (!std::isfinite(attrs.factor)) {
    return refuse(Problem::ATTRIBUTE_NOT_FINITE, "factor");
  }

  add_same_shaped_operands(signature, x, x.dtype());
  signature.linear_in({0});
  if (is_integer(x.dtype()) && attrs.factor != std::floor(attrs.factor)) {
    signature.nonlinearity = "integer rounding";
  }
  signature.operations_per_point = 1;
  return {};
}

Status describe(CastAttrs const& attrs, InputShapes inputs, Signature& signature) {
  SHARDWISE_TRY(require_inputs(inputs, 1));
  SHARDWISE_TRY(require_known("dtype", attrs.dtype));
  add_same_shaped_operands(signature, inputs[0], attrs.dtype);
  signature.linear_in({0});
  if (!is_floating(attrs.dtype) && attrs.dtype != inputs[0].dtype()) {
    signature.nonlinearity =
        attrs.dtype == DataType::BOOL ? Label{"a cast to bool"} : Label{"a cast to an integer"};
  }
  return {};
}

}  // namespace shardwise
