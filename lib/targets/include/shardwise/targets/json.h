#pragma once

#include <shardwise/op-attrs/json.h>
#include <shardwise/targets/lowering.h>

// JSON for this library's values. The others' follows from their fields.

namespace shardwise {

SHARDWISE_DECLARE_JSON_CODEC(targets::Quantity);
/// A `dim` of -1 is null.
SHARDWISE_DECLARE_JSON_CODEC(targets::Violation);

}  // namespace shardwise
