#include <fmt/format.h>

#include "rules.h"

namespace shardwise::onnx_reader {
namespace {

Values matmul(Call const& call) {
  GraphBuilder& graph = call.builder.graph;
  Value const& a = call.input(0);
  Value const& b = call.input(1);
  return {unwrap(call.has_input(2) ? apply_linear(graph, a, call.builder.transpose(b, {1, 0}), call.input(2))
                                   : apply_matmul(graph, a, b))};
}

Values gemm(Call const& call) {
  Builder& builder = call.builder;
  Value const& a = get_input_of_rank(call, 0, 1, MAX_RANK);
  Value const& b = get_input_of_rank(call, 1, 2, 2);
  Dims order = get_dims_from(0, a.rank());
  if (call.integer("transA", 0) != 0 && a.rank() > 1) {
    std::swap(order[a.rank() - 2], order[a.rank() - 1]);
  }
  Value const x = builder.transpose(a, order);
  Value const weight = call.integer("transB", 0) != 0 ? b : builder.transpose(b, {1, 0});
  double const alpha = call.number("alpha", 1);
  double const beta = call.has_input(2) ? call.number("beta", 1) : 0;
  if (alpha == 1 && beta == 1 && call.input(2).shape().dims == Dims{weight.size(0)}) {
    return {unwrap(apply_linear(builder.graph, x, weight, call.input(2)))};
  }
  Value const product = apply_scale(builder, unwrap(apply_linear(builder.graph, x, weight)), alpha);
  return {beta != 0
              ? apply_to_each(builder, BinaryOp::ADD, product, apply_scale(builder, call.input(2), beta))
              : product};
}

/// Sorts the rows by their groups, as the library's operator needs, and back again.
Values grouped_matmul(Call const& call) {
  Builder& builder = call.builder;
  Value const& x = get_input_of_rank(call, 0, 2, 2);
  Value const& given = get_input_of_rank(call, 1, 3, 3);
  Value const weights = call.integer("transB", 0) != 0 ? builder.transpose(given, {0, 2, 1}) : given;
  Value const& choices = get_input_of_rank(call, 2, 2, 2);
  if (choices.size(0) != x.size(0)) {
    reject_shape(fmt::format("{} are no groups for the rows of {}", choices.shape(), x.shape()));
  }
  TensorShape const shape = make_shape({choices.size(0), choices.size(1), weights.size(2)}, x.dtype());
  if (!call.has_input(3) && shape.dims.contains(0)) {
    return {builder.make_empty(shape)};
  }
  Value const groups = builder.reshape(choices, {get_num_elements(choices.shape())});
  Value const is_chosen =
      match_positions(builder, builder.reshape(groups, {groups.size(0), 1}), 1, weights.size(0));
  Value const counts =
      builder.apply(ReduceAttrs{ReduceOp::SUM, {0}, false}, {apply_cast(builder, is_chosen, DataType::I64)});
  Value const ends = builder.apply(CumulativeSumAttrs{0}, {counts});
  Value const bounds = stack(builder, {apply_binary(builder, BinaryOp::SUB, ends, counts), ends}, 1);
  Value const order = builder.apply_all(SortAttrs{}, {groups})[1];
  Value const rows = builder.apply(
      GatherAttrs{0}, {x, apply_scalar(builder, BinaryOp::DIV, order, static_cast<double>(choices.size(1)))});
  Value const products = builder.apply(GroupedMatmulAttrs{weights.size(2)}, {rows, bounds, weights});
  Value const y =
      builder.reshape(builder.apply(GatherAttrs{0}, {products, builder.apply_all(SortAttrs{}, {order})[1]}),
                      to_integers(shape.dims));
  return {call.has_input(3) ? apply_to_each(builder, BinaryOp::ADD, y,
                                            builder.apply(GatherAttrs{0}, {call.input(3), choices}))
                            : y};
}

/// Softmax, LogSoftmax and Hardmax. Before opset 13 they work on their axis and all after it at once.
Values normalise_scores(Call const& call) {
  Builder& builder = call.builder;
  Value x = call.input(0);
  if (x.is_empty()) {
    return {x};
  }
  Integers const dims = to_integers(x.shape().dims);
  int const dim = resolve_axis(call.integer("axis", -1), x.rank());
  if (call.opset() < 13) {
    x = merge_dims_from(builder, x, dim);
  }
  if (call.type() == "Hardmax") {
    Value const winners = builder.apply(ReduceAttrs{ReduceOp::ARG_MAX, {dim}, true}, {x});
    return {builder.reshape(
        apply_cast(builder, match_positions(builder, winners, dim, x.size(dim)), x.dtype()), dims)};
  }
  int const kept = x.rank() - dim;
  Value const y = apply_unmerged(builder, SoftmaxAttrs{-kept, call.type() == "LogSoftmax"}, {x}, kept);
  if (call.type() == "LogSoftmax") {
    builder.logits[y] = {x, dim};
  }
  return {builder.reshape(y, dims)};
}

constexpr std::array LAYER_RULES{
    Rule{"Gemm", "alpha beta transA transB", gemm},
    Rule{"GroupedMatMul", "transB", grouped_matmul},
    Rule{"Hardmax", "axis", normalise_scores},
    Rule{"LogSoftmax", "axis", normalise_scores},
    Rule{"MatMul", "", matmul},
    Rule{"Softmax", "axis", normalise_scores},
};

}  // namespace

std::span<Rule const> get_layer_rules() {
  return LAYER_RULES;
}

}  // namespace shardwise::onnx_reader
