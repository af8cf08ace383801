#pragma once

#include <shardwise/op-attrs/operator.h>
#include <shardwise/reference/tensor.h>

namespace shardwise::test {

enum class Values : std::uint8_t { FINITE, WITH_NAN_AND_INFINITY };

/// Integers include their type's extremes. Floats are small multiples of 1/4, so that their sums are exact.
reference::Tensor make_data(TensorShape const& shape, Values values, std::uint64_t seed);

/// Pools run on the kernels. Every step's result is rounded to its type, and throws if it overflows that.
reference::Tensor run_steps(std::span<Operator const> steps, reference::Tensor x);

/// The first element that differs by more than `roundings` units of the type's precision; or nothing.
std::string find_difference(reference::Tensor const& got, reference::Tensor const& wanted, double roundings);

/// How far a chain may be from the pool: nothing, unless it scales or has a smooth activation.
double count_roundings(std::span<Operator const> steps);

}  // namespace shardwise::test
