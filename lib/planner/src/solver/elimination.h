#pragma once

#include "solver/message_passing.h"

namespace shardwise::planner {

/// Minimises priced costs by variable elimination, which is exact, and passes messages on any core that is
/// too wide for it. The steps are worked out once, for all prices and restrictions.
class Eliminator {
 public:
  explicit Eliminator(Choices const& choices);

  /// The variables that are left to message passing.
  std::vector<int> const& core() const { return core_; }

  /// How many numbers `minimize` holds.
  double count_entries(Restrictions const& restrictions) const;
  Minimum minimize(Prices prices, Restrictions const& restrictions) const;

 private:
  /// An edge's table, or the result of a step. Factors of one kind have equal values.
  struct Factor {
    std::vector<int> scope;  ///< The variable that goes first is last, so that its labels form the rows.
    int kind;
  };

  /// The values of every factor, for one call of `minimize`.
  struct Values {
    std::vector<Row> tables;
    std::vector<int> table_of;
  };

  int result_of(std::size_t step) const { return static_cast<int>(choices_.edges.size() + step); }
  double get_size(Factor const& factor) const;
  void add_factor(std::vector<int> scope, int kind);
  std::vector<int> share_tables(Restrictions const& restrictions) const;

  Row price_edge(Edge const& edge, Prices prices) const;
  Row price_own_labels(int variable, Prices prices, Restrictions const& restrictions) const;
  double const* find_row(Values const& values, int factor, Labels const& labels) const;
  Row eliminate(std::size_t step, Row const& own, Values const& values, Labels& labels) const;
  Core get_core(Prices prices, Restrictions const& restrictions, Values const& values) const;

  Choices const& choices_;
  std::vector<int> order_;
  std::vector<int> core_;
  std::vector<int> positions_;             ///< Of each variable in the order. The core follows, backwards.
  std::vector<Factor> factors_;            ///< The edges, then each step's result.
  std::vector<std::vector<int>> buckets_;  ///< For each variable, the factors whose scope ends with it.
};

}  // namespace shardwise::planner
