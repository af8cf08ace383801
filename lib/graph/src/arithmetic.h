#pragma once

#include <shardwise/graph/constants.h>
#include <shardwise/reference/evaluate.h>

// Constants are held as doubles. These functions compute what their own types would, or refuse.

namespace shardwise::graphs {

/// A piece of a step that is a `FILL` or a `RANGE`.
Parsed<reference::Tensor> generate_piece(ConstantStep const& step, Box const& piece);

/// Only the evaluator's errors have a `refusal`.
Parsed<reference::Tensors> compute_in_own_types(Operator const& op, reference::Tensors const& inputs,
                                                reference::Evaluator const& evaluate);

}  // namespace shardwise::graphs
