// The rules judge each axis of a task grid by itself, so a grid is valid exactly if each of its axes is valid
// when nothing else is split. The valid grids are then the ways to write the task count as a product of such
// degrees, and a small table counts them. A property holds this equal to trying every grid.

#include <shardwise/op-attrs/parallelization_view.h>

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

/// The axis of the grid whose degree a parallel operator changes, or -1.
int find_changed_axis(Signature const& signature) {
  switch (signature.degree_change.target) {
    case DegreeChange::Target::SHARD:
      return signature.inputs[0].axes[signature.degree_change.dim].factor;
    case DegreeChange::Target::SUM:
      return signature.factors.size();
    case DegreeChange::Target::COPY:
      return signature.factors.size() + signature.linear_sets.size();
    case DegreeChange::Target::NONE:
      break;
  }
  return -1;
}

void set_axis_cut(int axis, CutLevel const& cut, GridPosition& degrees, PlacedLevels& levels) {
  degrees[axis] = cut.degree;
  if (cut.blocks != Blocks{}) {
    levels.push_back({axis, cut});
  }
}

/// Asks the rules about one axis at a time.
class AxisJudge {
 public:
  AxisJudge(Signature const& signature, Allowances allowances)
      : signature_(signature),
        unchanged_(signature),
        allowances_(allowances),
        changed_axis_(find_changed_axis(signature)),
        most_(get_largest_degrees(signature, allowances)) {
    unchanged_.degree_change = {};
  }

  int axis_count() const { return most_.size(); }

  Status check_whole() const {
    SHARDWISE_TRY(get_parallelization(unchanged_, GridPosition::filled(axis_count(), 1), allowances_));
    return {};
  }

  /// Those with one of these degrees that the filter and the rules accept.
  Result<std::vector<CutLevel>> find_cuts(int axis, std::span<std::int64_t const> degrees,
                                          DegreeFilter const& filter) const {
    std::vector<Blocks> choices;
    if (allowances_.any_cut && axis < signature_.factors.size()) {
      choices = get_block_choices(signature_, axis);
    }
    choices.insert(choices.begin(), Blocks{});
    std::string const name = filter ? get_grid_axis_name(signature_, axis) : "";
    std::vector<CutLevel> cuts;
    for (std::int64_t const degree : degrees) {
      if (degree > most_[axis] || (filter && !filter(name, degree))) {
        continue;
      }
      for (Blocks const& blocks : std::span{choices}.first(degree == 1 ? 1 : choices.size())) {
        if (Status const status = check_alone(axis, {degree, blocks})) {
          cuts.push_back({degree, blocks});
        } else if (status.error().problem == Problem::OVER_LIMIT) {
          return tl::unexpected{status.error()};
        }
      }
    }
    return cuts;
  }

 private:
  Status check_alone(int axis, CutLevel const& cut) const {
    if (cut.degree > 1 || axis == changed_axis_) {
      GridPosition degrees = GridPosition::filled(axis_count(), 1);
      PlacedLevels levels;
      set_axis_cut(axis, cut, degrees, levels);
      SHARDWISE_TRY(
          get_parallelization(axis == changed_axis_ ? signature_ : unchanged_, degrees, levels, allowances_));
    }
    return {};
  }

  Signature const& signature_;
  Signature unchanged_;  ///< For the other axes, since `combine` and `reduction` refuse their own left whole.
  Allowances allowances_;
  int changed_axis_;
  GridPosition most_;
};

}  // namespace

Result<ParallelizationView> ParallelizationView::make(Signature const& signature, std::int64_t task_count,
                                                      Allowances allowances, DegreeFilter const& filter) {
  if (task_count < 1) {
    return blame(signature, refuse(Problem::ATTRIBUTE_TOO_SMALL, "the number of tasks", task_count, 1));
  }
  if (task_count > MAX_DEVICES) {
    return blame(signature, refuse(Problem::OVER_LIMIT, "the number of tasks", MAX_DEVICES));
  }
  if (std::int64_t pieces = task_count; !multiply(pieces, signature.degree_change.times)) {
    return blame(signature, refuse_at({"the output"}, Problem::COUNT_OVERFLOWS, "pieces"));
  }
  AxisJudge const judge{signature, allowances};
  SHARDWISE_TRY(judge.check_whole());
  ParallelizationView view;
  view.signature_ = signature;
  view.allowances_ = allowances;
  view.divisors_ = get_divisors_descending(task_count);
  view.cuts_.resize(static_cast<std::size_t>(judge.axis_count()));
  for (int axis = 0; axis < judge.axis_count(); ++axis) {
    SHARDWISE_ASSIGN(view.cuts_[axis], judge.find_cuts(axis, view.divisors_, filter));
  }
  if (!view.count_ways()) {
    return blame(signature, refuse_at({"the operator"}, Problem::COUNT_OVERFLOWS, "parallelizations"));
  }
  return view;
}

bool ParallelizationView::count_ways() {
  // After the last axis, only a count of 1 can be made.
  counts_.assign((cuts_.size() + 1) * divisors_.size(), 0);
  counts_.back() = 1;
  for (int axis = static_cast<int>(cuts_.size()) - 1; axis >= 0; --axis) {
    for (std::size_t index = 0; index < divisors_.size(); ++index) {
      for (CutLevel const& cut : cuts_[axis]) {
        std::int64_t& count = counts_[axis * divisors_.size() + index];
        if (divisors_[index] % cut.degree == 0 &&
            __builtin_add_overflow(count, get_count(axis + 1, divisors_[index] / cut.degree), &count)) {
          return false;
        }
      }
    }
  }
  return true;
}

std::int64_t ParallelizationView::get_count(int axis, std::int64_t task_count) const {
  auto const divisor = std::lower_bound(divisors_.begin(), divisors_.end(), task_count, std::greater{});
  return counts_[axis * divisors_.size() + (divisor - divisors_.begin())];
}

Result<Parallelization> ParallelizationView::at(std::int64_t index) const {
  if (index < 0 || index >= size()) {
    return blame(signature_, refuse(Problem::NO_SUCH_INDEX, "parallelization", index, size()));
  }
  GridPosition degrees = GridPosition::filled(static_cast<int>(cuts_.size()), 1);
  PlacedLevels levels;
  std::int64_t remaining = divisors_[0];
  for (int axis = 0; axis < degrees.size(); ++axis) {
    for (CutLevel const& cut : cuts_[axis]) {
      bool const divides = cut.degree <= remaining && remaining % cut.degree == 0;
      std::int64_t const count = divides ? get_count(axis + 1, remaining / cut.degree) : 0;
      if (index < count) {
        set_axis_cut(axis, cut, degrees, levels);
        remaining /= cut.degree;
        break;
      }
      index -= count;
    }
  }
  return get_parallelization(signature_, degrees, levels, allowances_);
}

Result<std::vector<Parallelization>> get_valid_parallelizations(Signature const& signature,
                                                                std::int64_t task_count,
                                                                Allowances allowances) {
  SHARDWISE_ASSIGN(ParallelizationView const view,
                   view_valid_parallelizations(signature, task_count, allowances));
  if (view.size() > MAX_HELD_SHAPES / (signature.input_count() + signature.output_count())) {
    return blame(signature, refuse(Problem::OVER_LIMIT, "the number of shapes", MAX_HELD_SHAPES));
  }
  std::vector<Parallelization> list(static_cast<std::size_t>(view.size()));
  for (std::int64_t index = 0; index < view.size(); ++index) {
    SHARDWISE_ASSIGN(list[index], view.at(index));
  }
  return list;
}

}  // namespace shardwise
