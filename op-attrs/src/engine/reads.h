#pragma once

#include <shardwise/op-attrs/region.h>

#include "engine/roles.h"

namespace shardwise {

/// One of `TaskPieces::reads`, for a task that is not idle.
Region get_reads(Signature const& signature, TaskGrid const& grid, GridPosition const& position, int input);

}  // namespace shardwise
