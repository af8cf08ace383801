#pragma once

#include <shardwise/op-attrs/operator_layouts.h>

// What a step needs to know about an operator, read from its signature.

namespace shardwise::planner {

/// It multiplies two floating-point operands and sums, as a matrix product, a convolution and attention do.
bool is_product(Signature const& signature);

/// A product that takes a statistic of its terms first. Its backward pass makes those again.
inline bool is_attention(Signature const& signature) {
  return is_product(signature) && !signature.statistics.empty();
}

/// It goes over its input once for a statistic and again for its result, as a norm or a softmax does.
bool takes_two_passes(Signature const& signature);

/// It changes the type to a floating-point one, and nothing else.
bool is_cast(Signature const& signature);

/// A view whose dimensions come in another order.
bool is_transposing(Signature const& signature);

/// A view that joins or divides dimensions. Of a transposed view it is a copy.
bool is_reshaping(Signature const& signature);

/// The input's gradient is the output's, as in a sum of two tensors.
bool passes_gradient_on(Signature const& signature, int place);

/// The places of the inputs over which a split window slides.
IndexSet find_windowed_inputs(Signature const& signature, TaskGrid const& grid);

}  // namespace shardwise::planner
