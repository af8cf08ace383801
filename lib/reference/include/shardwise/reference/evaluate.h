#pragma once

#include <functional>

#include <shardwise/op-attrs/operator.h>
#include <shardwise/reference/tensor.h>

namespace shardwise::reference {

/// The most elements, and the most arithmetic, that one evaluation or verification takes on.
inline constexpr std::int64_t MAX_ELEMENTS = std::int64_t{1} << 28;
inline constexpr std::int64_t MAX_OPERATIONS = std::int64_t{1} << 32;

using Tensors = std::vector<Tensor>;

/// Runs one of the library's operators on all of its inputs, weights included, as plainly as possible.
Result<Tensors> evaluate(Operator const& op, std::span<Tensor const> inputs);

/// Stands in for `evaluate` where there are custom operators.
using Evaluator = std::function<Result<Tensors>(Operator const&, std::span<Tensor const>)>;

/// Random values on which `op` is defined: indices in range, and positive numbers under a root or a
/// logarithm.
Tensors make_random_inputs(Operator const& op, std::span<TensorShape const> shapes, Random& random,
                           Variety variety = Variety::LARGE);

}  // namespace shardwise::reference
