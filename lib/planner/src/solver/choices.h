#pragma once

#include <map>

#include "solver/rows.h"

// The search as pure numbers: each variable takes a label, and terms get their values from the labels of one
// variable or two. Times and sizes are weighted sums of terms. In this folder, and in
// `Paths` and `Moments`, `weights` are the factors of such a sum, and never a model's.

namespace shardwise::planner {

inline constexpr int NO_VARIABLE = -1;

using Labels = std::vector<int>;
/// For the variables that may not take every label, which they may.
using Restrictions = std::map<int, std::vector<bool>>;

/// With two variables, its table has a row for each label of `first`. They may be the same one.
struct Term {
  int table = 0;
  int first = 0;
  int second = NO_VARIABLE;

  auto operator<=>(Term const&) const = default;
};

struct Payer {
  int term = 0;
  double size = 1;  ///< Positive.
};

/// A cost that is due once, however many incur it. Its value is the largest of its payers' terms.
using Fee = std::vector<Payer>;

struct Choices {
  std::vector<int> label_counts;
  std::vector<Row> tables;  ///< No entry is negative.
  std::vector<Term> terms;
  std::vector<int> clashes;  ///< Terms that are 1 for labels that do not go together, and otherwise 0.
  std::vector<Fee> fees{};   ///< In values and weights, they follow the terms.

  int variable_count() const { return static_cast<int>(label_counts.size()); }
  std::size_t value_count() const { return terms.size() + fees.size(); }
};

/// One for each term, and then for each fee.
Row get_values(Choices const& choices, Labels const& labels);

bool obeys(Labels const& labels, Restrictions const& restrictions);

/// Numbers the connected groups of variables on which two labellings differ. Each group can change from the
/// one to the other without affecting any term of the rest. Variables that agree get -1.
std::vector<int> group_differences(Choices const& choices, Labels const& a, Labels const& b);

}  // namespace shardwise::planner
