#pragma once

#include <shardwise/op-attrs/engine.h>

namespace shardwise {

// A flattened factor's run of dimensions, read as one.

/// The cut of the run as one dimension, if it has one.
std::optional<Cut> flatten_cut(Axes const& axes, int factor, ParallelTensorShape const& shape);

/// Fills an empty list with the cuts of the run's dimensions that a cut of the whole run stands for.
bool unflatten_cut(Axes const& axes, int factor, Cut const& cut, SpreadLevels& levels);

/// Whether those make the same pieces of both runs, which an uneven level may not.
bool runs_are_cut_alike(Axes const& first, Axes const& second, int factor, Cut const& cut);

}  // namespace shardwise
