#pragma once

#include "forward_pass.h"

// No operator has a backward function here. A task's gradients come from running it on slightly changed
// values, and only the backward phases carry anything between tasks.

namespace shardwise::reference {

/// Of floating-point type, and no buffer.
bool has_gradient(Signature const& signature, int input);

/// The gradients' product with the direction of one input, for each copy of that input's gradient.
using Slopes = std::vector<double>;

/// The slope of the whole operator, whose outputs have the gradients `seeds`.
Result<double> get_whole_slope(Operator const& op, Tensors const& inputs, int input, Tensor const& direction,
                               Tensors const& seeds, Evaluator const& evaluator);

/// The slopes of the tasks, for each input. Those of an input without a gradient are empty.
Checked<std::vector<Slopes>> get_task_slopes(Schedule const& schedule, std::span<Spread const> inputs,
                                             Tensors const& directions, Tensors const& seeds,
                                             RunOptions const& options, Random& random);

}  // namespace shardwise::reference
