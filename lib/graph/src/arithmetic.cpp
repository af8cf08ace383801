#include "arithmetic.h"

#include <fmt/format.h>

#include <cmath>

#include <shardwise/op-attrs/infer.h>

namespace shardwise {
namespace graphs {
namespace {

/// Past 2^53 a double only approximates an integer.
bool is_exact(reference::Tensor const& tensor) {
  return !is_integer(tensor.shape.dtype) ||
         std::all_of(tensor.values.begin(), tensor.values.end(),
                     [](double value) { return std::abs(value) < 0x1p53; });
}

bool only_compares(BinaryOp function) {
  using enum BinaryOp;
  constexpr std::array COMPARING{MAX, MIN, EQUAL, NOT_EQUAL, LESS, LESS_EQUAL, GREATER, GREATER_EQUAL};
  return std::find(COMPARING.begin(), COMPARING.end(), function) != COMPARING.end();
}

/// Exporters write "to the end" as the largest integer, which they then move about and clamp. Any other
/// operator on such a number is refused.
bool takes_approximate_integers(Operator const& op, reference::Tensors const& inputs) {
  std::vector<TensorShape> shapes;
  for (reference::Tensor const& input : inputs) {
    shapes.push_back(input.shape);
  }
  auto const* const binary = std::get_if<ElementBinaryAttrs>(&op);
  auto const* const cast = std::get_if<CastAttrs>(&op);
  if (cast != nullptr) {
    return is_floating(cast->dtype);
  }
  return get_operation_count(op, std::span<TensorShape const>{shapes}) == 0.0 ||
         std::holds_alternative<WhereAttrs>(op) || (binary != nullptr && only_compares(binary->function));
}

/// False for an integer that the type does not hold.
bool round_to_type(reference::Tensor& tensor) {
  DataType const dtype = tensor.shape.dtype;
  Interval const range = get_value_range(dtype);
  for (double& value : tensor.values) {
    value = round_float(value, dtype);
    if (!is_floating(dtype) && !(value >= range.lowest && value <= std::ceil(range.highest))) {
      return false;
    }
  }
  return true;
}

tl::unexpected<Error> refuse_overflow(std::string_view maker) {
  return failure(ErrorCode::TOO_LARGE, fmt::format("{} overflows its integer type, or 2^53", maker));
}

}  // namespace

Parsed<reference::Tensor> generate_piece(ConstantStep const& step, Box const& piece) {
  reference::Tensor tensor = reference::Tensor::filled({get_dims(piece), step.shape.dtype}, step.values[0]);
  bool const is_range = step.kind == ConstantKind::RANGE;
  for (std::int64_t index = 0; is_range && index < piece[0].size(); ++index) {
    tensor.values[index] += static_cast<double>(piece[0].begin + index) * step.values[1];
  }
  if (!round_to_type(tensor) || (is_range && !is_exact(tensor))) {
    return refuse_overflow(fmt::format("a {}", step.kind));
  }
  return tensor;
}

Parsed<reference::Tensors> compute_in_own_types(Operator const& op, reference::Tensors const& inputs,
                                                reference::Evaluator const& evaluate) {
  auto const is_sound = [&](reference::Tensors const& tensors) {
    return std::all_of(tensors.begin(), tensors.end(), is_exact) || takes_approximate_integers(op, inputs);
  };
  if (!is_sound(inputs)) {
    return refuse_overflow(to_string(op));
  }
  SHARDWISE_ASSIGN(reference::Tensors outputs, evaluate(op, inputs));
  if (!std::all_of(outputs.begin(), outputs.end(), round_to_type) || !is_sound(outputs)) {
    return refuse_overflow(to_string(op));
  }
  return outputs;
}

}  // namespace graphs

double round_float(double value, DataType dtype) {
  if (!is_floating(dtype) || dtype == DataType::F64 || value == 0 || std::isnan(value)) {
    return value;
  }
  NumberFormat const format = get_format(dtype);
  double const highest = get_value_range(dtype).highest;
  // A type without infinities uses their exponent for numbers, and overflows to NaN.
  bool const has_infinities = std::isinf(highest);
  int const lowest_exponent = (has_infinities ? 2 : 3) - format.max_exponent;
  int const last_bit = std::max(std::ilogb(value), lowest_exponent) - (format.significant_bits - 1);
  double const rounded =
      std::isinf(value) ? value : std::ldexp(std::nearbyint(std::ldexp(value, -last_bit)), last_bit);
  if (!has_infinities) {
    return std::abs(rounded) <= highest ? rounded : std::nan("");
  }
  return std::abs(rounded) < std::ldexp(1.0, format.max_exponent) ? rounded : std::copysign(highest, value);
}

}  // namespace shardwise
