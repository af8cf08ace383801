#include <fmt/format.h>

#include <cmath>
#include <numbers>

#include "rules.h"

namespace shardwise::onnx_reader {
namespace {

Value make_list(Builder& builder, std::vector<double> const& values, DataType dtype) {
  return builder.make_constant({{std::ssize(values)}, dtype}, values);
}

/// `store_constants` has taken every Constant that is sound.
Values constant(Call const& /*call*/) {
  reject_attribute("it needs one output, no input, and one attribute that holds numbers");
}

Values constant_of_shape(Call const& call) {
  Attribute const* const given = call.find("value");
  FileTensor const tensor =
      given != nullptr ? given->tensor.value_or(FileTensor{}) : FileTensor{{}, ONNX_FLOAT, {}, {0}};
  std::vector<double> const values = read_values(tensor, 2);
  if (values.size() != 1) {
    reject_attribute("the attribute value must be a tensor of one element, of a supported type");
  }
  return {call.builder.make_filled(make_shape(call.input_integers(0), get_data_type(tensor.element_type)),
                                   values[0])};
}

Values shape(Call const& call) {
  Value const& x = call.input(0);
  auto const get_bound = [&](std::string_view name, int fallback) {
    std::int64_t const bound = call.integer(name, fallback);
    return x.shape().dims.begin() +
           std::clamp<std::int64_t>(bound < 0 ? bound + x.rank() : bound, 0, x.rank());
  };
  std::int64_t const* const first = get_bound("start", 0);
  return {make_list(call.builder, {first, std::max(first, get_bound("end", x.rank()))}, DataType::I64)};
}

Values size(Call const& call) {
  return {
      make_scalar(call.builder, static_cast<double>(get_num_elements(call.input(0).shape())), DataType::I64)};
}

Values range(Call const& call) {
  double const start = call.input_number(0);
  double const step = call.input_number(2);
  DataType const dtype = call.input(0).dtype();
  double const count = std::ceil(round_float(call.input_number(1) - start, dtype) / step);
  if (!std::isfinite(count)) {
    reject_attribute(fmt::format("a range from {} in steps of {} has no end", start, step));
  }
  return {call.builder.make_range(to_integer(std::max(count, 0.0)), dtype, start, step)};
}

/// Compares each element's column with the one in which its row meets a diagonal, of the last two dimensions.
Value compare_with_diagonal(Builder& builder, BinaryOp comparison, Value const& x, std::int64_t diagonal) {
  std::int64_t const columns = x.size(resolve_axis(-1, x.rank()));
  std::int64_t const rows = x.size(resolve_axis(-2, x.rank()));
  // Further out than these, nothing changes.
  Value const edges =
      builder.make_range(rows, DataType::I64, static_cast<double>(std::clamp(diagonal, -rows, columns)));
  return apply_binary(builder, comparison, builder.make_range(columns, DataType::I64),
                      builder.reshape(edges, {rows, 1}));
}

Values triangle(Call const& call) {
  Value const& x = call.input(0);
  BinaryOp const side = call.integer("upper", 1) != 0 ? BinaryOp::GREATER_EQUAL : BinaryOp::LESS_EQUAL;
  Value const mask =
      compare_with_diagonal(call.builder, side, x, call.has_input(1) ? to_integer(call.input_number(1)) : 0);
  return {x.is_empty()
              ? x
              : call.builder.apply(WhereAttrs{}, {mask, x, make_scalar(call.builder, 0, x.dtype())})};
}

Values eye(Call const& call) {
  Value const& x = get_input_of_rank(call, 0, 2, 2);
  return {apply_cast(call.builder,
                     compare_with_diagonal(call.builder, BinaryOp::EQUAL, x, call.integer("k", 0)),
                     call.data_type("dtype", x.dtype()))};
}

/// How many there are depends on the values, so those must be known. Exporters of opset 9 write a range so.
Values find_nonzero(Call const& call) {
  Value const& x = call.input(0);
  std::vector<double> const& values = call.input_values(0);
  std::vector<double> places;
  std::int64_t inner = std::ssize(values);
  for (int dim = 0; dim < x.rank() && !values.empty(); ++dim) {
    inner /= x.size(dim);
    for (std::int64_t index = 0; index < std::ssize(values); ++index) {
      std::int64_t const place = index / inner % x.size(dim);
      places.insert(places.end(), values[index] != 0 ? 1 : 0, static_cast<double>(place));
    }
  }
  std::int64_t const count = std::ssize(values) - std::count(values.begin(), values.end(), 0.0);
  return {call.builder.make_constant({{x.rank(), count}, DataType::I64}, std::move(places))};
}

/// A sum of cosines of 0, 1 and perhaps 2 turns.
Values cosine_window(Call const& call) {
  Builder& builder = call.builder;
  std::vector<double> const terms = call.type() == "HannWindow" ? std::vector{0.5, -0.5}
                                    : call.type() == "BlackmanWindow"
                                        ? std::vector{0.42, -0.5, 0.08}
                                        : std::vector{call.number("alpha", 0.54), -call.number("beta", 0.46)};
  std::int64_t const count = to_integer(call.input_number(0));
  auto const period =
      static_cast<double>(std::max<std::int64_t>(1, count - (call.integer("periodic", 1) != 0 ? 0 : 1)));
  Value sum = make_scalar(builder, terms[0], DataType::F64);
  for (std::size_t turns = 1; turns < terms.size(); ++turns) {
    Value const angles = builder.make_range(count, DataType::F64, 0,
                                            2 * std::numbers::pi * static_cast<double>(turns) / period);
    sum = apply_binary(builder, BinaryOp::ADD, sum,
                       apply_scale(builder, apply_unary(builder, UnaryOp::COS, angles), terms[turns]));
  }
  return {apply_cast(builder, sum, call.data_type("output_datatype", DataType::F32))};
}

constexpr std::array CONSTANT_RULES{
    Rule{"BlackmanWindow", "output_datatype periodic", cosine_window},
    Rule{"Constant", "value value_float value_floats value_int value_ints", constant},
    Rule{"ConstantOfShape", "value", constant_of_shape},
    Rule{"EyeLike", "dtype k", eye},
    Rule{"HammingWindow", "alpha beta output_datatype periodic", cosine_window},
    Rule{"HannWindow", "output_datatype periodic", cosine_window},
    Rule{"NonZero", "", find_nonzero},
    Rule{"Range", "stash_type", range},
    Rule{"Shape", "start end", shape},
    Rule{"Size", "", size},
    Rule{"Trilu", "upper", triangle},
};

}  // namespace

std::span<Rule const> get_constant_rules() {
  return CONSTANT_RULES;
}

}  // namespace shardwise::onnx_reader
