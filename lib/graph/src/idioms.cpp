#include <shardwise/graph/idioms.h>

#include <fmt/format.h>

#include <utility>

#include <shardwise/op-attrs/infer.h>

namespace shardwise {
namespace {

/// The library's shapes are never empty, so an elementwise operator is asked about sizes of 1 instead.
Parsed<GraphValue> apply_to_empty(GraphBuilder& builder, Operator const& op, GraphValues const& inputs) {
  std::vector<TensorShape> filled;
  for (GraphValue const& input : inputs) {
    Dims& dims = filled.emplace_back(input.shape()).dims;
    std::replace(dims.begin(), dims.end(), 0, 1);
  }
  SHARDWISE_ASSIGN(TensorShape shape, get_output_shape(op, std::span<TensorShape const>{filled}));
  for (GraphValue const& input : inputs) {
    for (int dim = 0; dim < input.rank(); ++dim) {
      int const place = shape.rank() - input.rank() + dim;
      if (input.size(dim) == 0 && (place < 0 || std::exchange(shape.dims[place], 0) > 1)) {
        return failure(ErrorCode::INVALID_SHAPE, fmt::format("{} cannot be broadcast", input.shape()));
      }
    }
  }
  return builder.make_constant(shape, {});
}

/// `dims`, with `leading` in the place of its first `count`.
Dims replace_leading(Dims const& dims, int count, Dims leading) {
  leading.append({dims.begin() + std::min(count, dims.size()), dims.end()});
  return leading;
}

}  // namespace

Parsed<GraphValue> apply_unmerged(GraphBuilder& builder, Operator const& op, GraphValues inputs,
                                  int kept_rank) {
  if (kept_rank == 0 && std::any_of(inputs.begin(), inputs.end(), std::mem_fn(&GraphValue::is_empty))) {
    return apply_to_empty(builder, op, inputs);
  }
  int rank = 0;
  for (GraphValue const& input : inputs) {
    rank = std::max(rank, input.rank());
  }
  Dims merged;
  std::int64_t size = 1;
  for (GraphValue const& input : inputs) {
    if (input.rank() == rank && merged.empty()) {
      merged = input.get_merged_leading_sizes();
      size = merged.empty() ? 1 : input.size(0);
    }
  }
  bool const broadcasts = std::all_of(inputs.begin(), inputs.end(), [&](GraphValue const& input) {
    return input.rank() < rank || rank == 0 || input.size(0) == size || input.size(0) == 1;
  });
  if (merged.empty() || !broadcasts || rank <= kept_rank || rank + merged.size() - 1 > MAX_UNMERGED_RANK) {
    return builder.apply(op, inputs);
  }

  for (GraphValue& input : inputs) {
    if (input.rank() == rank) {
      Dims const leading = input.size(0) == 1 ? Dims::filled(merged.size(), 1) : merged;
      SHARDWISE_ASSIGN(input, builder.reshape(input, replace_leading(input.shape().dims, 1, leading)));
    }
  }
  SHARDWISE_ASSIGN(GraphValue const result, builder.apply(op, inputs));
  return builder.reshape(result, replace_leading(result.shape().dims, merged.size(), {size}));
}

Parsed<GraphValue> apply_binary(GraphBuilder& builder, BinaryOp function, GraphValue const& a,
                                GraphValue const& b) {
  for (bool const scalar_first : {false, true}) {
    GraphValue const& x = scalar_first ? b : a;
    GraphValue const& scalar = scalar_first ? a : b;
    if (!x.is_constant() && scalar.values() != nullptr && scalar.values()->size() == 1 &&
        scalar.rank() <= x.rank() && scalar.dtype() == x.dtype()) {
      ElementScalarAttrs const attrs{function, scalar.values()->front(), scalar_first};
      if (get_output_shape(attrs, x.shape())) {
        return apply_unmerged(builder, attrs, {x});
      }
    }
  }
  return apply_unmerged(builder, ElementBinaryAttrs{function}, {a, b});
}

Parsed<GraphValue> apply_linear(GraphBuilder& builder, GraphValue const& x, GraphValue const& weight,
                                std::optional<GraphValue> const& bias) {
  if (weight.rank() != 2) {
    return failure(ErrorCode::INVALID_SHAPE,
                   fmt::format("a linear layer's weight is a matrix, not {}", weight.shape()));
  }
  GraphValues inputs{x, weight};
  if (bias) {
    inputs.push_back(*bias);
  }
  LinearAttrs const attrs{weight.size(0), bias.has_value()};
  // The rows of a matrix are unmerged here, as the weight has their rank and must stay as it is.
  Dims const rows = x.rank() == 2 ? x.get_merged_leading_sizes() : Dims{};
  if (rows.empty() || rows.size() >= MAX_UNMERGED_RANK) {
    return apply_unmerged(builder, attrs, inputs, 2);
  }
  SHARDWISE_ASSIGN(inputs[0], builder.reshape(x, replace_leading(x.shape().dims, 1, rows)));
  SHARDWISE_ASSIGN(GraphValue const y, apply_unmerged(builder, attrs, inputs, 2));
  return builder.reshape(y, {x.size(0), weight.size(0)});
}

Parsed<GraphValue> apply_matmul(GraphBuilder& builder, GraphValue const& a, GraphValue const& b) {
  bool const has_merged_rows = a.rank() == 2 && !a.get_merged_leading_sizes().empty();
  if (b.rank() == 2 && (b.is_view() || has_merged_rows)) {
    SHARDWISE_ASSIGN(GraphValue const weight, builder.transpose(b, {1, 0}));
    if (has_merged_rows || !weight.is_view()) {
      return apply_linear(builder, a, weight);
    }
  }
  return apply_unmerged(builder, BatchMatmulAttrs{}, {a, b}, 2);
}

}  // namespace shardwise
