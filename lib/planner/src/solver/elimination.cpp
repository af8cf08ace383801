#include "solver/elimination.h"

#include "solver/order.h"

namespace shardwise::planner {
namespace {

/// A step costs about as much as visiting this many entries, however small it is.
constexpr double WORK_PER_STEP = 500;

}  // namespace

Eliminator::Eliminator(Choices const& choices)
    : choices_(choices),
      order_(choose_elimination_order(choices)),
      positions_(choices.variable_count(), -1),
      buckets_(choices.variable_count()) {
  for (int step = 0; step < std::ssize(order_); ++step) {
    positions_[order_[step]] = step;
  }
  for (int variable = 0; variable < choices.variable_count(); ++variable) {
    if (positions_[variable] < 0) {
      positions_[variable] = choices.variable_count() - 1 - static_cast<int>(core_.size());
      core_.push_back(variable);
    }
  }

  std::map<std::vector<int>, int> kinds;
  auto const get_kind = [&](std::vector<int> const& recipe) {
    return kinds.try_emplace(recipe, static_cast<int>(kinds.size())).first->second;
  };
  auto const goes_later = [&](int a, int b) { return positions_[a] > positions_[b]; };
  for (Edge const& edge : choices.edges) {
    bool const is_upright = goes_later(edge.from, edge.to);
    add_factor({is_upright ? edge.from : edge.to, is_upright ? edge.to : edge.from},
               get_kind({is_upright ? -1 : -2, edge.table}));
  }
  for (int const variable : order_) {
    std::vector<int> scope;
    for (int const factor : buckets_[variable]) {
      scope.insert(scope.end(), factors_[factor].scope.begin(), factors_[factor].scope.end() - 1);
    }
    std::sort(scope.begin(), scope.end(), goes_later);
    scope.erase(std::unique(scope.begin(), scope.end()), scope.end());
    std::vector<int> recipe{choices.own_tables[variable]};
    for (int const factor : buckets_[variable]) {
      recipe.push_back(factors_[factor].kind);
      for (int const member : factors_[factor].scope) {
        recipe.push_back(static_cast<int>(std::find(scope.begin(), scope.end(), member) - scope.begin()));
      }
    }
    add_factor(std::move(scope), get_kind(recipe));
  }
}

void Eliminator::add_factor(std::vector<int> scope, int kind) {
  if (!scope.empty()) {
    buckets_[scope.back()].push_back(static_cast<int>(factors_.size()));
  }
  factors_.push_back({std::move(scope), kind});
}

double Eliminator::get_size(Factor const& factor) const {
  double count = 1;
  for (int const variable : factor.scope) {
    count *= choices_.label_count(variable);
  }
  return count;
}

/// For each factor, the first that has the same values. A restriction makes all that follows from it unique.
std::vector<int> Eliminator::share_tables(Restrictions const& restrictions) const {
  std::vector<bool> is_unique(factors_.size());
  for (std::size_t step = 0; step < order_.size(); ++step) {
    std::vector<int> const& bucket = buckets_[order_[step]];
    is_unique[result_of(step)] =
        restrictions.contains(order_[step]) ||
        std::any_of(bucket.begin(), bucket.end(), [&](int factor) { return is_unique[factor]; });
  }
  std::vector<int> first_of_kind(factors_.size(), -1);
  std::vector<int> table_of(factors_.size());
  for (int factor = 0; factor < std::ssize(factors_); ++factor) {
    int& first = first_of_kind[factors_[factor].kind];
    first = first < 0 && !is_unique[factor] ? factor : first;
    table_of[factor] = is_unique[factor] ? factor : first;
  }
  return table_of;
}

double Eliminator::count_entries(Restrictions const& restrictions) const {
  std::vector<int> const table_of = share_tables(restrictions);
  double count = 0;
  for (int factor = 0; factor < std::ssize(factors_); ++factor) {
    count += table_of[factor] == factor ? get_size(factors_[factor]) : 0;
  }
  return count;
}

Row Eliminator::price_edge(Edge const& edge, Prices prices) const {
  CostTable const& costs = choices_.tables[edge.table];
  int const rows = choices_.label_count(edge.from);
  int const columns = choices_.label_count(edge.to);
  bool const is_upright = positions_[edge.from] > positions_[edge.to];
  Row table(costs.size());
  for (int row = 0; row < rows; ++row) {
    for (int column = 0; column < columns; ++column) {
      table[is_upright ? row * columns + column : column * rows + row] =
          prices(costs[row * columns + column]);
    }
  }
  return table;
}

Row Eliminator::price_own_labels(int variable, Prices prices, Restrictions const& restrictions) const {
  auto const allowed = restrictions.find(variable);
  Row row(choices_.label_count(variable));
  for (std::size_t label = 0; label < row.size(); ++label) {
    bool const is_allowed = allowed == restrictions.end() || allowed->second[label];
    row[label] = is_allowed ? prices(choices_.own_costs(variable)[label]) : UNREACHABLE;
  }
  return row;
}

/// The factor's costs for its last variable, given the labels of the others.
double const* Eliminator::find_row(Values const& values, int factor, Labels const& labels) const {
  std::vector<int> const& scope = factors_[factor].scope;
  std::size_t offset = 0;
  for (std::size_t place = 0; place + 1 < scope.size(); ++place) {
    offset = (offset + labels[scope[place]]) * choices_.label_count(scope[place + 1]);
  }
  return values.tables[values.table_of[factor]].data() + offset;
}

/// Uses `labels` to count through the result's scope, and leaves them at 0.
Row Eliminator::eliminate(std::size_t step, Row const& own, Values const& values, Labels& labels) const {
  Factor const& made = factors_[result_of(step)];
  std::vector<int> const& scope = made.scope;
  // Factors without the scope's last variable are added once for all of its labels.
  std::vector<int> outer;
  std::vector<int> inner;
  for (int const factor : buckets_[order_[step]]) {
    std::vector<int> const& members = factors_[factor].scope;
    (members.size() > 1 && members[members.size() - 2] == scope.back() ? inner : outer).push_back(factor);
  }
  int const inner_labels = scope.empty() ? 1 : choices_.label_count(scope.back());
  Row result(static_cast<std::size_t>(get_size(made)));
  Row shared;
  Row row;
  for (std::size_t start = 0; start < result.size(); start += inner_labels) {
    shared = own;
    for (int const factor : outer) {
      add_row(shared, find_row(values, factor, labels));
    }
    if (scope.empty()) {
      return {shared[find_least(shared)]};
    }
    double const* const first = find_row(values, inner[0], labels);
    for (int label = 0; label < inner_labels; ++label) {
      for (std::size_t index = 1; index < inner.size(); ++index) {
        if (index == 1) {
          row = shared;
        }
        add_row(row, find_row(values, inner[index], labels) + label * own.size());
      }
      result[start + label] = get_least_sum(inner.size() > 1 ? row : shared, first + label * own.size());
    }
    for (auto member = scope.rbegin() + 1;
         member != scope.rend() && ++labels[*member] == choices_.label_count(*member); ++member) {
      labels[*member] = 0;
    }
  }
  return result;
}

Core Eliminator::get_core(Prices prices, Restrictions const& restrictions, Values const& values) const {
  Core core;
  auto const get_place = [&](int variable) { return choices_.variable_count() - 1 - positions_[variable]; };
  for (int const variable : core_) {
    core.own_costs.push_back(price_own_labels(variable, prices, restrictions));
    for (int const factor : buckets_[variable]) {
      double const* const costs = values.tables[values.table_of[factor]].data();
      if (factors_[factor].scope.size() == 1) {
        add_row(core.own_costs.back(), costs);
      } else {
        core.pairs.push_back({get_place(factors_[factor].scope[0]), get_place(variable), costs});
      }
    }
  }
  for (std::size_t factor = 0; factor < factors_.size(); ++factor) {
    core.constant += factors_[factor].scope.empty() ? values.tables[values.table_of[factor]][0] : 0;
  }
  return core;
}

Minimum Eliminator::minimize(Prices prices, Restrictions const& restrictions) const {
  Values values{std::vector<Row>(factors_.size()), share_tables(restrictions)};
  Minimum minimum{.labels = Labels(choices_.variable_count()),
                  .work = WORK_PER_STEP * choices_.variable_count()};
  for (int edge = 0; edge < std::ssize(choices_.edges); ++edge) {
    if (values.table_of[edge] == edge) {
      values.tables[edge] = price_edge(choices_.edges[edge], prices);
      minimum.work += 4 * get_size(factors_[edge]);
    }
  }
  for (std::size_t step = 0; step < order_.size(); ++step) {
    if (int const result = result_of(step); values.table_of[result] == result) {
      Row const own = price_own_labels(order_[step], prices, restrictions);
      values.tables[result] = eliminate(step, own, values, minimum.labels);
      minimum.work += get_size(factors_[result]) * static_cast<double>(own.size());
    }
  }

  Minimum const of_core = pass_messages(get_core(prices, restrictions, values));
  minimum.bound = of_core.bound;
  minimum.work += of_core.work;
  for (std::size_t place = 0; place < core_.size(); ++place) {
    minimum.labels[core_[place]] = of_core.labels[place];
  }
  for (std::size_t step = order_.size(); step-- > 0;) {
    int const variable = order_[step];
    Row row = price_own_labels(variable, prices, restrictions);
    for (int const factor : buckets_[variable]) {
      add_row(row, find_row(values, factor, minimum.labels));
    }
    minimum.labels[variable] = find_least(row);
  }
  return minimum;
}

}  // namespace shardwise::planner
