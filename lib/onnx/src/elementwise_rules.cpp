#include <cmath>

#include "rules.h"

namespace shardwise::onnx_reader {
namespace {

using enum BinaryOp;
using enum UnaryOp;

template <UnaryOp Function>
Values unary(Call const& call) {
  return {apply_unary(call.builder, Function, call.input(0))};
}

template <BinaryOp Function>
Values binary(Call const& call) {
  return {apply_binary(call.builder, Function, call.input(0), call.input(1))};
}

template <BinaryOp Function>
Values variadic(Call const& call) {
  Values const inputs = call.inputs();
  Value result = inputs[0];
  for (std::size_t index = 1; index < inputs.size(); ++index) {
    result = apply_binary(call.builder, Function, result, inputs[index]);
  }
  return {result};
}

Values mean(Call const& call) {
  return {apply_scalar(call.builder, DIV, variadic<ADD>(call)[0], static_cast<double>(call.inputs().size()))};
}

Values mod(Call const& call) {
  return call.integer("fmod", 0) != 0 ? binary<MOD>(call) : binary<REMAINDER>(call);
}

Values shift_bits(Call const& call) {
  if (call.find("direction") == nullptr) {
    reject_attribute("the attribute direction must be given");
  }
  return call.text("direction", "") == "LEFT" ? binary<SHIFT_LEFT>(call) : binary<SHIFT_RIGHT>(call);
}

Values find_infinities(Call const& call) {
  bool const wants_negative = call.integer("detect_negative", 1) != 0;
  bool const wants_positive = call.integer("detect_positive", 1) != 0;
  Value const& x = call.input(0);
  if (wants_negative == wants_positive) {
    return wants_negative ? unary<IS_INF>(call)
                          : Values{call.builder.make_filled({x.shape().dims, DataType::BOOL}, 0)};
  }
  return {apply_binary(call.builder, AND, unary<IS_INF>(call)[0],
                       apply_scalar(call.builder, wants_negative ? LESS : GREATER, x, 0))};
}

Values where(Call const& call) {
  return {apply_unmerged(call.builder, WhereAttrs{}, {call.input(0), call.input(1), call.input(2)})};
}

Values cast(Call const& call) {
  return {apply_onnx_cast(call, call.input(0),
                          call.type() == "Cast" ? get_data_type(call.integer("to")) : call.input(1).dtype())};
}

Values clip(Call const& call) {
  Value x = call.input(0);
  auto const is_known = [&](int index) {
    return call.has_input(index) && call.input(index).values() != nullptr;
  };
  if (is_known(1) && is_known(2)) {
    return {apply_clip(call.builder, x, call.input_number(1), call.input_number(2))};
  }
  for (int const index : {1, 2}) {
    if (call.has_input(index)) {
      // An attribute of an old opset is f32, whatever it clips.
      Value const bound =
          call.opset() < 11 ? apply_cast(call.builder, call.input(index), x.dtype()) : call.input(index);
      x = apply_binary(call.builder, index == 1 ? MAX : MIN, x, bound);
    }
  }
  return {x};
}

Values gelu(Call const& call) {
  return call.text("approximate", "none") == "tanh" ? unary<GELU_TANH>(call) : unary<GELU>(call);
}

Values hard_sigmoid(Call const& call) {
  double const alpha = call.number("alpha", 0.2);
  double const beta = call.number("beta", 0.5);
  if (std::abs(alpha - 1.0 / 6) < 1e-7 && beta == 0.5) {
    return unary<HARD_SIGMOID>(call);
  }
  Builder& builder = call.builder;
  return {apply_clip(
      builder, apply_scalar(builder, ADD, apply_scalar(builder, MUL, call.input(0), alpha), beta), 0, 1)};
}

Values prelu(Call const& call) {
  return {apply_to_each(call.builder, PRELU, call.input(0), call.input(1))};
}

Values leaky_relu(Call const& call) {
  return {apply_scalar(call.builder, PRELU, call.input(0), call.number("alpha", 0.01))};
}

/// The library's ELU has an alpha of 1, so another scales its negative side.
Value apply_elu(Call const& call, double default_alpha) {
  double const alpha = call.number("alpha", default_alpha);
  Value const plain = unary<ELU>(call)[0];
  return alpha == 1 ? plain : apply_scalar(call.builder, PRELU, plain, alpha);
}

Values elu(Call const& call) {
  return {apply_elu(call, 1)};
}

Values selu(Call const& call) {
  return {apply_scalar(call.builder, MUL, apply_elu(call, 1.6732632), call.number("gamma", 1.050701))};
}

Values celu(Call const& call) {
  Builder& builder = call.builder;
  double const alpha = call.number("alpha", 1);
  if (!(alpha > 0)) {
    reject_attribute("alpha must be positive");
  }
  if (alpha == 1) {
    return unary<ELU>(call);
  }
  return {apply_scalar(builder, MUL,
                       apply_unary(builder, ELU, apply_scalar(builder, DIV, call.input(0), alpha)), alpha)};
}

Values softsign(Call const& call) {
  return {apply_binary(call.builder, DIV, call.input(0),
                       apply_scalar(call.builder, ADD, unary<ABS>(call)[0], 1))};
}

Values thresholded_relu(Call const& call) {
  Value const& x = call.input(0);
  Value const passes = apply_scalar(call.builder, GREATER, x, call.number("alpha", 1));
  return {apply_where(call.builder, passes, x, 0)};
}

Values shrink(Call const& call) {
  Builder& builder = call.builder;
  Value const& x = call.input(0);
  Value const passes = apply_scalar(builder, GREATER, unary<ABS>(call)[0], call.number("lambd", 0.5));
  Value const step = apply_scale(builder, unary<SIGN>(call)[0], call.number("bias", 0));
  return {apply_where(builder, passes, apply_binary(builder, SUB, x, step), 0)};
}

Values swish(Call const& call) {
  double const alpha = call.number("alpha", 1);
  if (alpha == 1) {
    return unary<SILU>(call);
  }
  Value const gate = apply_unary(call.builder, SIGMOID, apply_scale(call.builder, call.input(0), alpha));
  return {apply_binary(call.builder, MUL, call.input(0), gate)};
}

template <Values (*Gate)(Call const&)>
Values gated(Call const& call) {
  return {apply_to_each(call.builder, MUL, Gate(call)[0], call.input(1))};
}

constexpr std::array ELEMENTWISE_RULES{
    Rule{"Abs", "", unary<ABS>},
    Rule{"Acos", "", unary<ACOS>},
    Rule{"Acosh", "", unary<ACOSH>},
    Rule{"Add", "", binary<ADD>},
    Rule{"And", "", binary<AND>},
    Rule{"Asin", "", unary<ASIN>},
    Rule{"Asinh", "", unary<ASINH>},
    Rule{"Atan", "", unary<ATAN>},
    Rule{"Atanh", "", unary<ATANH>},
    Rule{"BitShift", "direction=LEFT|RIGHT", shift_bits},
    Rule{"BitwiseAnd", "", binary<BITWISE_AND>},
    Rule{"BitwiseNot", "", unary<BITWISE_NOT>},
    Rule{"BitwiseOr", "", binary<BITWISE_OR>},
    Rule{"BitwiseXor", "", binary<BITWISE_XOR>},
    Rule{"Cast", "round_mode saturate to", cast},
    Rule{"CastLike", "round_mode saturate", cast},
    Rule{"Ceil", "", unary<CEIL>},
    Rule{"Celu", "alpha", celu},
    Rule{"Clip", "", clip},
    Rule{"Cos", "", unary<COS>},
    Rule{"Cosh", "", unary<COSH>},
    Rule{"Div", "", binary<DIV>},
    Rule{"Elu", "alpha", elu},
    Rule{"Equal", "", binary<EQUAL>},
    Rule{"Erf", "", unary<ERF>},
    Rule{"Exp", "", unary<EXP>},
    Rule{"Expm1", "", unary<EXPM1>},
    Rule{"Floor", "", unary<FLOOR>},
    Rule{"GeGLU", "approximate=none|tanh", gated<gelu>},
    Rule{"Gelu", "approximate=none|tanh", gelu},
    Rule{"Greater", "", binary<GREATER>},
    Rule{"GreaterOrEqual", "", binary<GREATER_EQUAL>},
    Rule{"HardSigmoid", "alpha beta", hard_sigmoid},
    Rule{"HardSwish", "", unary<HARD_SWISH>},
    Rule{"IsInf", "detect_negative detect_positive", find_infinities},
    Rule{"IsNaN", "", unary<IS_NAN>},
    Rule{"LeakyRelu", "alpha", leaky_relu},
    Rule{"Less", "", binary<LESS>},
    Rule{"LessOrEqual", "", binary<LESS_EQUAL>},
    Rule{"Log", "", unary<LOG>},
    Rule{"Log1p", "", unary<LOG1P>},
    Rule{"Max", "", variadic<MAX>},
    Rule{"Mean", "", mean},
    Rule{"Min", "", variadic<MIN>},
    Rule{"Mish", "", unary<MISH>},
    Rule{"Mod", "fmod=0|1", mod},
    Rule{"Mul", "", binary<MUL>},
    Rule{"Neg", "", unary<NEG>},
    Rule{"Not", "", unary<NOT>},
    Rule{"Or", "", binary<OR>},
    Rule{"PRelu", "", prelu},
    Rule{"Pow", "", binary<POW>},
    Rule{"Reciprocal", "", unary<RECIPROCAL>},
    Rule{"Relu", "", unary<RELU>},
    Rule{"Round", "", unary<ROUND>},
    Rule{"Selu", "alpha gamma", selu},
    Rule{"Shrink", "bias lambd", shrink},
    Rule{"Sigmoid", "", unary<SIGMOID>},
    Rule{"Sign", "", unary<SIGN>},
    Rule{"Sin", "", unary<SIN>},
    Rule{"Sinh", "", unary<SINH>},
    Rule{"Softplus", "", unary<SOFTPLUS>},
    Rule{"Softsign", "", softsign},
    Rule{"Sqrt", "", unary<SQRT>},
    Rule{"Sub", "", binary<SUB>},
    Rule{"Sum", "", variadic<ADD>},
    Rule{"SwiGLU", "alpha", gated<swish>},
    Rule{"Swish", "alpha", swish},
    Rule{"Tan", "", unary<TAN>},
    Rule{"Tanh", "", unary<TANH>},
    Rule{"ThresholdedRelu", "alpha", thresholded_relu},
    Rule{"Where", "", where},
    Rule{"Xor", "", binary<XOR>},
};

}  // namespace

Value apply_onnx_cast(Call const& call, Value x, DataType dtype) {
  Builder& builder = call.builder;
  // By default ONNX saturates at the largest number of an 8-bit float, where the library's cast overflows.
  if (is_floating(dtype) && size_of(dtype) == 1 && x.dtype() != dtype && call.integer("saturate", 1) != 0) {
    double const largest = dtype == DataType::F8_E4M3 ? 448 : 57344;
    x = is_floating(x.dtype()) && size_of(x.dtype()) > 1 ? x : apply_cast(builder, x, DataType::F32);
    x = apply_clip(builder, x, -largest, largest);
  }
  return apply_cast(builder, x, dtype);
}

std::span<Rule const> get_elementwise_rules() {
  return ELEMENTWISE_RULES;
}

}  // namespace shardwise::onnx_reader
