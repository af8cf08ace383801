#include <fmt/format.h>

#include "rules.h"

namespace shardwise::onnx_reader {
namespace {

/// A scale or a zero point in `dtype`, ready to be broadcast to `x`: one number, one for each index along
/// `axis`, or one for each block along it.
Value spread(Builder& builder, Value const& given, Value const& x, DataType dtype, std::int64_t axis,
             std::int64_t block = 0) {
  Value const values = apply_cast(builder, given, dtype);
  if (get_num_elements(values.shape()) == 1) {
    return builder.reshape(values, {});
  }
  int const dim = resolve_axis(axis, x.rank());
  Integers dims(x.rank(), 1);
  if (block == 0) {
    dims[dim] = x.size(dim);
    return values.rank() == 1 ? builder.reshape(values, dims) : values;
  }
  if (block < 0 || values.rank() != x.rank() || values.size(dim) != ceil_div(x.size(dim), block)) {
    reject_shape(fmt::format("{} has no value for each block of {} in {}", values.shape(), block, x.shape()));
  }
  dims[dim] = std::min(block, x.size(dim));
  return slice_dim(builder, repeat(builder, values, dims, false), dim, 0, x.size(dim));
}

/// The inputs that say how a tensor is quantised.
struct Quantisation {
  int scale;
  int zero_point;
  std::int64_t axis;
  std::int64_t block = 0;
};

Quantisation get_own_quantisation(Call const& call) {
  return {1, 2, call.integer("axis", 1), call.integer("block_size", 0)};
}

Value combine(Call const& call, BinaryOp function, Value const& x, int index, Quantisation const& how) {
  return apply_to_each(call.builder, function, x,
                       spread(call.builder, call.input(index), x, x.dtype(), how.axis, how.block));
}

/// `x` less its zero point.
Value centre(Call const& call, Value const& x, Quantisation const& how, DataType dtype) {
  Value const wide = apply_cast(call.builder, x, dtype);
  return call.has_input(how.zero_point) ? combine(call, BinaryOp::SUB, wide, how.zero_point, how) : wide;
}

/// f16 cannot hold every 16-bit integer.
DataType widen(DataType dtype) {
  return dtype == DataType::F64 ? dtype : DataType::F32;
}

Value expand_quantised(Call const& call, Value const& x, Quantisation const& how) {
  return combine(call, BinaryOp::MUL, centre(call, x, how, widen(call.input(how.scale).dtype())), how.scale,
                 how);
}

Value saturate_integers(Builder& builder, Value const& x, DataType dtype) {
  Interval const range = get_value_range(dtype);
  return apply_cast(builder, apply_clip(builder, x, range.lowest, range.highest), dtype);
}

Value round_to(Call const& call, Value const& x, Quantisation const& how, DataType dtype) {
  Builder& builder = call.builder;
  Value y = combine(call, BinaryOp::DIV, apply_cast(builder, x, widen(x.dtype())), how.scale, how);
  y = is_floating(dtype) ? y : apply_unary(builder, UnaryOp::ROUND, y);
  y = call.has_input(how.zero_point) ? combine(call, BinaryOp::ADD, y, how.zero_point, how) : y;
  return is_floating(dtype) ? apply_onnx_cast(call, y, dtype) : saturate_integers(builder, y, dtype);
}

Values quantize(Call const& call) {
  DataType const dtype =
      call.has_input(2) ? call.input(2).dtype() : call.data_type("output_dtype", DataType::U8);
  Value const y = round_to(call, call.input(0), get_own_quantisation(call), dtype);
  call.builder.unquantised[y] = call.input(0);
  return {y};
}

Values dequantize(Call const& call) {
  Builder& builder = call.builder;
  DataType const dtype = call.data_type("output_dtype", call.input(1).dtype());
  Value const y =
      apply_cast(builder, expand_quantised(call, call.input(0), get_own_quantisation(call)), dtype);
  auto const found = builder.unquantised.find(call.input(0));
  if (found == builder.unquantised.end() || found->second.is_constant() ||
      found->second.shape() != y.shape()) {
    return {y};
  }
  // Training with quantisation lets the gradient pass the rounding, which adding this zero does.
  Value const& x = found->second;
  return {apply_binary(builder, BinaryOp::ADD, apply_unary(builder, UnaryOp::DETACH, y),
                       apply_binary(builder, BinaryOp::SUB, x, apply_unary(builder, UnaryOp::DETACH, x)))};
}

Values quantize_dynamically(Call const& call) {
  using enum BinaryOp;
  Builder& builder = call.builder;
  Value const& x = get_input_of_rank(call, 0, 1, MAX_RANK);
  auto const get_bound = [&](ReduceOp extreme, BinaryOp with_zero) {
    return apply_scalar(builder, with_zero,
                        builder.apply(ReduceAttrs{extreme, get_dims_from(0, x.rank()), false}, {x}), 0);
  };
  Value const lowest = get_bound(ReduceOp::MIN, MIN);
  Value const width = apply_binary(builder, SUB, get_bound(ReduceOp::MAX, MAX), lowest);
  Value const scale = apply_where(builder, apply_scalar(builder, NOT_EQUAL, width, 0),
                                  apply_scalar(builder, DIV, width, 255), 1);
  auto const count_steps = [&](Value const& value) {
    return apply_unary(builder, UnaryOp::ROUND, apply_binary(builder, DIV, value, scale));
  };
  Value const start = count_steps(lowest);
  return {saturate_integers(builder, apply_binary(builder, SUB, count_steps(x), start), DataType::U8), scale,
          saturate_integers(builder, apply_unary(builder, UnaryOp::NEG, start), DataType::U8)};
}

// A product's left side is quantised by rows and its right by columns, and a kernel by output channels.

Values integer_matmul(Call const& call) {
  return {unwrap(apply_matmul(call.builder.graph, centre(call, call.input(0), {0, 2, -2}, DataType::I32),
                              centre(call, call.input(1), {0, 3, -1}, DataType::I32)))};
}

Values quantised_matmul(Call const& call) {
  Value const product =
      unwrap(apply_matmul(call.builder.graph, expand_quantised(call, call.input(0), {1, 2, -2}),
                          expand_quantised(call, call.input(3), {4, 5, -1})));
  return {round_to(call, product, {6, 7, -2}, call.input(7).dtype())};
}

Values integer_conv(Call const& call) {
  return {apply_convolution(call, {centre(call, call.input(0), {0, 2, 1}, DataType::I32),
                                   centre(call, call.input(1), {0, 3, 0}, DataType::I32)})};
}

Values quantised_conv(Call const& call) {
  Values inputs{expand_quantised(call, call.input(0), {1, 2, 1}),
                expand_quantised(call, call.input(3), {4, 5, 0})};
  if (call.has_input(8)) {
    // The bias has the scale of the products.
    Value const bias = apply_cast(call.builder, call.input(8), inputs[0].dtype());
    inputs.push_back(
        combine(call, BinaryOp::MUL, combine(call, BinaryOp::MUL, bias, 1, {1, 2, 0}), 4, {4, 5, 0}));
  }
  return {round_to(call, apply_convolution(call, inputs), {6, 7, 1}, call.input(7).dtype())};
}

constexpr std::array QUANTISATION_RULES{
    Rule{"ConvInteger", SHARDWISE_WINDOW "group", integer_conv},
    Rule{"DequantizeLinear", "axis block_size output_dtype", dequantize},
    Rule{"DynamicQuantizeLinear", "", quantize_dynamically},
    Rule{"MatMulInteger", "", integer_matmul},
    Rule{"QLinearConv", SHARDWISE_WINDOW "group", quantised_conv},
    Rule{"QLinearMatMul", "", quantised_matmul},
    Rule{"QuantizeLinear", "axis block_size output_dtype precision saturate", quantize},
};

}  // namespace

std::span<Rule const> get_quantisation_rules() {
  return QUANTISATION_RULES;
}

}  // namespace shardwise::onnx_reader
