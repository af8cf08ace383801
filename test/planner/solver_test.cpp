#include <doctest/doctest.h>

#include <cmath>
#include <random>

#include "solver/branching.h"

namespace shardwise::planner {
namespace {

/// Each pair of variables has an edge with this chance. Tables repeat, as those of layers do.
Choices make_random_choices(int variables, int labels, double density, std::mt19937& random) {
  constexpr int KINDS = 3;
  Choices choices;
  for (int table = 0; table < 2 * KINDS; ++table) {
    for (Totals& entry : choices.tables.emplace_back(table < KINDS ? labels : labels * labels)) {
      entry = {static_cast<double>(1 + random() % 100), static_cast<double>(random() % 50)};
    }
  }
  choices.edges_of.resize(variables);
  for (int to = 0; to < variables; ++to) {
    choices.own_tables.push_back(static_cast<int>(random() % KINDS));
    for (int from = 0; from < to; ++from) {
      if (static_cast<double>(random() % 1000) < 1000 * density) {
        choices.edges_of[from].push_back(static_cast<int>(choices.edges.size()));
        choices.edges_of[to].push_back(static_cast<int>(choices.edges.size()));
        choices.edges.push_back({from, to, KINDS + static_cast<int>(random() % KINDS)});
      }
    }
  }
  return choices;
}

std::vector<Totals> evaluate_all(Choices const& choices) {
  std::vector<Totals> all;
  Labels labels(choices.variable_count());
  for (int carry = 0; carry < choices.variable_count();) {
    all.push_back(evaluate(choices, labels).totals);
    for (carry = 0; carry < choices.variable_count() && ++labels[carry] == choices.label_count(carry);
         ++carry) {
      labels[carry] = 0;
    }
  }
  return all;
}

double find_quickest(Choices const& choices, double max_bytes) {
  double quickest = UNREACHABLE;
  for (Totals const totals : evaluate_all(choices)) {
    quickest = totals.bytes <= max_bytes ? std::min(quickest, totals.seconds) : quickest;
  }
  return quickest;
}

/// With a limit halfway between the least memory and that of the quickest solution.
void check_search(Choices const& choices, Eliminator const& eliminator, double max_work, double gap) {
  auto const get_bytes = [&](Prices prices) {
    return evaluate(choices, eliminator.minimize(prices, {}).labels).totals.bytes;
  };
  double const limit = std::floor((get_bytes({1, 0}) + get_bytes({0, 1})) / 2);
  double const correct = find_quickest(choices, limit);
  Outcome const outcome =
      search_within(choices, eliminator, {limit, max_work, 1e9}, {},
                    [&](Outcome const& so_far) { CHECK(so_far.bound <= correct * (1 + 1e-9)); });
  CHECK(outcome.best.value().totals.bytes <= limit);
  CHECK(outcome.bound <= correct * (1 + 1e-9));
  CHECK(outcome.bound >= outcome.best->totals.seconds * (1 - gap));
}

}  // namespace

TEST_CASE("elimination is exact, and so is branching on memory") {
  std::mt19937 random{1};
  for (int trial = 0; trial < 150; ++trial) {
    Choices const choices = make_random_choices(8, 3, 0.1 * (trial % 10), random);
    Eliminator const eliminator{choices};
    REQUIRE(eliminator.core().empty());
    Minimum const minimum = eliminator.minimize({}, {});
    CHECK(minimum.bound == find_quickest(choices, UNREACHABLE));
    CHECK(evaluate(choices, minimum.labels).totals.seconds == minimum.bound);
    check_search(choices, eliminator, 1e9, 1e-9);
  }
}

TEST_CASE("a graph too wide to eliminate still gets a true bound") {
  std::mt19937 random{2};
  for (int trial = 0; trial < 3; ++trial) {
    Choices const choices = make_random_choices(18, 2, 1, random);
    Eliminator const eliminator{choices};
    REQUIRE(eliminator.core().size() == 18);
    check_search(choices, eliminator, trial == 0 ? 0 : 1e9, trial == 0 ? 1 : 0.01);
  }
}

TEST_CASE("rounding does not lift the bound where a few bytes of very many decide") {
  std::mt19937 random{3};
  for (int trial = 0; trial < 100; ++trial) {
    Choices choices = make_random_choices(6, 3, 0.3, random);
    for (CostTable& table : choices.tables) {
      for (Totals& entry : table) {
        entry.bytes = 0x1p48 + std::fmod(entry.bytes, 4);
      }
    }
    check_search(choices, Eliminator{choices}, 1e9, 1e-9);
  }
}

TEST_CASE("in a wide graph, the bound is unreachable only if nothing fits") {
  std::mt19937 random{4};
  Choices const choices = make_random_choices(18, 2, 1, random);
  Eliminator const eliminator{choices};
  double least = UNREACHABLE;
  for (Totals const totals : evaluate_all(choices)) {
    least = std::min(least, totals.bytes);
  }
  auto const search = [&](double limit, double max_work) {
    return search_within(choices, eliminator, {limit, max_work, 1e9}, {}, [](Outcome const& /*so_far*/) {});
  };
  CHECK(search(least, 1e9).best.value().totals.bytes == least);
  CHECK(search(least, 0).bound < UNREACHABLE);
  CHECK(search(least - 1, 1e9).bound == UNREACHABLE);
}

}  // namespace shardwise::planner
