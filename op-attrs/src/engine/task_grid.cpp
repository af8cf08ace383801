#include <shardwise/op-attrs/engine.h>

#include <utility>

#include "engine/splits.h"
#include "shape_checks.h"

namespace shardwise {
namespace {

/// Marks a factor that no input has given a degree yet.
constexpr std::int64_t UNSET = 0;

Status check_input_count(Signature const& signature, int given) {
  int const wanted = signature.input_count();
  if (given == wanted || given == signature.first_weight || given == signature.first_buffer) [[likely]] {
    return {};
  }
  return refuse(Problem::INPUT_COUNT, {}, given, wanted, std::min(wanted, signature.first_weight));
}

Label get_factor_name(Signature const& signature, Axis axis) {
  return axis.factor == NO_FACTOR ? Label{} : signature.factors[axis.factor].name;
}

/// Checks an input against its operand, and gives its shard degrees to their factors.
Status bind_input(Signature const& signature, int index, ParallelTensorShape const& input, TaskGrid& grid) {
  Operand const& operand = signature.input_at(index);
  auto const at = [&](int dim) { return Place{operand.name, index, dim}; };
  if (input.rank() != operand.axes.size()) [[unlikely]] {
    return refuse_at(at(-1), Problem::WRONG_RANK, {}, input.rank(), operand.axes.size());
  }
  if (input.dtype != operand.dtype) [[unlikely]] {
    return refuse_at(at(-1), Problem::WRONG_TYPE, {}, input.dtype, operand.dtype);
  }
  for (int dim = 0; dim < input.rank(); ++dim) {
    Axis const axis = operand.axes[dim];
    auto const [size, degree] = input.dims[dim];
    if (std::int64_t const wanted = signature.size_of(axis, index); size != wanted) [[unlikely]] {
      return refuse_at(at(dim), Problem::WRONG_SIZE, get_factor_name(signature, axis), size, wanted);
    }
    if (axis.factor == NO_FACTOR) {
      continue;
    }
    std::int64_t& bound = grid.degrees[axis.factor];
    if (bound == UNSET) {
      bound = degree;
    } else if (signature.factors[axis.factor].kind == FactorKind::FLATTENED) {
      bound *= degree;
    } else if (bound != degree) {
      Factor const& factor = signature.factors[axis.factor];
      if (factor.kind == FactorKind::WHOLE && degree > 1) {
        return refuse_at(at(dim), Problem::NEEDED_WHOLE, factor.name, degree);
      }
      if (factor.kind != FactorKind::WHOLE) {
        return refuse_at(at(dim), Problem::SHARD_DEGREES_DIFFER, factor.name, degree, bound);
      }
    }
  }
  return {};
}

Status check_split(Signature const& signature, int index, ParallelShapes inputs, Halos halos,
                   TaskGrid& grid) {
  Factor const& factor = signature.factors[index];
  std::int64_t const degree = grid.degrees[index];
  switch (factor.kind) {
    case FactorKind::CARRIED:
      return {};
    case FactorKind::SUMMED:
      if (!signature.nonlinearity.empty()) {
        return refuse_at(find_place(signature, index), Problem::PARTIAL_OUTPUT, signature.nonlinearity,
                         degree);
      }
      return {};
    case FactorKind::WHOLE:
      return refuse_at(find_place(signature, index), Problem::NEEDED_WHOLE, factor.name, degree);
    case FactorKind::WINDOWED: {
      Result<bool> const needs_halo = check_window_split(signature, index, degree, halos);
      SHARDWISE_TRY(needs_halo);
      if (*needs_halo) {
        grid.halo_factors.insert(index);
      }
      return {};
    }
    case FactorKind::GROUPED:
      return check_group_split(signature, index, degree);
    case FactorKind::FLATTENED:
      return check_flattened_split(signature, index, degree, inputs[0]);
  }
  return {};
}

/// Each linear set takes its degree from its first input; every other input must then have exactly the
/// sum degree that its sets and the summed factors give it.
Status bind_sums(Signature const& signature, ParallelShapes inputs, bool has_split_sum, TaskGrid& grid) {
  int const given = static_cast<int>(inputs.size());
  bool const is_linear = signature.nonlinearity.empty();
  for (IndexSet const set : signature.linear_sets) {
    grid.degrees.push_back(is_linear && set.first() < given ? inputs[set.first()].sum_degree.value : 1);
  }
  for (int index = 0; index < given; ++index) {
    int const operand = signature.repeats_input ? 0 : index;
    std::int64_t wanted = 1;
    bool can_be_partial = false;
    bool fits = true;
    for (int set = 0; set < signature.linear_sets.size(); ++set) {
      if (signature.linear_sets[set].contains(operand)) {
        can_be_partial = is_linear;
        fits &= multiply(wanted, grid.degrees[signature.factors.size() + set]);
      }
    }
    for (int factor = 0; has_split_sum && factor < signature.factors.size(); ++factor) {
      if (signature.factors[factor].addends.contains(operand)) {
        can_be_partial = true;
        fits &= multiply(wanted, grid.degrees[factor]);
      }
    }
    std::int64_t const degree = inputs[index].sum_degree.value;
    if (degree != wanted || !fits) {
      Place const place{signature.inputs[operand].name, index};
      if (!fits) {
        return refuse_at(place, Problem::COUNT_OVERFLOWS, "partial sums");
      }
      return can_be_partial ? refuse_at(place, Problem::ADDEND_NOT_PARTIAL, {}, degree, wanted)
                            : refuse_at(place, Problem::PARTIAL_INPUT, signature.nonlinearity, degree);
    }
  }
  return {};
}

/// What the splits leave of the tasks are copies, unless derived weights put them to use.
Status bind_copies(Signature const& signature, ParallelShapes inputs, TaskGrid& grid) {
  grid.task_count = inputs.empty() ? 1 : count_pieces(inputs[0]);
  for (int index = 1; index < static_cast<int>(inputs.size()); ++index) {
    if (std::int64_t const pieces = count_pieces(inputs[index]); pieces != grid.task_count) {
      return refuse_at({signature.input_at(index).name, index}, Problem::PIECE_COUNTS_DIFFER, {}, pieces,
                       grid.task_count);
    }
  }
  std::int64_t combinations = 1;
  for (std::int64_t const degree : grid.degrees) {
    if (!multiply(combinations, degree)) [[unlikely]] {
      return refuse_at({"the operator"}, Problem::COUNT_OVERFLOWS, "tasks");
    }
  }
  std::int64_t copies = combinations == grid.task_count ? 1 : grid.task_count / combinations;
  if (copies * combinations != grid.task_count) {
    return refuse(Problem::TOO_FEW_COPIES, {}, grid.task_count, combinations);
  }
  if (int const factor = signature.copies_become;
      copies > 1 && factor != NO_FACTOR && static_cast<int>(inputs.size()) == signature.first_weight) {
    Factor const& channels = signature.factors[factor];
    if (channels.kind == FactorKind::GROUPED) {
      SHARDWISE_TRY(check_group_split(signature, factor, copies));
    } else if (!splits_into(channels.size, copies)) {
      return refuse_at(find_place(signature, factor), Problem::EMPTY_SHARD, channels.name, channels.size,
                       copies);
    }
    grid.degrees[factor] = std::exchange(copies, 1);
  }
  grid.degrees.push_back(copies);
  return {};
}

Status check_derived_operand(Signature const& signature, Operand const& operand, int index) {
  if (operand.axes.overflowed()) [[unlikely]] {
    return refuse(Problem::OVER_LIMIT, "the rank", MAX_RANK);
  }
  std::int64_t elements = 1;
  for (Axis const axis : operand.axes) {
    if (!multiply(elements, signature.size_of(axis, index))) [[unlikely]] {
      return refuse_at({operand.name}, Problem::COUNT_OVERFLOWS, "elements");
    }
  }
  return {};
}

}  // namespace

Status validate_inputs(ParallelShapes inputs) {
  for (std::size_t index = 0; index < inputs.size(); ++index) {
    SHARDWISE_TRY(check_shape(inputs[index], static_cast<int>(index)));
  }
  return {};
}

Status find_task_grid(Signature const& signature, ParallelShapes inputs, Halos halos, TaskGrid& grid) {
  int const given = static_cast<int>(inputs.size());
  SHARDWISE_TRY(check_input_count(signature, given));
  grid.degrees.assign(signature.factors.size(), UNSET);
  for (int index = 0; index < given; ++index) {
    SHARDWISE_TRY(bind_input(signature, index, inputs[index], grid));
  }
  for (int index = given; index < signature.input_count(); ++index) {
    SHARDWISE_TRY(check_derived_operand(signature, signature.input_at(index), index));
  }
  for (int index = 0; index < signature.output_count(); ++index) {
    SHARDWISE_TRY(check_derived_operand(signature, signature.output_at(index), index));
  }

  bool has_split_sum = false;
  for (int factor = 0; factor < signature.factors.size(); ++factor) {
    if (grid.degrees[factor] <= 1) {
      grid.degrees[factor] = 1;
    } else {
      SHARDWISE_TRY(check_split(signature, factor, inputs, halos, grid));
      has_split_sum |= signature.factors[factor].kind == FactorKind::SUMMED;
    }
  }
  SHARDWISE_TRY(bind_sums(signature, inputs, has_split_sum, grid));
  return bind_copies(signature, inputs, grid);
}

}  // namespace shardwise
