#pragma once

#include <shardwise/op-attrs/parallelizations.h>

#include "engine/roles.h"

// What the listing of parallelizations shares with the listing of mesh layouts.

namespace shardwise {

/// A quick upper bound on the degree of each axis of the task grid.
GridPosition get_largest_degrees(Signature const& signature, Allowances allowances);

/// Tries task grids, within the limit on one listing's work.
class Candidates {
 public:
  Candidates(Signature const& signature, Allowances allowances)
      : signature_(signature), allowances_(allowances) {}

  /// Empty if the rules refuse these degrees; an error if a limit keeps them from deciding.
  Result<std::optional<Parallelization>> try_degrees(GridPosition const& degrees,
                                                     PlacedLevels const& levels = {});

 private:
  Signature const& signature_;
  Allowances allowances_;
  std::int64_t shapes_tried_ = 0;
};

}  // namespace shardwise
