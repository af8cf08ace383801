#pragma once

#include <shardwise/graph/graph.h>
#include <shardwise/reference/evaluate.h>

namespace shardwise {

/// What a graph alone does not know about its constants.
struct ConstantSources {
  /// Gives a piece of a `STORED` constant. Without it, whatever needs one is refused.
  std::function<Parsed<reference::Tensor>(std::string const& key, Box const& piece)> load{};
  /// Replace it where there are custom operators.
  reference::Evaluator evaluate = reference::evaluate;
};

/// The values of a constant, rounded to its type after each step. Integers that overflow are refused.
Parsed<reference::Tensor> evaluate_constant(Graph const& graph, TensorId constant,
                                            ConstantSources const& sources = {});

/// The same for a piece. Each step makes only the part that the piece needs, so the whole may be far larger
/// than memory.
Parsed<reference::Tensor> evaluate_constant_piece(Graph const& graph, TensorId constant, Box const& piece,
                                                  ConstantSources const& sources = {});

}  // namespace shardwise
