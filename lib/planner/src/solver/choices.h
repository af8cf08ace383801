#pragma once

#include <limits>
#include <map>
#include <vector>

// The search as pure numbers: each variable takes a label, and labels cost time and memory, alone and in
// pairs.

namespace shardwise::planner {

inline constexpr double UNREACHABLE = std::numeric_limits<double>::infinity();

struct Totals {
  double seconds = 0;
  double bytes = 0;
};

/// Weighs time against memory, to make one objective of the two.
struct Prices {
  double per_second = 1;
  double per_byte = 0;

  double operator()(Totals totals) const { return per_second * totals.seconds + per_byte * totals.bytes; }
};

using CostTable = std::vector<Totals>;
using Labels = std::vector<int>;
/// For the variables that may not take every label, which they may.
using Restrictions = std::map<int, std::vector<bool>>;

/// Its table has a row for each label of `from`.
struct Edge {
  int from = 0;
  int to = 0;
  int table = 0;
};

/// Repeated layers share their tables.
struct Choices {
  std::vector<CostTable> tables;
  std::vector<int> own_tables;  ///< One for each variable.
  std::vector<Edge> edges;
  std::vector<std::vector<int>> edges_of;  ///< Each variable's.

  int variable_count() const { return static_cast<int>(own_tables.size()); }
  CostTable const& own_costs(int variable) const { return tables[own_tables[variable]]; }
  int label_count(int variable) const { return static_cast<int>(own_costs(variable).size()); }
};

struct Solution {
  Labels labels{};
  Totals totals{};
};

Solution evaluate(Choices const& choices, Labels labels);

/// Changes one of the `movable` variables at a time, while that saves time and stays within `max_bytes`.
Solution descend(Choices const& choices, Solution solution, std::vector<bool> const& movable,
                 double max_bytes);

/// The quickest solution within `max_bytes` that follows `over` at one end of the graph and `within` in the
/// rest.
Solution splice(Choices const& choices, Solution const& within, Solution const& over, double max_bytes);

}  // namespace shardwise::planner
