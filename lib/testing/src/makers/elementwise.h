#pragma once

#include "makers/maker.h"

namespace shardwise::testing {

class ElementwiseMaker : public Maker {
 public:
  using Maker::Maker;

  Shapes make(ElementUnaryAttrs& attrs) {
    attrs.function = draws_.enumerator<UnaryOp>();
    dtype_ = attrs.function == UnaryOp::NOT ? DataType::BOOL : dtype_;
    return {tensor(0, 3)};
  }

  Shapes make(ActivationAttrs& attrs) {
    attrs.activation = activation().value_or(Activation::relu());
    return {tensor(0, 3)};
  }

  Shapes make(ScaleAttrs& attrs) {
    attrs.factor = draws_.among({-2.0, 0.5, 3.0});
    return {tensor(0, 3)};
  }

  Shapes make(CastAttrs& attrs) {
    attrs.dtype = draws_.enumerator<DataType>();
    return {tensor(0, 3)};
  }

  Shapes make(ElementBinaryAttrs& attrs) {
    attrs.function = binary_function();
    TensorShape const result = tensor(0, 3);
    return {broadcast_source(result), broadcast_source(result)};
  }

  Shapes make(ElementScalarAttrs& attrs) {
    attrs.function = binary_function();
    attrs.scalar = dtype_ == DataType::BOOL ? 1 : (is_floating(dtype_) ? 0.5 : 2);
    attrs.scalar_first = draws_.chance() && !(is_generic_ && attrs.function == BinaryOp::PRELU);
    return {tensor(0, 3)};
  }

  Shapes make(WhereAttrs& /*attrs*/) {
    TensorShape const result = tensor(0, 3);
    return {
        {broadcast_source(result).dims, DataType::BOOL}, broadcast_source(result), broadcast_source(result)};
  }

  Shapes make(DropoutAttrs& attrs) {
    attrs.rate = draws_.among({0.4, 0.25});
    draw_seed(attrs);
    return {tensor(0, 3)};
  }

  Shapes make(RandomAttrs& attrs) {
    attrs.distribution = draws_.enumerator<Distribution>();
    draw_seed(attrs);
    return {tensor(0, 3)};
  }

 private:
  BinaryOp binary_function() {
    BinaryOp const function = draws_.chance()
                                  ? draws_.among({BinaryOp::ADD, BinaryOp::SUB, BinaryOp::MUL, BinaryOp::DIV})
                                  : draws_.enumerator<BinaryOp>();
    bool const is_logical =
        function == BinaryOp::AND || function == BinaryOp::OR || function == BinaryOp::XOR;
    dtype_ = is_logical ? DataType::BOOL : dtype_;
    return function;
  }
};

}  // namespace shardwise::testing
