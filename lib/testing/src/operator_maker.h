#pragma once

#include <shardwise/testing/values.h>

namespace shardwise::testing {

bool is_parallel_operator(Operator const& op);

/// Attributes of the type of `prototype`, and data inputs. They are often valid together, but not always.
Application make_application(Draws& draws, Operator const& prototype, Sizes sizes);

}  // namespace shardwise::testing
