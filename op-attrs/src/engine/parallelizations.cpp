#include <shardwise/op-attrs/parallelizations.h>

#include "engine/cuts.h"
#include "engine/grid_axes.h"
#include "engine/roles.h"
#include "shape_checks.h"

namespace shardwise {
namespace {

std::string to_string_without_size(Cut const& cut) {
  return to_string(0, cut).substr(1);
}

int count_grid_axes(Signature const& signature) {
  return signature.factors.size() + signature.linear_sets.size() + 1;
}

/// Gives a grid these cuts, if every operand can take them.
Status propose_levels(Signature const& signature, PlacedLevels const& levels, TaskGrid& grid) {
  if (levels.overflowed()) {
    return blame(signature, refuse(Problem::OVER_LIMIT, "the number of levels", MAX_CUT_LEVELS));
  }
  for (PlacedLevel const& placed : levels) {
    if (placed.dim < 0 || placed.dim >= signature.factors.size()) {
      return blame(signature, refuse(Problem::NO_SUCH_INDEX, "factor", placed.dim, signature.factors.size()));
    }
    Cut const cut = find_cut(levels, placed.dim, 1);
    if (!validate(cut) || get_degree(cut) != grid.degrees[placed.dim]) {
      return blame(signature,
                   refuse_at({"the task grid", -1, placed.dim}, Problem::MALFORMED_CUT, "its levels"));
    }
    replace_cut(grid.levels, placed.dim, cut);
  }
  for (int factor = 0; factor < signature.factors.size(); ++factor) {
    if (ShapeError error; grid.degrees[factor] > 1 && !check_cut_spreads(signature, grid, factor, error)) {
      return blame(signature, tl::unexpected{error});
    }
  }
  return {};
}

}  // namespace

std::vector<Blocks> get_block_choices(Signature const& signature, int factor) {
  std::vector<Blocks> choices;
  std::int64_t const size = signature.factors[factor].size;
  auto const offer = [&](std::int64_t count) {
    if (count > 1 && count < size && count <= MAX_BLOCKS && size % count == 0 &&
        !signature.unbroken.contains(factor)) {
      choices.push_back({static_cast<int>(count)});
    }
  };
  if (signature.factors[factor].kind == FactorKind::FLATTENED) {
    for (Axes const* const axes : {&signature.inputs[0].axes, &signature.outputs[0].axes}) {
      std::int64_t rows = 1;
      for (Axis const axis : *axes) {
        offer(axis.factor == factor ? rows *= axis.size : 1);
      }
    }
  } else if (signature.band && signature.band->rows == factor) {
    // With b blocks, the busiest task under a causal mask does at most 1 + 1/b times the average.
    offer(4);
    offer(16);
  }
  std::sort(choices.begin(), choices.end());
  choices.erase(std::unique(choices.begin(), choices.end()), choices.end());
  return choices;
}

GridPosition get_largest_degrees(Signature const& signature, Allowances allowances) {
  GridPosition most;
  for (Factor const& factor : signature.factors) {
    // Degrees arrive on inputs, so a factor that only the output has is never split.
    bool const is_on_input = std::any_of(signature.inputs.begin(), signature.inputs.end(),
                                         [&](Operand const& input) { return indexes(most.size(), input); });
    bool const is_whole = factor.kind == FactorKind::WHOLE ||
                          (factor.kind == FactorKind::PARTED && !allowances.any_cut) ||
                          (get_exchanged_factors(signature).contains(most.size()) && !allowances.exchange);
    most.push_back(
        !is_on_input || is_whole || factor.size == 1 ? 1 : (allowances.any_cut ? MAX_DEVICES : factor.size));
  }
  for (int set = 0; set < signature.linear_sets.size(); ++set) {
    most.push_back(signature.nonlinearity.empty() ? MAX_DEVICES : 1);
  }
  most.push_back(MAX_DEVICES);
  return most;
}

std::string get_grid_axis_name(Signature const& signature, int grid_axis) {
  int const set = grid_axis - signature.factors.size();
  if (set < 0) {
    return std::string{signature.factors[grid_axis].name.view()};
  }
  if (set < signature.linear_sets.size()) {
    return "sum(" +
           std::string{signature.inputs[get_leader(signature, signature.linear_sets[set])].name.view()} + ')';
  }
  return "copy";
}

Result<Parallelization> get_parallelization(Signature const& signature, std::span<std::int64_t const> degrees,
                                            Allowances allowances) {
  return get_parallelization(signature, degrees, {}, allowances);
}

Result<Parallelization> get_parallelization(Signature const& signature, std::span<std::int64_t const> degrees,
                                            PlacedLevels const& levels, Allowances allowances) {
  if (static_cast<int>(degrees.size()) != count_grid_axes(signature)) {
    return blame(signature, refuse_at({"the task grid"}, Problem::WRONG_RANK, {}, degrees.size(),
                                      count_grid_axes(signature)));
  }
  TaskGrid proposed;
  for (std::int64_t const degree : degrees) {
    if (degree < 1) {
      return blame(signature, refuse_at({"the task grid"}, Problem::DEGREE_NOT_POSITIVE, "a", degree));
    }
    if (!multiply(proposed.task_count, degree)) {
      return blame(signature, refuse_at({"the operator"}, Problem::COUNT_OVERFLOWS, "tasks"));
    }
    proposed.degrees.push_back(degree);
  }

  SHARDWISE_TRY(propose_levels(signature, levels, proposed));

  // The proposal only suggests input shapes. They then pass through the same rules as any query's.
  Parallelization result{get_input_shapes(signature, proposed), {}, {}};
  if (ShapeError error; !validate_inputs(result.inputs, allowances, error) ||
                        !find_task_grid(signature, result.inputs, allowances, result.grid, error)) {
    return blame(signature, tl::unexpected{error});
  }
  if (result.grid.degrees != proposed.degrees) {
    return blame(signature, refuse_at({"the inputs"}, Problem::CUTS_DO_NOT_LINE_UP, {}, proposed.task_count));
  }
  if (!levels.empty()) {
    result.inputs = get_input_shapes(signature, result.grid);
  }
  SHARDWISE_ASSIGN(result.outputs, get_output_shapes(signature, result.grid));
  return result;
}

std::string to_string(Signature const& signature, TaskGrid const& grid) {
  std::string text;
  for (int axis = 0; axis < grid.degrees.size(); ++axis) {
    if (grid.degrees[axis] > 1) {
      text += (text.empty() ? "" : " ") + get_grid_axis_name(signature, axis) +
              to_string_without_size(grid.get_cut(axis));
    }
  }
  return text.empty() ? "whole" : text;
}

}  // namespace shardwise
