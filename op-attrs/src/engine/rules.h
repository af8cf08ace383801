#pragma once

#include "engine/cuts.h"
#include "engine/roles.h"
#include "engine/window_split.h"
#include "shape_checks.h"

namespace shardwise::rules {

/// Finds the task grid that valid inputs imply. Each step returns false once it has refused them.
class GridFinder {
 public:
  GridFinder(Signature const& signature, ParallelShapes inputs, Allowances allowances, TaskGrid& grid,
             ShapeError& error)
      : signature_(signature), inputs_(inputs), allowances_(allowances), grid_(grid), error_(error) {}

  bool find() {
    grid_.degrees.assign(signature_.factors.size() + signature_.linear_sets.size() + 1, 1);
    return check_input_count() && bind_inputs() && check_derived_operands() && check_splits() &&
           bind_sums() && bind_copies();
  }

 private:
  int given() const { return static_cast<int>(inputs_.size()); }
  int get_operand_index(int input) const { return signature_.repeats_input ? 0 : input; }
  Place at(int input, int dim = -1) const { return {signature_.input_at(input).name, input, dim}; }

  bool check_input_count() {
    int const wanted = signature_.input_count();
    return given() == wanted || given() == signature_.first_weight || given() == signature_.first_buffer ||
           refuse_into(error_, {}, Problem::INPUT_COUNT, {}, given(), wanted,
                       std::min(wanted, signature_.first_weight), std::min(wanted, signature_.first_buffer));
  }

  bool bind_inputs() {
    for (int index = 0; index < given(); ++index) {
      if (!bind_input(index)) {
        return false;
      }
    }
    return true;
  }

  /// Checks an input against its operand, and gives its shard degrees to their factors.
  bool bind_input(int index) {
    ParallelTensorShape const& input = inputs_[index];
    Operand const& operand = signature_.input_at(index);
    if (input.rank() != operand.axes.size()) {
      return refuse_into(error_, at(index), Problem::WRONG_RANK, {}, input.rank(), operand.axes.size());
    }
    if (input.dtype != operand.dtype) {
      return refuse_into(error_, at(index), Problem::WRONG_TYPE, {}, input.dtype, operand.dtype);
    }
    std::int64_t pieces = input.sum_degree.value * input.discard_copy_degree.value;
    for (int dim = 0; dim < input.rank(); ++dim) {
      Axis const axis = operand.axes[dim];
      auto const [size, degree] = input.dims[dim];
      if (size != axis.size && size != signature_.size_of(axis, index)) {
        return refuse_into(error_, at(index, dim), Problem::WRONG_SIZE,
                           axis.factor == NO_FACTOR ? Label{} : signature_.factors[axis.factor].name, size,
                           signature_.size_of(axis, index));
      }
      pieces *= degree;
      if (axis.factor == NO_FACTOR ? !check_unit_degree(degree, index, dim)
                                   : !bind_degree(axis, degree, index, dim)) {
        return false;
      }
    }
    for (PlacedLevel const& placed : input.levels) {
      intricate_factors_.insert(operand.axes[placed.dim].factor);
    }
    if (index == 0) {
      grid_.task_count = pieces;
    } else if (pieces != grid_.task_count && odd_input_ == 0) {
      odd_input_ = index;
    }
    return true;
  }

  /// Every task needs the one element of a dimension that belongs to no factor.
  bool check_unit_degree(std::int64_t degree, int input, int dim) {
    return degree == 1 || refuse_into(error_, at(input, dim), Problem::NEEDED_WHOLE, {}, degree);
  }

  bool bind_degree(Axis axis, std::int64_t degree, int input, int dim) {
    std::int64_t& bound = grid_.degrees[axis.factor];
    if (degree == 1 && bound == 1) {
      bound_factors_.insert(axis.factor);
      return true;
    }
    Factor const& factor = signature_.factors[axis.factor];
    split_factors_.insert(axis.factor);
    if (!has_one_cut(factor.kind)) {
      intricate_factors_.insert(axis.factor);
    }
    if (factor.kind == FactorKind::SHARED && axis.size != factor.size) {
      return true;
    }
    if (!bound_factors_.contains(axis.factor) || factor.kind == FactorKind::FLATTENED) {
      bound_factors_.insert(axis.factor);
      bound *= degree;
      return true;
    }
    if (bound == degree) {
      return true;
    }
    // Equal degrees are no way out for a factor that cannot be split. It is refused here, or once all are
    // bound.
    if (is_needed_whole(axis.factor)) {
      return degree == 1 || refuse_split(axis.factor, degree, at(input, dim));
    }
    return refuse_into(error_, at(input, dim), Problem::SHARD_DEGREES_DIFFER, factor.name, degree, bound);
  }

  /// Outputs, and weights that the query left out, can be too large where no input is.
  bool check_derived_operands() {
    for (int index = given(); index < signature_.input_count(); ++index) {
      if (!check_derived_operand(signature_.input_at(index), index)) {
        return false;
      }
    }
    for (int index = 0; index < signature_.output_count(); ++index) {
      if (!check_derived_operand(signature_.output_at(index), index)) {
        return false;
      }
    }
    return true;
  }

  bool check_derived_operand(Operand const& operand, int index) {
    if (operand.axes.overflowed()) {
      return refuse_into(error_, {}, Problem::OVER_LIMIT, "the rank", MAX_RANK);
    }
    std::int64_t elements = 1;
    for (int dim = 0; dim < operand.axes.size(); ++dim) {
      if (!multiply(elements, signature_.size_of(operand.axes[dim], index))) {
        return refuse_into(error_, {operand.name}, Problem::COUNT_OVERFLOWS, "elements");
      }
    }
    return true;
  }

  bool check_splits() {
    for (int const index : split_factors_ | intricate_factors_) {
      if (!check_split(index)) {
        return false;
      }
    }
    if (overflows_) {
      return refuse_into(error_, {"the operator"}, Problem::COUNT_OVERFLOWS, "tasks");
    }
    return intricate_factors_.empty() || allowances_.any_cut ||
           check_outputs_are_plain(signature_, grid_, error_);
  }

  bool check_split(int index) {
    Factor const& factor = signature_.factors[index];
    std::int64_t const degree = grid_.degrees[index];
    if (degree > 1 && factor.kind != FactorKind::CARRIED && is_needed_whole(index)) {
      return refuse_split(index, degree, find_place(signature_, index));
    }
    if (intricate_factors_.contains(index) && !bind_cut(signature_, inputs_, index, grid_, error_)) {
      return false;
    }
    if (degree == 1) {
      return true;
    }
    overflows_ |= !multiply(combinations_, degree);
    if (factor.kind == FactorKind::CARRIED) {
      return true;
    }
    if (get_exchanged_factors(signature_).contains(index)) {
      grid_.exchanged_factors.insert(index);
    }
    if (factor.kind == FactorKind::SUMMED) {
      if (!signature_.nonlinearity.empty()) {
        return refuse_into(error_, find_place(signature_, index), Problem::PARTIAL_OUTPUT,
                           signature_.nonlinearity, degree);
      }
      split_sums_.insert(index);
    }
    return factor.window < 0 ||
           (factor.kind == FactorKind::WINDOWED ? check_windows(index) : check_only_window(index));
  }

  bool is_needed_whole(int factor) const {
    FactorKind const kind = signature_.factors[factor].kind;
    return kind == FactorKind::WHOLE ||
           (!allowances_.exchange && get_exchanged_factors(signature_).contains(factor)) ||
           (kind == FactorKind::PARTED && !allowances_.any_cut && inputs_[0].levels.empty());
  }

  bool refuse_split(int index, std::int64_t degree, Place const& place) {
    Factor const& factor = signature_.factors[index];
    if (factor.kind == FactorKind::PARTED && !signature_.repeats_input) {
      return refuse_into(error_, place, Problem::PARTS_DO_NOT_LINE_UP, factor.name, factor.size, degree);
    }
    Allowances const way_out{false, get_exchanged_factors(signature_).contains(index),
                             factor.kind == FactorKind::PARTED};
    return factor.window >= 0
               ? refuse_unless(way_out, error_, place, Problem::ONE_WINDOW, factor.name, factor.size, degree)
               : refuse_unless(way_out, error_, place, Problem::NEEDED_WHOLE, factor.name, degree);
  }

  bool check_windows(int index) {
    Factor const& factor = signature_.factors[index];
    SlidingWindow const& sliding = signature_.windows[factor.window];
    std::int64_t const degree = grid_.degrees[index];
    bool const is_nested = intricate_factors_.contains(index);
    WindowReads const reads =
        is_nested ? examine_every_piece(sliding, grid_.get_cut(index)) : examine_plain_cut(sliding, degree);
    if (reads.piece_with_halo >= 0) {
      grid_.halo_factors.insert(index);
    }
    // A nested cut's empty outputs are found with those of the other intricate cuts.
    return check_window_reads(reads, sliding.axes, degree, is_nested ? allowances_ | Cuts::ANY : allowances_,
                              error_, [&] {
                                return WindowPlace{factor.name, find_place(signature_, index),
                                                   find_dim(signature_.outputs[0].axes, index)};
                              });
  }

  /// A piece that the window misses is as good as empty.
  bool check_only_window(int index) {
    Factor const& factor = signature_.factors[index];
    return allowances_.any_cut ||
           has_tap_in_every_piece(signature_.windows[factor.window], grid_.get_cut(index)) ||
           refuse_unless(Cuts::ANY, error_, find_place(signature_, index), Problem::PIECE_HAS_NO_TAP,
                         factor.name, factor.size, grid_.degrees[index]);
  }

  /// Each linear set takes its degree from its leader.
  bool bind_sums() {
    bool has_terms = !split_sums_.empty();
    for (int index = 0; index < given(); ++index) {
      has_terms |= inputs_[index].sum_degree.value > 1;
    }
    if (!has_terms) {
      return true;
    }
    IndexSet const addends = get_addends(signature_);
    for (int set = 0; set < signature_.linear_sets.size() && signature_.nonlinearity.empty(); ++set) {
      if (int const leader = (signature_.linear_sets[set] - addends).first(); leader < given()) {
        std::int64_t const degree = inputs_[leader].sum_degree.value;
        grid_.degrees[signature_.factors.size() + set] = degree;
        if (!multiply(combinations_, degree)) {
          return refuse_into(error_, {"the operator"}, Problem::COUNT_OVERFLOWS, "tasks");
        }
      }
    }
    for (int index = 0; index < given(); ++index) {
      if (!check_sum_degree(index)) {
        return false;
      }
    }
    return true;
  }

  /// An input must have exactly the sum degree that its linear sets and the summed factors give it.
  bool check_sum_degree(int index) {
    int const operand = get_operand_index(index);
    std::int64_t wanted = 1;
    bool can_be_partial = false;
    for (int set = 0; set < signature_.linear_sets.size(); ++set) {
      if (signature_.linear_sets[set].contains(operand)) {
        can_be_partial = signature_.nonlinearity.empty();
        wanted *= grid_.degrees[signature_.factors.size() + set];
      }
    }
    for (int const factor : split_sums_) {
      if (signature_.factors[factor].addends.contains(operand)) {
        can_be_partial = true;
        wanted *= grid_.degrees[factor];
      }
    }
    ParallelTensorShape const& input = inputs_[index];
    std::int64_t const degree = input.sum_degree.value;
    if (degree > 1 && !can_be_partial) {
      return refuse_into(error_, at(index), Problem::PARTIAL_INPUT, signature_.nonlinearity, degree);
    }
    // Integer terms add up only modulo their type, so in any other they add up to something else.
    if (degree > 1 && input.dtype != signature_.outputs[0].dtype && is_integer(input.dtype)) {
      return refuse_into(error_, at(index), Problem::PARTIAL_INPUT, "integer wrap-around", degree);
    }
    return degree == wanted ||
           refuse_into(error_, at(index),
                       degree > wanted ? Problem::TOO_MANY_TERMS : Problem::ADDEND_NOT_PARTIAL, {}, degree,
                       wanted);
  }

  /// What the splits leave of the tasks are copies, unless derived weights put them to use.
  bool bind_copies() {
    std::int64_t const tasks = grid_.task_count;
    if (odd_input_ != 0) {
      return refuse_into(error_, at(odd_input_), Problem::PIECE_COUNTS_DIFFER, {},
                         get_num_pieces(inputs_[odd_input_]), tasks);
    }
    if (combinations_ == tasks) {
      return true;
    }
    std::int64_t const copies = tasks / combinations_;
    if (copies * combinations_ != tasks) {
      return refuse_into(error_, {}, Problem::TOO_FEW_COPIES, {}, tasks, combinations_);
    }
    int const factor = signature_.copies_become;
    if (factor == NO_FACTOR || given() != signature_.first_weight) {
      grid_.degrees.back() = copies;
      return true;
    }
    Factor const& channels = signature_.factors[factor];
    grid_.degrees[factor] = copies;
    return (has_one_cut(channels.kind) || check_cut_spreads(signature_, grid_, factor, error_)) &&
           (allowances_.any_cut || splits_into(channels.size, copies) ||
            refuse_unless(Cuts::ANY, error_, find_place(signature_, factor), Problem::EMPTY_SHARD,
                          channels.name, channels.size, copies));
  }

  Signature const& signature_;
  ParallelShapes inputs_;
  Allowances allowances_;
  TaskGrid& grid_;
  ShapeError& error_;

  IndexSet bound_factors_;
  IndexSet split_factors_;
  /// Those of which the degree does not say everything: see cuts.h.
  IndexSet intricate_factors_;
  IndexSet split_sums_;
  /// The first input whose piece count is not the first's. It is reported last, being the vaguest fault.
  int odd_input_ = 0;
  std::int64_t combinations_ = 1;
  bool overflows_ = false;
};

/// Makes a new shape that of an operand.
inline void fill_shape(Signature const& signature, TaskGrid const& grid, OperandRef ref,
                       ParallelTensorShape& shape) {
  Operand const& operand = get_operand(signature, ref);
  IndexSet intricate_factors;
  std::int64_t pieces = 1;
  shape.dtype = operand.dtype;
  for (int dim = 0; dim < operand.axes.size(); ++dim) {
    Axis const axis = operand.axes[dim];
    std::int64_t const degree = axis.factor == NO_FACTOR ? 1 : grid.degrees[axis.factor];
    shape.dims[dim] = {signature.size_of(axis, ref.index), degree};
    if (degree > 1 && (!grid.levels.empty() || !has_one_cut(signature.factors[axis.factor].kind))) {
      intricate_factors.insert(axis.factor);
    } else {
      pieces *= degree;
    }
  }
  shape.dims.resize_for_overwrite(operand.axes.size());
  if (!intricate_factors.empty()) {
    apply_cuts(signature, grid, ref, intricate_factors, shape);
    pieces = get_num_pieces(shape);
  }
  if (pieces * grid.copies() == grid.task_count) {
    shape.discard_copy_degree.value = grid.copies();
    return;
  }
  std::int64_t terms = 1;
  for (int axis = 0; axis < grid.degrees.size() - 1; ++axis) {
    terms *= grid.degrees[axis] > 1 && is_partial_along(signature, ref, axis) ? grid.degrees[axis] : 1;
  }
  shape.sum_degree.value = terms;
  shape.discard_copy_degree.value = grid.task_count / (pieces * terms);
}

}  // namespace shardwise::rules
