#pragma once

#include <shardwise/graph/builder.h>

// Exporters merge the batch with heads or with the sequence to feed a plain matrix product. A merged
// dimension cannot be split by its parts, so a front end applies its operators through these functions, which
// undo that.

namespace shardwise {

/// Each dimension multiplies an operator's layouts, so none are unmerged past this rank.
inline constexpr int MAX_UNMERGED_RANK = 5;

/// Applies an operator that works on each index of the first dimension alone, or broadcasts along it.
/// `kept_rank` counts the last dimensions, which must stay as they are. With none the operator is
/// elementwise, and takes empty tensors too.
Parsed<GraphValue> apply_unmerged(GraphBuilder& builder, Operator const& op, GraphValues inputs,
                                  int kept_rank = 0);

/// With NumPy's broadcasting. A constant of one element becomes an attribute.
Parsed<GraphValue> apply_binary(GraphBuilder& builder, BinaryOp function, GraphValue const& a,
                                GraphValue const& b);

/// `x` times the transpose of the matrix `weight`, plus `bias` if there is one.
Parsed<GraphValue> apply_linear(GraphBuilder& builder, GraphValue const& x, GraphValue const& weight,
                                std::optional<GraphValue> const& bias = {});

/// NumPy's `matmul`. A product with a transposed matrix is a linear layer.
Parsed<GraphValue> apply_matmul(GraphBuilder& builder, GraphValue const& a, GraphValue const& b);

}  // namespace shardwise
