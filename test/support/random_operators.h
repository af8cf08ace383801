#pragma once

#include <shardwise/op-attrs/operator.h>

// For use inside a property.

namespace shardwise::test {

/// A valid operator, with all of its inputs.
struct Application {
  Operator op;
  std::vector<TensorShape> inputs;
};

enum class Sizes {
  /// Down to 1, with every type and every odd attribute.
  ANY,
  /// Floats, sizes from 5 up, and no attribute that makes the operator trivial. Pieces then never give the
  /// right values by coincidence.
  GENERIC,
};

/// One of any kind but the four parallel operators.
Application draw_application(Sizes sizes = Sizes::ANY);

/// One of its valid parallelizations into up to 12 tasks, halos allowed.
Query draw_accepted_query(Application const& application);

Window draw_window(std::int64_t largest);

}  // namespace shardwise::test
