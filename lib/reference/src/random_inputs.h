#pragma once

#include <shardwise/reference/evaluate.h>

namespace shardwise::reference {

/// From 0 to below 1.
inline double to_fraction(std::uint64_t bits) {
  return static_cast<double>(bits >> 11U) * 0x1p-53;
}

/// One more term of `whole`, of which the others have left `remainder`. Integers are large enough to wrap,
/// where the other terms then stay exact.
Tensor make_random_term(Tensor const& whole, Tensor const& remainder, Random& random);

}  // namespace shardwise::reference
