#pragma once

#include <shardwise/graph/json.h>
#include <shardwise/planner/plan.h>

namespace shardwise {

/// The content of its plan file. Reading checks and prices it again.
SHARDWISE_DECLARE_JSON_CODEC(Plan);

}  // namespace shardwise
