#include <shardwise/op-attrs/exchange.h>

#include <utility>

#include "engine/roles.h"
#include "shape_checks.h"

namespace shardwise {
namespace {

struct RowSize {
  std::int64_t numbers;
  std::int64_t positions;
  std::int64_t gradients;
};

RowSize get_row_size(Statistic const& statistic) {
  std::int64_t const width = statistic.width;
  switch (statistic.combination) {
    case Combination::SUM:
    case Combination::PRODUCT:
    case Combination::PREFIX:
    case Combination::SUFFIX:
      return {width, 0, width};
    case Combination::LOG_SUM_EXP:
      return {2 + width, 0, 1 + width};
    case Combination::MOMENTS:
      return {3, 0, 2};
    case Combination::LARGEST:
    case Combination::SMALLEST:
      return {width, width, width};
  }
  return {};
}

bool count_bytes(Statistic const& statistic, Exchange& exchange) {
  auto const count = [&](std::int64_t& total, std::int64_t in_row, DataType dtype) {
    bool fits = true;
    for (std::int64_t const size : exchange.rows) {
      fits = fits && multiply(in_row, size);
    }
    return fits && multiply(in_row, size_of(dtype)) && !__builtin_add_overflow(total, in_row, &total);
  };
  RowSize const row = get_row_size(statistic);
  return count(exchange.bytes, row.numbers, statistic.dtype) &&
         count(exchange.bytes, row.positions, DataType::I64) &&
         count(exchange.backward_bytes, statistic.has_gradient ? row.gradients : 0, statistic.dtype);
}

}  // namespace

Result<ExchangeList> get_exchanges(Signature const& signature, TaskGrid const& grid, std::int64_t task) {
  if (task < 0 || task >= grid.task_count) {
    return blame(signature, refuse(Problem::NO_SUCH_INDEX, "task", task, grid.task_count));
  }
  ExchangeList exchanges;
  for (int index = 0; index < signature.statistics.size(); ++index) {
    Statistic const& statistic = signature.statistics[index];
    Exchange exchange{index,           statistic.name,  statistic.combination,
                      statistic.dtype, statistic.width, statistic.over & grid.exchanged_factors};
    if (exchange.factors.empty()) {
      continue;
    }
    GridPosition position = unravel(task, grid.degrees);
    for (int const factor : statistic.per) {
      exchange.rows.push_back(
          get_piece_size(signature.factors[factor].size, grid.get_cut(factor), position[factor]));
    }
    for (int const factor : exchange.factors) {
      exchange.group_size *= grid.degrees[factor];
      exchange.member = exchange.member * grid.degrees[factor] + std::exchange(position[factor], 0);
    }
    exchange.group = ravel(position, grid.degrees);
    if (!count_bytes(statistic, exchange)) {
      return blame(signature, refuse_at({"the exchange"}, Problem::COUNT_OVERFLOWS, "bytes"));
    }
    exchanges.push_back(exchange);
  }
  return exchanges;
}

std::int64_t get_group_member(TaskGrid const& grid, Exchange const& exchange, std::int64_t member) {
  GridPosition position = unravel(exchange.group, grid.degrees);
  for (int axis = position.size() - 1; axis >= 0; --axis) {
    if (exchange.factors.contains(axis)) {
      position[axis] = member % grid.degrees[axis];
      member /= grid.degrees[axis];
    }
  }
  return ravel(position, grid.degrees);
}

Phases get_phases(Signature const& signature, TaskGrid const& grid) {
  Phases phases{{{PhaseKind::FINISH}}, {{PhaseKind::FINISH}}};
  if (grid.needs_halo()) {
    phases.forward.insert(phases.forward.begin(), {PhaseKind::HALO});
    phases.backward.push_back({PhaseKind::HALO});
  }
  for (int index = 0; index < signature.statistics.size(); ++index) {
    Statistic const& statistic = signature.statistics[index];
    if ((statistic.over & grid.exchanged_factors).empty()) {
      continue;
    }
    std::array const steps{Phase{PhaseKind::REDUCE, index}, Phase{PhaseKind::COMBINE, index}};
    phases.forward.insert(phases.forward.end() - 1, steps.begin(), steps.end());
    if (statistic.has_gradient) {
      phases.backward.insert(phases.backward.begin(), steps.begin(), steps.end());
    }
  }
  return phases;
}

}  // namespace shardwise
