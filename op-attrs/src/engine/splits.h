#pragma once

#include <shardwise/op-attrs/engine.h>

// Whether one factor can take a given degree, for the kinds of factor where that takes some work.

namespace shardwise {

bool check_group_split(Signature const& signature, int factor, std::int64_t degree, ShapeError& error);

bool check_flattened_split(Signature const& signature, int factor, std::int64_t degree,
                           ParallelTensorShape const& input, ShapeError& error);

/// The degree of dimension `dim` when a flattened factor's run of dimensions is cut into `degree` contiguous
/// pieces: outer dimensions are used up first.
std::int64_t get_degree_in_run(Axes const& axes, int dim, std::int64_t degree);

}  // namespace shardwise
