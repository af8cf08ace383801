#pragma once

#include <shardwise/op-attrs/parallelizations.h>

#include "engine/roles.h"

// What the listing of parallelizations shares with the listing of mesh layouts.

namespace shardwise {

/// A quick upper bound on the degree of each axis of the task grid.
GridPosition get_largest_degrees(Signature const& signature, Allowances allowances);

}  // namespace shardwise
