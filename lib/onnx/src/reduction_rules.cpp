#include "call.h"

namespace shardwise::onnx_reader {
namespace {

/// `x` reduced along the node's axes.
Value reduce_axes(Call const& call, ReduceOp function, Value x, bool keep_dims) {
  Integers const axes = call.has_input(1) ? call.input_integers(1) : call.integers("axes", {});
  if (axes.empty() && (x.rank() == 0 || call.integer("noop_with_empty_axes", 0) != 0)) {
    return x;
  }
  if (x.shape().dims == Dims{0} && (function == ReduceOp::SUM || function == ReduceOp::PROD)) {
    x = call.builder.make_filled({{1}, x.dtype()}, function == ReduceOp::SUM ? 0 : 1);
  }
  Dims const dims = axes.empty() ? get_dims_from(0, x.rank()) : Dims{axes.begin(), axes.end()};
  return call.builder.apply(ReduceAttrs{function, dims, keep_dims}, {x});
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
  return {map(After, reduce_axes(call, Function, map(Before, call.input(0)), keeps_dims(call)))};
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
  // Nor does the sum, which f16 could not hold.
  Value const x = dtype == DataType::F16 ? apply_cast(builder, call.input(0), DataType::F32) : call.input(0);
  Value const largest = reduce_axes(call, ReduceOp::MAX, x, true);
  Value const shift = builder.apply(WhereAttrs{}, {apply_unary(builder, UnaryOp::IS_INF, largest),
                                                   make_scalar(builder, 0, x.dtype()), largest});
  Value const terms = apply_unary(builder, UnaryOp::EXP, apply_binary(builder, BinaryOp::SUB, x, shift));
  Value const y =
      apply_unary(builder, UnaryOp::LOG, reduce_axes(call, ReduceOp::SUM, terms, keeps_dims(call)));
  return {apply_cast(
      builder, apply_binary(builder, BinaryOp::ADD, y, builder.reshape(shift, to_integers(y.shape().dims))),
      dtype)};
}

template <ReduceOp Function>
Values find_extreme(Call const& call) {
  ReduceAttrs const attrs{Function, {call.integer("axis", 0)}, keeps_dims(call)};
  return {call.builder.apply(attrs, {call.input(0)})};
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

constexpr std::string_view REDUCTION = "axes keepdims noop_with_empty_axes";

constexpr std::array REDUCTION_RULES{
    Rule{"ArgMax", "axis keepdims select_last_index=0", find_extreme<ReduceOp::ARG_MAX>},
    Rule{"ArgMin", "axis keepdims select_last_index=0", find_extreme<ReduceOp::ARG_MIN>},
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
