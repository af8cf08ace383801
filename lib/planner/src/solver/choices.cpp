#include "solver/choices.h"

namespace shardwise::planner {
namespace {

constexpr int MAX_SWEEPS = 4;

void add(Totals& sum, Totals part) {
  sum.seconds += part.seconds;
  sum.bytes += part.bytes;
}

Totals get_edge_cost(Choices const& choices, Edge const& edge, Labels const& labels) {
  return choices.tables[edge.table][labels[edge.from] * choices.label_count(edge.to) + labels[edge.to]];
}

/// What depends on this variable's label.
Totals get_local_cost(Choices const& choices, Labels const& labels, int variable) {
  Totals totals = choices.own_costs(variable)[labels[variable]];
  for (int const edge : choices.edges_of[variable]) {
    add(totals, get_edge_cost(choices, choices.edges[edge], labels));
  }
  return totals;
}

void relabel(Choices const& choices, Solution& solution, int variable, int label) {
  Totals const before = get_local_cost(choices, solution.labels, variable);
  solution.labels[variable] = label;
  Totals const after = get_local_cost(choices, solution.labels, variable);
  add(solution.totals, {after.seconds - before.seconds, after.bytes - before.bytes});
}

}  // namespace

Solution evaluate(Choices const& choices, Labels labels) {
  Totals totals;
  for (int variable = 0; variable < choices.variable_count(); ++variable) {
    add(totals, choices.own_costs(variable)[labels[variable]]);
  }
  for (Edge const& edge : choices.edges) {
    add(totals, get_edge_cost(choices, edge, labels));
  }
  return {std::move(labels), totals};
}

Solution descend(Choices const& choices, Solution solution, std::vector<bool> const& movable,
                 double max_bytes) {
  Labels& labels = solution.labels;
  bool has_moved = true;
  for (int sweep = 0; sweep < MAX_SWEEPS && has_moved; ++sweep) {
    has_moved = false;
    for (int variable = choices.variable_count() - 1; variable >= 0; --variable) {
      if (!movable[variable]) {
        continue;
      }
      int const held = labels[variable];
      int best_label = held;
      Totals best = get_local_cost(choices, labels, variable);
      double const other_bytes = solution.totals.bytes - best.bytes;
      for (labels[variable] = 0; labels[variable] < choices.label_count(variable); ++labels[variable]) {
        Totals const local = get_local_cost(choices, labels, variable);
        if (local.seconds < best.seconds && other_bytes + local.bytes <= max_bytes) {
          best = local;
          best_label = labels[variable];
        }
      }
      labels[variable] = best_label;
      solution.totals.bytes = other_bytes + best.bytes;
      has_moved |= best_label != held;
    }
  }
  return evaluate(choices, std::move(labels));
}

Solution splice(Choices const& choices, Solution const& within, Solution const& over, double max_bytes) {
  int const count = choices.variable_count();
  Solution best = within;
  for (bool const from_start : {true, false}) {
    auto const variable_at = [&](int step) { return from_start ? step : count - 1 - step; };
    Solution mixed = within;
    double best_seconds = best.totals.seconds;
    int best_steps = 0;
    for (int step = 0; step < count; ++step) {
      relabel(choices, mixed, variable_at(step), over.labels[variable_at(step)]);
      if (mixed.totals.bytes <= max_bytes && mixed.totals.seconds < best_seconds) {
        best_seconds = mixed.totals.seconds;
        best_steps = step + 1;
      }
    }
    for (int step = best_steps; step < count; ++step) {
      mixed.labels[variable_at(step)] = within.labels[variable_at(step)];
    }
    if (best_steps > 0) {
      best = evaluate(choices, std::move(mixed.labels));
    }
  }
  return best;
}

}  // namespace shardwise::planner
