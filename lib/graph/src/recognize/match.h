#pragma once

#include <shardwise/graph/passes.h>

#include "constant_patterns.h"

namespace shardwise::graphs {

/// An elementwise operator on one tensor and a number, however it is spelled.
struct ScalarUse {
  TensorId x = 0;
  double scalar = 0;
};

/// Asks how the tensors of one graph were made.
class GraphReader {
 public:
  GraphReader(Graph const& graph, ConstantSources const& sources);

  Graph const& graph() const { return graph_; }
  Dims const& dims(TensorId id) const { return graph_.tensors()[id].shape.dims; }
  DataType dtype(TensorId id) const { return graph_.tensors()[id].shape.dtype; }
  bool is_constant(TensorId id) const { return graph_.tensors()[id].producer == NO_NODE; }
  bool has_one_reader(TensorId id) const { return readers_[id].size() == 1; }
  /// Of a tensor that is no constant.
  GraphNode const& producer(TensorId id) const { return graph_.nodes()[graph_.tensors()[id].producer]; }
  TensorId input(TensorId id, int index = 0) const { return producer(id).inputs[index]; }

  /// The attributes of the operator that made it, or null if that is of another type.
  template <typename Attrs>
  Attrs const* get(TensorId id) const {
    return is_constant(id) ? nullptr : std::get_if<Attrs>(&producer(id).op);
  }

  /// The value of every element of a constant that plainly has only one.
  std::optional<double> get_filler(TensorId id) const;
  /// Null unless it is a constant with a pattern.
  ConstantPattern const* find_pattern(TensorId id) const;

  std::optional<TensorId> as_unary(TensorId id, UnaryOp function) const;
  /// The operands, and where the function commutes also the two swapped. Empty for another operator.
  std::vector<std::pair<TensorId, TensorId>> as_binary(TensorId id, BinaryOp function) const;
  /// `function(x, scalar)`, or with `scalar_first` the other way round. Either fits where it commutes.
  std::optional<ScalarUse> as_scalar(TensorId id, BinaryOp function, bool scalar_first = false) const;
  /// `x` times a finite number, which may be spelled as a division or a negation.
  std::optional<ScalarUse> as_multiple(TensorId id) const;

  /// The input of a cast between floating-point types that rounds to nothing narrower than f32 or `kept`.
  /// Neither has 8 bits, in which the operator that replaces a pattern would round far too coarsely.
  std::optional<TensorId> as_harmless_cast(TensorId id, DataType kept) const;
  TensorId skip_casts(TensorId id, DataType kept) const;
  /// Goes back through reshapes that keep the last `kept_rank` dimensions, and through harmless casts.
  TensorId skip_regrouping(TensorId id, int kept_rank, DataType kept) const;

  /// The nodes before `root` that lie between it and the `leaves`.
  std::vector<int> list_between(GraphNode const& root, std::vector<TensorId> const& leaves) const;
  /// The same, but empty if a node outside reads what one of them computes, which would then be done twice.
  std::optional<std::vector<int>> enclose(GraphNode const& root, std::vector<TensorId> const& leaves) const;

 private:
  Graph const& graph_;
  std::vector<std::vector<int>> readers_;
  std::vector<std::optional<double>> fillers_;  ///< For each constant step.
  mutable ConstantPatterns patterns_;
};

/// No pattern is longer, so that matching takes linear time.
inline constexpr int MAX_PATTERN_LENGTH = 16;

/// A node at which a pattern may end.
struct Site {
  GraphReader const& reader;
  GraphBuilder& builder;
  GraphNode const& node;
  GraphValues const& values;

  TensorId result() const { return node.outputs[0]; }
  /// Replaces the node by `value`, in the node's own sizes and type.
  Parsed<std::optional<Replacement>> replace_by(GraphValue const& value, std::vector<int> absorbed) const;
};

using MaybeReplacement = Parsed<std::optional<Replacement>>;

inline MaybeReplacement keep_node() {
  return std::optional<Replacement>{};
}

Parsed<GraphValue> cast_to(GraphBuilder& builder, GraphValue const& value, DataType dtype);

/// Counted from 0.
inline int resolve(std::int64_t dim, int rank) {
  return static_cast<int>(dim < 0 ? dim + rank : dim);
}

}  // namespace shardwise::graphs
