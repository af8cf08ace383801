#pragma once

#include <shardwise/op-attrs/engine.h>

namespace shardwise {

/// What a parallel operator makes of its input's shape.
Status change_degree(Signature const& signature, TaskGrid const& grid, ParallelTensorShape& shape);

}  // namespace shardwise
