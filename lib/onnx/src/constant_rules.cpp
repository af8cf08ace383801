#include <fmt/format.h>

#include <cmath>

#include "call.h"

namespace shardwise::onnx_reader {
namespace {

Value make_list(Builder& builder, std::vector<double> const& values, DataType dtype) {
  return builder.make_constant({{std::ssize(values)}, dtype}, values);
}

Values constant(Call const& call) {
  Builder& builder = call.builder;
  if (Attribute const* const value = call.find("value"); value != nullptr && value->tensor) {
    return {make_constant(builder, *value->tensor, call.get_output_name())};
  }
  if (Attribute const* const value = call.find("value_floats"); value != nullptr && value->floats) {
    return {make_list(builder, *value->floats, DataType::F32)};
  }
  if (call.find("value_ints") != nullptr) {
    Integers const values = call.integers("value_ints", {});
    return {make_list(builder, {values.begin(), values.end()}, DataType::I64)};
  }
  if (call.find("value_float") != nullptr) {
    return {make_scalar(builder, call.number("value_float", 0), DataType::F32)};
  }
  return {make_scalar(builder, static_cast<double>(call.integer("value_int")), DataType::I64)};
}

Values constant_of_shape(Call const& call) {
  Attribute const* const given = call.find("value");
  if (given != nullptr && (!given->tensor || given->tensor->values.size() != 1)) {
    reject_attribute("the attribute value must be a tensor of one element");
  }
  DataType const dtype = given != nullptr ? get_data_type(given->tensor->element_type) : DataType::F32;
  return {call.builder.make_filled(make_shape(call.input_integers(0), dtype),
                                   given != nullptr ? given->tensor->values[0] : 0)};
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

Values triangle(Call const& call) {
  Value const& x = call.input(0);
  std::int64_t const columns = x.size(resolve_axis(-1, x.rank()));
  std::int64_t const rows = x.size(resolve_axis(-2, x.rank()));
  std::int64_t const diagonal = call.has_input(1) ? to_integer(call.input_number(1)) : 0;
  if (x.is_empty()) {
    return {x};
  }
  Builder& builder = call.builder;
  // The column in which each row meets the diagonal. Further out than these, nothing changes.
  Value const edges =
      builder.make_range(rows, DataType::I64, static_cast<double>(std::clamp(diagonal, -rows, columns)));
  Value const mask =
      apply_binary(builder, call.integer("upper", 1) != 0 ? BinaryOp::GREATER_EQUAL : BinaryOp::LESS_EQUAL,
                   builder.make_range(columns, DataType::I64), builder.reshape(edges, {rows, 1}));
  return {builder.apply(WhereAttrs{}, {mask, x, make_scalar(builder, 0, x.dtype())})};
}

/// Exporters branch on shapes, as for a squeeze of a dimension that may not be 1. See `inline_branches`.
Values choose(Call const& call) {
  int const count = call.output_count();
  int const first = call.input_number(0) != 0 ? 1 : 1 + count;
  // Asked about, so that the other branch's results do not count as surplus.
  call.has_input(2 * count);
  Values outputs;
  for (int index = first; index < first + count; ++index) {
    outputs.push_back(call.input(index));
  }
  return outputs;
}

constexpr std::array CONSTANT_RULES{
    Rule{"Constant", "value value_float value_floats value_int value_ints", constant},
    Rule{"ConstantOfShape", "value", constant_of_shape},
    Rule{"If", "then_branch else_branch", choose},
    Rule{"Range", "", range},
    Rule{"Shape", "start end", shape},
    Rule{"Size", "", size},
    Rule{"Trilu", "upper", triangle},
};

}  // namespace

std::span<Rule const> get_constant_rules() {
  return CONSTANT_RULES;
}

}  // namespace shardwise::onnx_reader
