#pragma once

#include <shardwise/kernels/sharded.h>

#include "support/property.h"

// Random pools and tensors for the properties, and comparisons that fail the current case.

namespace shardwise::kernels::test {

using namespace shardwise::test;
using std::int64_t;

struct PoolCase {
  AnyPoolAttrs attrs;
  TensorShape input;
  TensorShape output;
};

struct PoolRanges {
  int64_t elements = 1500;  ///< Roughly the most that the input has.
  bool is_floating = false;
  bool has_activations = true;
};

/// Any pool that shape inference accepts.
PoolCase draw_pool(PoolRanges const& ranges = {});

enum class Values { DISTINCT, TIES, SPECIAL };

/// `SPECIAL` has ties, zeros of both signs, and a few NaNs and infinities.
Tensor make_tensor(TensorShape const& shape, Values values, std::uint64_t seed);
/// Filled with bytes that no result is likely to equal.
Tensor make_blank(TensorShape const& shape);

/// The first difference, or nothing. `tolerance` counts units in the last place of `scale` or the value.
std::string compare(ConstTensorView const& actual, ConstTensorView const& expected, double tolerance = 0,
                    double scale = 1);

inline void require_same(std::string const& difference) {
  if (!difference.empty()) {
    fail_case(difference);
  }
}

double get_greatest_finite(ConstTensorView const& view);

/// The part of `whole` in `box`.
Tensor cut(ConstTensorView const& whole, Box const& box);

}  // namespace shardwise::kernels::test
