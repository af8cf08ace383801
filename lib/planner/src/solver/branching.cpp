#include "solver/branching.h"

#include <cmath>

namespace shardwise::planner {
namespace {

constexpr int MAX_PRICES_PER_BRANCH = 40;
constexpr std::size_t MAX_BRANCHES = 1 << 14;
constexpr double ROUNDING = 1e-12;

/// The gap to settle for. Small searches close it, and long ones do not chase the last percent.
double get_accepted_gap(double work) {
  return work < 1e8 ? ROUNDING : work < 1e9 ? 0.002 : 0.01;
}

/// The solutions that keep to some restrictions.
struct Branch {
  Restrictions restrictions{};
  double bound = 0;
  double byte_price = 0;  ///< That gave the bound.
  /// How to halve it: the labels of one variable that go into the first half.
  int variable = -1;
  std::vector<bool> first_half{};
};

class BranchSearch {
 public:
  BranchSearch(Choices const& choices, Eliminator const& eliminator, Budget const& budget,
               std::function<void(Outcome const&)> const& report)
      : choices_(choices),
        eliminator_(eliminator),
        budget_(budget),
        report_(report),
        all_movable_(choices.variable_count(), true) {}

  Outcome run(std::optional<Solution> const& start) {
    if (start) {
      consider(*start);
    }
    open({});
    while (!open_.empty() && !is_settled(open_.begin()->second) && open_.begin()->second.variable >= 0 &&
           work_ < budget_.max_work && open_.size() < MAX_BRANCHES) {
      outcome_.bound = open_.begin()->first;
      Branch const parent = std::move(open_.extract(open_.begin()).mapped());
      for (bool const is_first : {true, false}) {
        Branch half{parent.restrictions, parent.bound, parent.byte_price};
        std::vector<bool>& allowed = half.restrictions[parent.variable] =
            get_allowed(parent, parent.variable);
        for (std::size_t label = 0; label < allowed.size(); ++label) {
          allowed[label] = allowed[label] && parent.first_half[label] == is_first;
        }
        open(std::move(half));
      }
    }
    outcome_.bound = open_.empty() ? get_best_seconds() : std::min(get_best_seconds(), open_.begin()->first);
    return outcome_;
  }

 private:
  double get_best_seconds() const {
    return (outcome_.best ? outcome_.best->totals : Totals{UNREACHABLE}).seconds;
  }
  bool fits(Solution const& solution) const { return solution.totals.bytes <= budget_.max_bytes; }
  bool is_settled(Branch const& branch) const {
    return branch.bound >= get_best_seconds() * (1 - get_accepted_gap(work_));
  }

  std::vector<bool> get_allowed(Branch const& branch, int variable) const {
    auto const found = branch.restrictions.find(variable);
    return found != branch.restrictions.end() ? found->second
                                              : std::vector<bool>(choices_.label_count(variable), true);
  }

  void consider(Solution const& solution) {
    outcome_.least_bytes = std::min(outcome_.least_bytes, solution.totals.bytes);
    if (fits(solution) && solution.totals.seconds < get_best_seconds()) {
      outcome_.best = descend(choices_, solution, all_movable_, budget_.max_bytes);
    }
  }

  void open(Branch branch) {
    if (eliminator_.count_entries(branch.restrictions) <= budget_.max_entries) {
      explore(branch);
    }
    if (branch.bound < get_best_seconds()) {
      double const bound = branch.bound;
      open_.emplace(bound, std::move(branch));
    }
  }

  /// The limit's price can dwarf the time that is left once it is taken off, and so can its rounding.
  double get_rounding_error(Prices prices) const {
    double const terms = choices_.variable_count() + static_cast<double>(choices_.edges.size()) + 1;
    return terms * std::numeric_limits<double>::epsilon() * prices.per_byte * budget_.max_bytes;
  }

  /// Whatever fits pays no more than the limit's price for its memory, which gives the bound.
  Solution relax(Branch& branch, Prices prices) {
    Minimum minimum = eliminator_.minimize(prices, branch.restrictions);
    work_ += minimum.work;
    double const excess = minimum.bound - prices.per_byte * budget_.max_bytes;
    if (prices.per_second == 0) {
      // Bytes are whole numbers.
      if (excess > 0.5) {
        branch.bound = UNREACHABLE;
      }
    } else if (double const bound = excess - get_rounding_error(prices); bound > branch.bound) {
      branch.bound = bound;
      branch.byte_price = prices.per_byte;
    }
    Solution solution = evaluate(choices_, std::move(minimum.labels));
    consider(solution);
    outcome_.bound = branch.restrictions.empty() ? branch.bound : outcome_.bound;
    report_(outcome_);
    return solution;
  }

  /// Finds the best price for memory: where the quickest solution that does not fit and the quickest that
  /// does cost the same.
  void explore(Branch& branch) {
    bool const has_price = branch.byte_price > 0;
    Solution over = relax(branch, {1, branch.byte_price});
    Solution within = over;
    if (is_settled(branch)) {
      return;
    }
    if (!fits(within)) {
      within = relax(branch, {0, 1});
    } else if (has_price) {
      over = relax(branch, {1, 0});
    }
    if (fits(over) || !fits(within)) {
      halve_core(branch, over);
      return;
    }
    for (int round = 0; round < MAX_PRICES_PER_BRANCH && !is_settled(branch); ++round) {
      Prices const prices{1, std::max(0.0, within.totals.seconds - over.totals.seconds) /
                                 (over.totals.bytes - within.totals.bytes)};
      Solution next = relax(branch, prices);
      if (prices(next.totals) >= prices(over.totals) * (1 - ROUNDING)) {
        break;
      }
      (fits(next) ? within : over) = std::move(next);
      consider(splice(choices_, within, over, budget_.max_bytes));
    }
    consider(descend(choices_, splice(choices_, within, over, budget_.max_bytes), all_movable_,
                     budget_.max_bytes));
    halve_between(branch, within, over);
  }

  /// Parts the two solutions at the variable whose own memory differs most.
  void halve_between(Branch& branch, Solution const& within, Solution const& over) const {
    double widest = -1;
    for (int variable = 0; variable < choices_.variable_count(); ++variable) {
      CostTable const& costs = choices_.own_costs(variable);
      double const width =
          std::abs(costs[over.labels[variable]].bytes - costs[within.labels[variable]].bytes);
      if (over.labels[variable] != within.labels[variable] && width > widest) {
        widest = width;
        branch.variable = variable;
      }
    }
    CostTable const& costs = choices_.own_costs(branch.variable);
    int const kept = over.labels[branch.variable];
    double const larger = std::max(costs[kept].bytes, costs[within.labels[branch.variable]].bytes);
    for (int label = 0; label < std::ssize(costs); ++label) {
      branch.first_half.push_back(widest > 0 ? costs[label].bytes >= larger : label == kept);
    }
  }

  /// The gap is that of message passing, so this fixes the core's best-connected variable that is still free.
  void halve_core(Branch& branch, Solution const& solution) const {
    for (int const variable : eliminator_.core()) {
      std::vector<bool> const allowed = get_allowed(branch, variable);
      if (std::count(allowed.begin(), allowed.end(), true) > 1 &&
          (branch.variable < 0 ||
           choices_.edges_of[variable].size() > choices_.edges_of[branch.variable].size())) {
        branch.variable = variable;
        branch.first_half.assign(allowed.size(), false);
        branch.first_half[solution.labels[variable]] = true;
      }
    }
  }

  Choices const& choices_;
  Eliminator const& eliminator_;
  Budget budget_;
  std::function<void(Outcome const&)> const& report_;
  std::vector<bool> all_movable_;
  std::multimap<double, Branch> open_;  ///< By bound.
  Outcome outcome_;
  double work_ = 0;
};

}  // namespace

Outcome search_within(Choices const& choices, Eliminator const& eliminator, Budget const& budget,
                      std::optional<Solution> const& start,
                      std::function<void(Outcome const&)> const& report) {
  return BranchSearch{choices, eliminator, budget, report}.run(start);
}

}  // namespace shardwise::planner
