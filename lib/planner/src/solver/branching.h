#pragma once

#include <functional>
#include <optional>

#include "solver/elimination.h"

namespace shardwise::planner {

struct Outcome {
  std::optional<Solution> best{};    ///< The quickest found that fits.
  double bound = 0;                  ///< None that fits is quicker. `UNREACHABLE` proves that none fits.
  double least_bytes = UNREACHABLE;  ///< Of any solution seen.
};

struct Budget {
  double max_bytes = 0;  ///< What a solution may use.
  double max_work = 0;   ///< What the search may do, as it may hold `max_entries`.
  double max_entries = 0;
};

/// Minimises time within the memory limit. A price on memory (a Lagrange multiplier) gives a bound, and
/// branching closes what gap it leaves.
Outcome search_within(Choices const& choices, Eliminator const& eliminator, Budget const& budget,
                      std::optional<Solution> const& start,
                      std::function<void(Outcome const&)> const& report);

}  // namespace shardwise::planner
