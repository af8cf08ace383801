#pragma once

#include "solver/choices.h"

namespace shardwise::planner {

/// The variables to eliminate, in order. That is all of them if the treewidth allows. Otherwise it is those
/// that go with at most two neighbours, so that the rest, the core, still has only pairwise costs.
std::vector<int> choose_elimination_order(Choices const& choices);

}  // namespace shardwise::planner
