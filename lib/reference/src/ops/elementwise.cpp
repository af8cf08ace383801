#include <numbers>

#include "evaluation.h"

namespace shardwise::reference {
namespace {

double sigmoid(double x) {
  return apply(Activation::sigmoid(), x);
}

double softplus(double x) {
  return max_of(x, 0) + std::log1p(std::exp(-std::abs(x)));
}

double hard_sigmoid(double x) {
  return apply(Activation::clip(0, 1), x / 6 + 0.5);
}

double apply_unary(UnaryOp function, DataType dtype, double x) {
  using enum UnaryOp;
  switch (function) {
    case IDENTITY:
    case DETACH:
      return x;
    case NEG:
      return multiply(dtype, x, -1);
    case ABS:
      return std::signbit(x) ? multiply(dtype, x, -1) : x;
    case SIGN:
      return x > 0 ? 1 : (x < 0 ? -1 : x);
    case SQUARE:
      return multiply(dtype, x, x);
    case RELU:
      return apply(Activation::relu(), x);
    case FLOOR:
      return std::floor(x);
    case CEIL:
      return std::ceil(x);
    case ROUND:
      return std::nearbyint(x);
    case SIGMOID:
      return sigmoid(x);
    case TANH:
      return std::tanh(x);
    case GELU:
      return apply(Activation::gelu(), x);
    case GELU_TANH:
      return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
    case SILU:
      return x * sigmoid(x);
    case ELU:
      return x > 0 ? x : std::expm1(x);
    case MISH:
      return x * std::tanh(softplus(x));
    case SOFTPLUS:
      return softplus(x);
    case HARD_SIGMOID:
      return hard_sigmoid(x);
    case HARD_SWISH:
      return x * hard_sigmoid(x);
    case EXP:
      return std::exp(x);
    case LOG:
      return std::log(x);
    case SQRT:
      return std::sqrt(x);
    case RSQRT:
      return 1 / std::sqrt(x);
    case RECIPROCAL:
      return 1 / x;
    case SIN:
      return std::sin(x);
    case COS:
      return std::cos(x);
    case ERF:
      return std::erf(x);
    case IS_NAN:
      return std::isnan(x) ? 1 : 0;
    case IS_INF:
      return std::isinf(x) ? 1 : 0;
    case NOT:
      return x == 0 ? 1 : 0;
    case TAN:
      return std::tan(x);
    case ASIN:
      return std::asin(x);
    case ACOS:
      return std::acos(x);
    case ATAN:
      return std::atan(x);
    case SINH:
      return std::sinh(x);
    case COSH:
      return std::cosh(x);
    case ASINH:
      return std::asinh(x);
    case ACOSH:
      return std::acosh(x);
    case ATANH:
      return std::atanh(x);
    case EXPM1:
      return std::expm1(x);
    case LOG1P:
      return std::log1p(x);
    case TRUNC:
      return std::trunc(x);
    case BITWISE_NOT:
      return from_integer(dtype, ~to_integer(dtype, x));
  }
  return x;
}

bool holds(BinaryOp comparison, double a, double b) {
  using enum BinaryOp;
  switch (comparison) {
    case EQUAL:
      return a == b;
    case LESS:
      return a < b;
    case LESS_EQUAL:
      return a <= b;
    case GREATER:
      return a > b;
    case GREATER_EQUAL:
      return a >= b;
    case AND:
      return a != 0 && b != 0;
    case OR:
      return a != 0 || b != 0;
    default:  // NOT_EQUAL and XOR
      return a != b;
  }
}

double remainder_of(double a, double b) {
  double const rest = std::fmod(a, b);
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

double floor_divide(DataType dtype, double a, double b) {
  if (b == 0) {
    return a / b;
  }
  // The quotient of 1 and 0.1 rounds to 10, but only nine tenths fit.
  double const rest = std::fmod(a, b);
  return wrap(dtype, std::round((a - rest) / b) - (rest != 0 && (rest < 0) != (b < 0) ? 1 : 0));
}

Wide apply_to_bits(BinaryOp function, int bits, Wide a, Wide b) {
  using enum BinaryOp;
  int const shift = b >= 0 && b < bits ? static_cast<int>(b) : bits;
  switch (function) {
    case BITWISE_AND:
      return a & b;
    case BITWISE_OR:
      return a | b;
    case BITWISE_XOR:
      return a ^ b;
    case SHIFT_LEFT:
      return a << shift;
    default:
      return a >> shift;
  }
}

double apply_binary(BinaryOp function, DataType dtype, double a, double b) {
  using enum BinaryOp;
  switch (function) {
    case ADD:
      return add(dtype, a, b);
    case SUB:
      return subtract(dtype, a, b);
    case MUL:
      return multiply(dtype, a, b);
    case DIV:
      return divide(dtype, a, b);
    case MOD:
      return std::fmod(a, b);
    case POW:
      return power(dtype, a, b);
    case MAX:
      return max_of(a, b);
    case MIN:
      return min_of(a, b);
    case PRELU:
      return a < 0 ? multiply(dtype, a, b) : a;
    case ATAN2:
      return std::atan2(a, b);
    case FLOOR_DIV:
      return floor_divide(dtype, a, b);
    case REMAINDER:
      return remainder_of(a, b);
    case BITWISE_AND:
    case BITWISE_OR:
    case BITWISE_XOR:
    case SHIFT_LEFT:
    case SHIFT_RIGHT:
      return from_integer(dtype, apply_to_bits(function, count_integer_bits(dtype), to_integer(dtype, a),
                                               to_integer(dtype, b)));
    default:
      return holds(function, a, b) ? 1 : 0;
  }
}

template <typename Function>
Tensor map_elements(Inputs inputs, TensorShape const& shape, Function const& function) {
  Tensor y{shape, inputs[0].values};
  std::transform(y.values.begin(), y.values.end(), y.values.begin(), function);
  return y;
}

}  // namespace

Tensor compute(ElementUnaryAttrs const& attrs, Inputs inputs, TensorShape const& shape) {
  return map_elements(inputs, shape, [&](double x) { return apply_unary(attrs.function, shape.dtype, x); });
}

Tensor compute(ActivationAttrs const& attrs, Inputs inputs, TensorShape const& shape) {
  return map_elements(inputs, shape, [&](double x) { return apply(attrs.activation, x); });
}

Tensor compute(ScaleAttrs const& attrs, Inputs inputs, TensorShape const& shape) {
  return map_elements(inputs, shape, [&](double x) {
    return attrs.factor == std::floor(attrs.factor) ? multiply(shape.dtype, x, attrs.factor)
                                                    : round_for(shape.dtype, x * attrs.factor);
  });
}

Tensor compute(CastAttrs const& attrs, Inputs inputs, TensorShape const& shape) {
  return map_elements(inputs, shape, [&](double x) {
    if (attrs.dtype == DataType::BOOL) {
      return x != 0 ? 1.0 : 0.0;
    }
    return is_integer(attrs.dtype) && std::isfinite(x)
               ? from_integer(attrs.dtype, to_integer(inputs[0].shape.dtype, x))
               : x;
  });
}

Tensor compute(ElementBinaryAttrs const& attrs, Inputs inputs, TensorShape const& shape) {
  return Tensor::generate(shape, [&](Dims const& at) {
    return apply_binary(attrs.function, shape.dtype, read_broadcast(inputs[0], at),
                        read_broadcast(inputs[1], at));
  });
}

Tensor compute(ElementScalarAttrs const& attrs, Inputs inputs, TensorShape const& shape) {
  return map_elements(inputs, shape, [&](double x) {
    return attrs.scalar_first ? apply_binary(attrs.function, shape.dtype, attrs.scalar, x)
                              : apply_binary(attrs.function, shape.dtype, x, attrs.scalar);
  });
}

Tensor compute(WhereAttrs const& /*attrs*/, Inputs inputs, TensorShape const& shape) {
  return Tensor::generate(shape, [&](Dims const& at) {
    return read_broadcast(inputs[read_broadcast(inputs[0], at) != 0 ? 1 : 2], at);
  });
}

}  // namespace shardwise::reference
