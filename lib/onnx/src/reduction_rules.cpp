#include <cmath>

#include "rules.h"

namespace shardwise::onnx_reader {
namespace {

/// What a reduction of nothing gives.
double get_identity(ReduceOp function, DataType dtype) {
  return function == ReduceOp::MAX    ? get_value_range(dtype).lowest
         : function == ReduceOp::MIN  ? get_value_range(dtype).highest
         : function == ReduceOp::MEAN ? std::nan("")
         : function == ReduceOp::PROD ? 1
                                      : 0;
}

/// `x` reduced along the node's axes.
Value reduce_axes(Call const& call, ReduceOp function, Value const& x, bool keep_dims) {
  Builder& builder = call.builder;
  Integers axes = call.has_input(1) ? call.input_integers(1) : Integers{};
  if (axes.empty() && (x.rank() == 0 || call.integer("noop_with_empty_axes", 0) != 0)) {
    return x;
  }
  axes = axes.empty() ? get_all_axes(x.rank()) : axes;
  IndexSet const reduced = resolve_axes(axes, x.rank());
  if (x.is_empty()) {
    Integers dims;
    for (int dim = 0; dim < x.rank(); ++dim) {
      dims.insert(dims.end(), keep_dims || !reduced.contains(dim) ? 1 : 0,
                  reduced.contains(dim) ? 1 : x.size(dim));
    }
    return builder.make_filled(make_shape(dims, x.dtype()), get_identity(function, x.dtype()));
  }
  Value const numbers = x.dtype() == DataType::BOOL ? apply_cast(builder, x, DataType::U8) : x;
  return apply_cast(builder,
                    builder.apply(ReduceAttrs{function, {axes.begin(), axes.end()}, keep_dims}, {numbers}),
                    x.dtype());
}

bool keeps_dims(Call const& call) {
  return call.integer("keepdims", 1) != 0;
}

/// `After(Function(Before(x)))`
template <ReduceOp Function, UnaryOp Before = UnaryOp::IDENTITY, UnaryOp After = UnaryOp::IDENTITY>
Values reduce(Call const& call) {
  auto const map = [&](UnaryOp function, Value const& x) {
    return function == UnaryOp::IDENTITY ? x : apply_unary(call.builder, function, x);
  };
  Value const& given = call.input(0);
  // A sum may overflow f16 although its root or its logarithm does not.
  Value const x = After == UnaryOp::IDENTITY ? given : widen_f16(call.builder, given);
  Value const y = map(After, reduce_axes(call, Function, map(Before, x), keeps_dims(call)));
  return {apply_cast(call.builder, y, given.dtype())};
}

/// ONNX truncates a mean of integers, where the library's rounds.
Values reduce_mean(Call const& call) {
  Value const& x = call.input(0);
  if (is_floating(x.dtype()) || x.is_empty()) {
    return reduce<ReduceOp::MEAN>(call);
  }
  Value const sum = reduce<ReduceOp::SUM>(call)[0];
  std::int64_t const count = get_num_elements(x.shape()) / get_num_elements(sum.shape());
  return {apply_scalar(call.builder, BinaryOp::DIV, sum, static_cast<double>(count))};
}

/// Shifted by the largest element, if that is finite, so that no exponential overflows.
Values log_sum_exp(Call const& call) {
  Builder& builder = call.builder;
  DataType const dtype = call.input(0).dtype();
  Value const x = widen_f16(builder, call.input(0));
  Value const largest = reduce_axes(call, ReduceOp::MAX, x, true);
  Value const shift = apply_unmerged(
      builder, WhereAttrs{},
      {apply_unary(builder, UnaryOp::IS_INF, largest), make_scalar(builder, 0, x.dtype()), largest});
  Value const terms = apply_unary(builder, UnaryOp::EXP, apply_binary(builder, BinaryOp::SUB, x, shift));
  Value const y =
      apply_unary(builder, UnaryOp::LOG, reduce_axes(call, ReduceOp::SUM, terms, keeps_dims(call)));
  return {apply_cast(
      builder, apply_binary(builder, BinaryOp::ADD, y, builder.reshape(shift, to_integers(y.shape().dims))),
      dtype)};
}

template <ReduceOp Function>
Values find_extreme(Call const& call) {
  Builder& builder = call.builder;
  Value const& x = call.input(0);
  int const dim = resolve_axis(call.integer("axis", 0), x.rank());
  ReduceAttrs const attrs{Function, {dim}, keeps_dims(call)};
  if (call.integer("select_last_index", 0) == 0) {
    return {builder.apply(attrs, {x})};
  }
  Value const last = make_scalar(builder, static_cast<double>(x.size(dim) - 1), DataType::I64);
  return {apply_binary(builder, BinaryOp::SUB, last,
                       builder.apply(attrs, {builder.apply(ReverseAttrs{dim}, {x})}))};
}

Values cumulative_sum(Call const& call) {
  CumulativeSumAttrs const attrs{to_integer(call.input_number(1)), call.integer("exclusive", 0) != 0,
                                 call.integer("reverse", 0) != 0};
  return {call.builder.apply(attrs, {call.input(0)})};
}

Values top_k(Call const& call) {
  TopKAttrs const attrs{to_integer(call.input_number(1)), call.integer("axis", -1),
                        call.integer("largest", 1) != 0};
  return call.builder.apply_all(attrs, {call.input(0)});
}

constexpr std::string_view REDUCTION = "keepdims noop_with_empty_axes";

constexpr std::array REDUCTION_RULES{
    Rule{"ArgMax", "axis keepdims select_last_index", find_extreme<ReduceOp::ARG_MAX>},
    Rule{"ArgMin", "axis keepdims select_last_index", find_extreme<ReduceOp::ARG_MIN>},
    Rule{"CumSum", "exclusive reverse", cumulative_sum},
    Rule{"ReduceL1", REDUCTION, reduce<ReduceOp::SUM, UnaryOp::ABS>},
    Rule{"ReduceL2", REDUCTION, reduce<ReduceOp::SUM, UnaryOp::SQUARE, UnaryOp::SQRT>},
    Rule{"ReduceLogSum", REDUCTION, reduce<ReduceOp::SUM, UnaryOp::IDENTITY, UnaryOp::LOG>},
    Rule{"ReduceLogSumExp", REDUCTION, log_sum_exp},
    Rule{"ReduceMax", REDUCTION, reduce<ReduceOp::MAX>},
    Rule{"ReduceMean", REDUCTION, reduce_mean},
    Rule{"ReduceMin", REDUCTION, reduce<ReduceOp::MIN>},
    Rule{"ReduceProd", REDUCTION, reduce<ReduceOp::PROD>},
    Rule{"ReduceSum", REDUCTION, reduce<ReduceOp::SUM>},
    Rule{"ReduceSumSquare", REDUCTION, reduce<ReduceOp::SUM, UnaryOp::SQUARE>},
    Rule{"TopK", "axis largest sorted", top_k},
};

}  // namespace

std::span<Rule const> get_reduction_rules() {
  return REDUCTION_RULES;
}

}  // namespace shardwise::onnx_reader
