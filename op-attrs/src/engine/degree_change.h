#pragma once

#include <shardwise/op-attrs/engine.h>

namespace shardwise {

/// What a parallel operator makes of its input's shape. The result is valid with any cut.
Status change_degree(Signature const& signature, ParallelTensorShape& shape);

}  // namespace shardwise
