#include <shardwise/op-attrs/parallelizations.h>

#include <functional>

#include "engine/grid_axes.h"
#include "engine/roles.h"
#include "shape_checks.h"

namespace shardwise {
namespace {

std::vector<std::int64_t> get_divisors_descending(std::int64_t number) {
  std::vector<std::int64_t> divisors;
  for (std::int64_t small = 1; small * small <= number; ++small) {
    if (number % small == 0) {
      divisors.push_back(small);
      if (small * small != number) {
        divisors.push_back(number / small);
      }
    }
  }
  std::sort(divisors.rbegin(), divisors.rend());
  return divisors;
}

int count_grid_axes(Signature const& signature) {
  return signature.factors.size() + signature.linear_sets.size() + 1;
}

/// Tries every way to write the task count as a product over the grid's axes.
class Enumeration {
 public:
  Enumeration(Signature const& signature, std::int64_t task_count, Halos halos)
      : candidates_(signature, halos),
        divisors_(get_divisors_descending(task_count)),
        most_(get_largest_degrees(signature)),
        degrees_(most_) {}

  Status visit(int axis, std::int64_t remaining) {
    if (axis == degrees_.size() - 1) {
      degrees_[axis] = remaining;
      SHARDWISE_ASSIGN(std::optional<Parallelization> candidate, candidates_.try_degrees(degrees_));
      if (candidate) {
        found_.push_back(std::move(*candidate));
      }
      return {};
    }
    std::int64_t const most = std::min(most_[axis], remaining);
    for (auto degree = std::lower_bound(divisors_.begin(), divisors_.end(), most, std::greater{});
         degree != divisors_.end(); ++degree) {
      if (remaining % *degree == 0) {
        degrees_[axis] = *degree;
        SHARDWISE_TRY(visit(axis + 1, remaining / *degree));
      }
    }
    return {};
  }

  std::vector<Parallelization> take() { return std::move(found_); }

 private:
  Candidates candidates_;
  std::vector<std::int64_t> divisors_;
  GridPosition most_;
  GridPosition degrees_;
  std::vector<Parallelization> found_;
};

}  // namespace

GridPosition get_largest_degrees(Signature const& signature) {
  GridPosition most;
  for (Factor const& factor : signature.factors) {
    // Degrees arrive on inputs, so a factor that only the output has is never split.
    bool const is_on_input = std::any_of(signature.inputs.begin(), signature.inputs.end(),
                                         [&](Operand const& input) { return indexes(most.size(), input); });
    most.push_back(is_on_input && factor.kind != FactorKind::WHOLE ? factor.size : 1);
  }
  for (int set = 0; set < signature.linear_sets.size(); ++set) {
    most.push_back(signature.nonlinearity.empty() ? MAX_DEVICES : 1);
  }
  most.push_back(MAX_DEVICES);
  return most;
}

Result<std::optional<Parallelization>> Candidates::try_degrees(GridPosition const& degrees) {
  shapes_tried_ += signature_.input_count() + signature_.output_count();
  if (shapes_tried_ > MAX_LISTED_SHAPES) {
    return blame(signature_, refuse(Problem::OVER_LIMIT, "the number of shapes", MAX_LISTED_SHAPES));
  }
  Result<Parallelization> candidate = get_parallelization(signature_, degrees, halos_);
  if (candidate) {
    return std::optional{std::move(*candidate)};
  }
  if (candidate.error().problem == Problem::OVER_LIMIT) {
    return tl::unexpected{candidate.error()};
  }
  return std::optional<Parallelization>{};
}

std::string get_grid_axis_name(Signature const& signature, int grid_axis) {
  int const set = grid_axis - signature.factors.size();
  if (set < 0) {
    return std::string{signature.factors[grid_axis].name.view()};
  }
  if (set < signature.linear_sets.size()) {
    return "sum(" + std::string{signature.inputs[signature.linear_sets[set].first()].name.view()} + ')';
  }
  return "copy";
}

Result<Parallelization> get_parallelization(Signature const& signature, std::span<std::int64_t const> degrees,
                                            Halos halos) {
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

  // The proposal only suggests input shapes. They then pass through the same rules as any query's.
  Parallelization result{get_input_shapes(signature, proposed), {}, {}};
  if (ShapeError error; !validate_inputs(result.inputs, error) ||
                        !find_task_grid(signature, result.inputs, halos, result.grid, error)) {
    return blame(signature, tl::unexpected{error});
  }
  if (result.grid.degrees != proposed.degrees) {
    return blame(signature, refuse_at({"the inputs"}, Problem::CUTS_DO_NOT_LINE_UP, {}, proposed.task_count));
  }
  SHARDWISE_ASSIGN(result.outputs, get_output_shapes(signature, result.grid));
  return result;
}

Result<std::vector<Parallelization>> get_valid_parallelizations(Signature const& signature,
                                                                std::int64_t task_count, Halos halos) {
  if (task_count < 1) {
    return blame(signature, refuse(Problem::ATTRIBUTE_TOO_SMALL, "the number of tasks", task_count, 1));
  }
  if (task_count > MAX_DEVICES) {
    return blame(signature, refuse(Problem::OVER_LIMIT, "the number of tasks", MAX_DEVICES));
  }
  Enumeration enumeration{signature, task_count, halos};
  SHARDWISE_TRY(enumeration.visit(0, task_count));
  return enumeration.take();
}

std::string to_string(Signature const& signature, TaskGrid const& grid) {
  std::string text;
  for (int axis = 0; axis < grid.degrees.size(); ++axis) {
    if (grid.degrees[axis] > 1) {
      text += (text.empty() ? "" : " ") + get_grid_axis_name(signature, axis) + '/' +
              std::to_string(grid.degrees[axis]);
    }
  }
  return text.empty() ? "whole" : text;
}

}  // namespace shardwise
