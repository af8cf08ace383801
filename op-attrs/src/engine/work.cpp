#include <shardwise/op-attrs/engine.h>

#include "engine/roles.h"

namespace shardwise {
namespace {

/// Past this many pairs of runs, the busiest task under a band is taken to do the work of all its pairs.
constexpr double MAX_EXAMINED_RUN_PAIRS = 1 << 18;

/// How many pairs have `column - row` of at most `offset`.
double count_pairs_up_to(Range rows, Range columns, double offset) {
  auto const triangle = [](double side) { return side > 0 ? side * (side + 1) / 2 : 0; };
  auto const count_from = [&](std::int64_t column) {
    double const shift = offset - static_cast<double>(column);
    return triangle(static_cast<double>(rows.end) + shift) -
           triangle(static_cast<double>(rows.begin) + shift);
  };
  return count_from(columns.begin) - count_from(columns.end);
}

double count_pairs_in_band(Signature const& signature, TaskGrid const& grid, GridPosition const& position) {
  Band const& band = *signature.band;
  std::int64_t const height = signature.factors[band.rows].size;
  std::int64_t const width = signature.factors[band.columns].size;
  double const highest = static_cast<double>(std::clamp(band.highest, -height, width));
  double const lowest = static_cast<double>(std::clamp(band.lowest, -height, width));
  Runs const columns = get_runs(width, grid.get_cut(band.columns), position[band.columns]);
  double pairs = 0;
  for (Range const rows : get_runs(height, grid.get_cut(band.rows), position[band.rows])) {
    for (Range const some : columns) {
      pairs += count_pairs_up_to(rows, some, highest) - count_pairs_up_to(rows, some, lowest - 1);
    }
  }
  return std::max(pairs, 0.0);
}

double count_operations(Signature const& signature, TaskGrid const& grid, GridPosition const& position,
                        bool follows_band) {
  InlineVector<double, MAX_FACTORS> sizes;
  IndexSet all;
  for (int factor = 0; factor < signature.factors.size(); ++factor) {
    sizes.push_back(static_cast<double>(
        get_piece_size(signature.factors[factor].size, grid.get_cut(factor), position[factor])));
    all.insert(factor);
  }
  IndexSet const banded = follows_band ? IndexSet{signature.band->rows, signature.band->columns} : IndexSet{};
  double const pairs = follows_band ? count_pairs_in_band(signature, grid, position) : 0;
  auto const count_points = [&](IndexSet over) {
    bool const is_banded = follows_band && (over & banded) == banded;
    double points = is_banded ? pairs : 1;
    for (int const factor : (over & all) - (is_banded ? banded : IndexSet{})) {
      points *= sizes[factor];
    }
    return points;
  };
  double total = signature.operations_per_point * count_points(all);
  for (Work const& work : signature.extra_work) {
    total += work.operations * count_points(work.over);
  }
  return total;
}

double count_runs(Cut const& cut) {
  double blocks = 1;
  for (CutLevel const& level : cut) {
    blocks += level.blocks.count - 1;
  }
  return blocks * static_cast<double>(get_degree(cut));
}

}  // namespace

double get_operation_count(Signature const& signature, TaskGrid const& grid, std::int64_t task) {
  return count_operations(signature, grid, unravel(task, grid.degrees), signature.band.has_value());
}

double get_operation_count(Signature const& signature, TaskGrid const& grid) {
  GridPosition position = GridPosition::filled(grid.degrees.size(), 0);
  std::optional<Band> const& band = signature.band;
  if (!band || count_runs(grid.get_cut(band->rows)) * count_runs(grid.get_cut(band->columns)) >
                   MAX_EXAMINED_RUN_PAIRS) {
    return count_operations(signature, grid, position, false);
  }
  double most = 0;
  for (position[band->rows] = 0; position[band->rows] < grid.degrees[band->rows]; ++position[band->rows]) {
    for (position[band->columns] = 0; position[band->columns] < grid.degrees[band->columns];
         ++position[band->columns]) {
      most = std::max(most, count_operations(signature, grid, position, true));
    }
  }
  return most;
}

}  // namespace shardwise
