#pragma once

#include <utility>

#include <shardwise/op-attrs/signature.h>

// How much of a signature's outline the rules know when they are compiled. What they know unrolls their
// loops; it never changes their answers.

namespace shardwise::rules {

template <int N>
using Fixed = std::integral_constant<int, N>;

/// Whether `test` holds for each index below `count`, tried in order.
template <typename Test>
bool for_all(int count, Test const& test) {
  for (int index = 0; index < count; ++index) {
    if (!test(index)) {
      return false;
    }
  }
  return true;
}

template <int Count, typename Test>
bool for_all(Fixed<Count> /*count*/, Test const& test) {
  return [&]<int... Index>(std::integer_sequence<int, Index...> /*indices*/) {
    return (test(Index) && ...);
  }
  (std::make_integer_sequence<int, Count>{});
}

template <typename Count, typename Visit>
void for_each(Count count, Visit const& visit) {
  for_all(count, [&](int index) {
    visit(index);
    return true;
  });
}

/// Any signature.
struct AnyOutline {
  static constexpr bool IS_PLAIN = false;

  static int given(std::span<ParallelTensorShape const> inputs) { return static_cast<int>(inputs.size()); }
  static int inputs(Signature const& signature) { return signature.input_count(); }
  static int outputs(Signature const& signature) { return signature.output_count(); }
  static int factors(Signature const& signature) { return signature.factors.size(); }
  static int linear_sets(Signature const& signature) { return signature.linear_sets.size(); }
  static int rank(int stored) { return stored; }
  static int factor_of(Axis axis, int /*dim*/) { return axis.factor; }
};

/// One input and one output of rank `Rank`, whose dimension `i` is factor `i`, and one linear set.
template <int Rank>
struct UnaryOutline {
  /// No operand repeats, and every factor is carried or windowed.
  static constexpr bool IS_PLAIN = true;

  static Fixed<1> given(std::span<ParallelTensorShape const> /*inputs*/) { return {}; }
  static Fixed<1> inputs(Signature const& /*signature*/) { return {}; }
  static Fixed<1> outputs(Signature const& /*signature*/) { return {}; }
  static Fixed<Rank> factors(Signature const& /*signature*/) { return {}; }
  static Fixed<1> linear_sets(Signature const& /*signature*/) { return {}; }
  static Fixed<Rank> rank(int /*stored*/) { return {}; }
  static int factor_of(Axis /*axis*/, int dim) { return dim; }
};

}  // namespace shardwise::rules
