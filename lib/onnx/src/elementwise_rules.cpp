#include <cmath>

#include "call.h"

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
  Value const& divisor = call.input(1);
  Value const remainder = binary<MOD>(call)[0];
  if (call.integer("fmod", 0) != 0) {
    return {remainder};
  }
  // ONNX's result has the divisor's sign. Adding the divisor to every remainder could overflow.
  Builder& builder = call.builder;
  Value const differs = apply_binary(builder, XOR, apply_scalar(builder, LESS, remainder, 0),
                                     apply_scalar(builder, LESS, divisor, 0));
  Value const moves = apply_binary(builder, AND, differs, apply_scalar(builder, NOT_EQUAL, remainder, 0));
  return {apply_unmerged(builder, WhereAttrs{},
                         {moves, apply_binary(builder, ADD, remainder, divisor), remainder})};
}

Values where(Call const& call) {
  return {apply_unmerged(call.builder, WhereAttrs{}, {call.input(0), call.input(1), call.input(2)})};
}

Value clip_between(Builder& builder, Value const& x, double low, double high) {
  return apply_unmerged(builder, ActivationAttrs{Activation::clip(std::min(low, high), high)}, {x});
}

Values cast(Call const& call) {
  Builder& builder = call.builder;
  DataType const dtype = call.type() == "Cast" ? get_data_type(call.integer("to")) : call.input(1).dtype();
  Value x = call.input(0);
  // By default ONNX saturates at the largest number of an 8-bit float, where the library's cast overflows.
  if (is_floating(dtype) && size_of(dtype) == 1 && x.dtype() != dtype && call.integer("saturate", 1) != 0) {
    double const largest = dtype == DataType::F8_E4M3 ? 448 : 57344;
    x = is_floating(x.dtype()) && size_of(x.dtype()) > 1 ? x : apply_cast(builder, x, DataType::F32);
    x = clip_between(builder, x, -largest, largest);
  }
  return {apply_cast(builder, x, dtype)};
}

Values clip(Call const& call) {
  Value x = call.input(0);
  auto const is_known = [&](int index) {
    return call.has_input(index) && call.input(index).values() != nullptr;
  };
  if (is_known(1) && is_known(2)) {
    return {clip_between(call.builder, x, call.input_number(1), call.input_number(2))};
  }
  for (int const index : {1, 2}) {
    if (call.has_input(index)) {
      x = apply_binary(call.builder, index == 1 ? MAX : MIN, x, call.input(index));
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
  return {clip_between(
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
  return {apply_unmerged(call.builder, WhereAttrs{}, {passes, x, make_scalar(call.builder, 0, x.dtype())})};
}

Values dropout(Call const& call) {
  Value const& x = call.input(0);
  bool const is_training = call.has_input(2) && call.input_number(2) != 0;
  double const rate = !is_training ? 0 : call.has_input(1) ? call.input_number(1) : 0.5;
  return {rate == 0 ? x : apply_unmerged(call.builder, DropoutAttrs{rate, call.integer("seed", 0)}, {x}),
          call.builder.make_side_output({x.shape().dims, DataType::BOOL})};
}

constexpr std::array ELEMENTWISE_RULES{
    Rule{"Abs", "", unary<ABS>},
    Rule{"Add", "", binary<ADD>},
    Rule{"And", "", binary<AND>},
    Rule{"Cast", "to saturate", cast},
    Rule{"CastLike", "saturate", cast},
    Rule{"Ceil", "", unary<CEIL>},
    Rule{"Celu", "alpha", celu},
    Rule{"Clip", "", clip},
    Rule{"Cos", "", unary<COS>},
    Rule{"Div", "", binary<DIV>},
    Rule{"Dropout", "seed", dropout},
    Rule{"Elu", "alpha", elu},
    Rule{"Equal", "", binary<EQUAL>},
    Rule{"Erf", "", unary<ERF>},
    Rule{"Exp", "", unary<EXP>},
    Rule{"Floor", "", unary<FLOOR>},
    Rule{"Gelu", "approximate=none|tanh", gelu},
    Rule{"Greater", "", binary<GREATER>},
    Rule{"GreaterOrEqual", "", binary<GREATER_EQUAL>},
    Rule{"HardSigmoid", "alpha beta", hard_sigmoid},
    Rule{"HardSwish", "", unary<HARD_SWISH>},
    Rule{"IsInf", "detect_negative=1 detect_positive=1", unary<IS_INF>},
    Rule{"IsNaN", "", unary<IS_NAN>},
    Rule{"LeakyRelu", "alpha", leaky_relu},
    Rule{"Less", "", binary<LESS>},
    Rule{"LessOrEqual", "", binary<LESS_EQUAL>},
    Rule{"Log", "", unary<LOG>},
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
    Rule{"Sigmoid", "", unary<SIGMOID>},
    Rule{"Sign", "", unary<SIGN>},
    Rule{"Sin", "", unary<SIN>},
    Rule{"Softplus", "", unary<SOFTPLUS>},
    Rule{"Softsign", "", softsign},
    Rule{"Sqrt", "", unary<SQRT>},
    Rule{"Sub", "", binary<SUB>},
    Rule{"Sum", "", variadic<ADD>},
    Rule{"Tanh", "", unary<TANH>},
    Rule{"ThresholdedRelu", "alpha", thresholded_relu},
    Rule{"Where", "", where},
    Rule{"Xor", "", binary<XOR>},
};

}  // namespace

std::span<Rule const> get_elementwise_rules() {
  return ELEMENTWISE_RULES;
}

}  // namespace shardwise::onnx_reader
