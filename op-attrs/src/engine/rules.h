#pragma once

#include <memory>

#include "engine/outline.h"
#include "engine/roles.h"
#include "engine/splits.h"
#include "engine/window_split.h"
#include "shape_checks.h"

namespace shardwise::rules {

/// Finds the task grid that valid inputs imply. Each step returns false once it has refused or rejected them.
template <typename Outline>
class GridFinder {
 public:
  GridFinder(Signature const& signature, ParallelShapes inputs, TaskGrid& grid, ShapeError& error)
      : signature_(signature), inputs_(inputs), grid_(grid), error_(error) {}

  bool find(Halos halos) {
    auto const factors = Outline::factors(signature_);
    grid_.degrees.resize_for_overwrite(factors + Outline::linear_sets(signature_) + 1);
    return check_input_count() && for_all(given(), [&](int index) { return bind_input(index); }) &&
           check_derived_operands() &&
           for_all(factors, [&](int factor) { return check_split(factor, halos); }) && bind_sums() &&
           bind_copies();
  }

 private:
  auto given() const { return Outline::given(inputs_); }
  int get_operand_index(int input) const {
    return !Outline::IS_PLAIN && signature_.repeats_input ? 0 : input;
  }
  std::int64_t size_of(Axis axis, int index) const {
    return Outline::IS_PLAIN ? axis.size : signature_.size_of(axis, index);
  }
  Place at(int input, int dim = -1) const {
    return {signature_.inputs[get_operand_index(input)].name, input, dim};
  }

  bool check_input_count() {
    int const wanted = Outline::inputs(signature_);
    if (given() == wanted || given() == signature_.first_weight || given() == signature_.first_buffer) {
      return true;
    }
    return reject<Outline>(
        error_, refuse(Problem::INPUT_COUNT, {}, int{given()}, wanted,
                       std::min(wanted, signature_.first_weight), std::min(wanted, signature_.first_buffer)));
  }

  /// Checks an input against its operand, and gives its shard degrees to their factors.
  bool bind_input(int index) {
    ParallelTensorShape const& input = inputs_[index];
    Operand const& operand = signature_.inputs[get_operand_index(index)];
    auto const rank = Outline::rank(operand.axes.size());
    if (input.rank() != rank) {
      return reject<Outline>(error_, refuse_at(at(index), Problem::WRONG_RANK, {}, input.rank(), int{rank}));
    }
    if (input.dtype != operand.dtype) {
      return reject<Outline>(error_,
                             refuse_at(at(index), Problem::WRONG_TYPE, {}, input.dtype, operand.dtype));
    }
    std::int64_t pieces = input.sum_degree.value * input.discard_copy_degree.value;
    bool const is_bound = for_all(rank, [&](int dim) {
      Axis const& axis = operand.axes[dim];
      int const factor = Outline::factor_of(axis, dim);
      auto const [size, degree] = input.dims[dim];
      if (size != axis.size && size != size_of(axis, index)) {
        return reject<Outline>(
            error_, refuse_at(at(index, dim), Problem::WRONG_SIZE,
                              factor == NO_FACTOR ? Label{} : signature_.factors[factor].name, size,
                              size_of(axis, index)));
      }
      pieces *= degree;
      return factor == NO_FACTOR || bind_degree(factor, degree, index, dim);
    });
    if (index == 0) {
      grid_.task_count = pieces;
    } else if (pieces != grid_.task_count && odd_input_ == 0) {
      odd_input_ = index;
    }
    return is_bound;
  }

  bool bind_degree(int factor, std::int64_t degree, int input, int dim) {
    std::int64_t& bound = grid_.degrees[factor];
    if (std::uint32_t const bit = 1U << static_cast<unsigned>(factor); (bound_factors_ & bit) == 0) {
      bound_factors_ |= bit;
      bound = degree;
      return true;
    }
    Factor const& shared = signature_.factors[factor];
    if (shared.kind == FactorKind::FLATTENED) {
      bound *= degree;
    } else if (bound != degree) [[unlikely]] {
      if (shared.kind != FactorKind::WHOLE) {
        return refuse_into(error_, at(input, dim), Problem::SHARD_DEGREES_DIFFER, shared.name, degree, bound);
      }
      if (degree > 1) {
        return refuse_into(error_, at(input, dim), Problem::NEEDED_WHOLE, shared.name, degree);
      }
    }
    return true;
  }

  /// Outputs, and weights that the query left out, can be too large where no input is.
  bool check_derived_operands() {
    auto const check = [&](Operand const& operand, int index) {
      if (operand.axes.overflowed()) {
        return reject<Outline>(error_, refuse(Problem::OVER_LIMIT, "the rank", MAX_RANK));
      }
      std::int64_t elements = 1;
      return for_all(Outline::rank(operand.axes.size()),
                     [&](int dim) { return multiply(elements, size_of(operand.axes[dim], index)); }) ||
             reject<Outline>(error_, refuse_at({operand.name}, Problem::COUNT_OVERFLOWS, "elements"));
    };
    return for_all(Outline::inputs(signature_) - given(),
                   [&](int omitted) {
                     return check(signature_.input_at(given() + omitted), given() + omitted);
                   }) &&
           for_all(Outline::outputs(signature_), [&](int index) {
             return check(Outline::IS_PLAIN ? signature_.outputs[0] : signature_.output_at(index), index);
           });
  }

  bool check_split(int index, Halos halos) {
    if ((bound_factors_ & (1U << static_cast<unsigned>(index))) == 0) {
      grid_.degrees[index] = 1;
    }
    std::int64_t const degree = grid_.degrees[index];
    if (degree == 1) {
      return true;
    }
    overflows_ |= !multiply(combinations_, degree);
    Factor const& factor = signature_.factors[index];
    if (factor.kind == FactorKind::WINDOWED) {
      return check_window_split<Outline>(signature_, index, halos, grid_, error_);
    }
    if (Outline::IS_PLAIN || factor.kind == FactorKind::CARRIED) {
      return true;
    }
    if (factor.kind == FactorKind::SUMMED) {
      split_sums_ |= 1U << static_cast<unsigned>(index);
      return signature_.nonlinearity.empty() ||
             refuse_into(error_, find_place(signature_, index), Problem::PARTIAL_OUTPUT,
                         signature_.nonlinearity, degree);
    }
    if (factor.kind == FactorKind::WHOLE) {
      return refuse_into(error_, find_place(signature_, index), Problem::NEEDED_WHOLE, factor.name, degree);
    }
    return factor.kind == FactorKind::GROUPED
               ? check_group_split(signature_, index, degree, error_)
               : check_flattened_split(signature_, index, degree, inputs_[0], error_);
  }

  /// Each linear set takes its degree from its first input.
  bool bind_sums() {
    bool has_terms = split_sums_ != 0;
    for_each(Outline::linear_sets(signature_), [&](int set) {
      int const first = Outline::IS_PLAIN ? 0 : signature_.linear_sets[set].first();
      std::int64_t const degree =
          first < given() && signature_.nonlinearity.empty() ? inputs_[first].sum_degree.value : 1;
      grid_.degrees[Outline::factors(signature_) + set] = degree;
      overflows_ |= !multiply(combinations_, degree);
      has_terms |= degree > 1;
    });
    if (overflows_) {
      return reject<Outline>(error_, refuse_at({"the operator"}, Problem::COUNT_OVERFLOWS, "tasks"));
    }
    return for_all(given(), [&](int index) {
      return (!has_terms && inputs_[index].sum_degree.value == 1) || check_sum_degree(index);
    });
  }

  /// An input must have exactly the sum degree that its linear sets and the summed factors give it.
  bool check_sum_degree(int index) {
    int const operand = get_operand_index(index);
    std::int64_t wanted = 1;
    bool can_be_partial = false;
    for_each(Outline::linear_sets(signature_), [&](int set) {
      if (signature_.linear_sets[set].contains(operand)) {
        can_be_partial = signature_.nonlinearity.empty();
        wanted *= grid_.degrees[Outline::factors(signature_) + set];
      }
    });
    for (std::uint32_t rest = split_sums_; rest != 0; rest &= rest - 1) {
      int const factor = std::countr_zero(rest);
      if (signature_.factors[factor].addends.contains(operand)) {
        can_be_partial = true;
        wanted *= grid_.degrees[factor];
      }
    }
    std::int64_t const degree = inputs_[index].sum_degree.value;
    if (degree == wanted) {
      return true;
    }
    if (!can_be_partial) {
      return refuse_into(error_, at(index), Problem::PARTIAL_INPUT, signature_.nonlinearity, degree);
    }
    return refuse_into(error_, at(index),
                       degree > wanted ? Problem::TOO_MANY_TERMS : Problem::ADDEND_NOT_PARTIAL, {}, degree,
                       wanted);
  }

  /// What the splits leave of the tasks are copies, unless derived weights put them to use.
  bool bind_copies() {
    std::int64_t const tasks = grid_.task_count;
    if (odd_input_ != 0) [[unlikely]] {
      return refuse_into(error_, at(odd_input_), Problem::PIECE_COUNTS_DIFFER, {},
                         get_num_pieces(inputs_[odd_input_]), tasks);
    }
    std::int64_t copies = combinations_ == tasks ? 1 : tasks / combinations_;
    if (copies * combinations_ != tasks) [[unlikely]] {
      return refuse_into(error_, {}, Problem::TOO_FEW_COPIES, {}, tasks, combinations_);
    }
    if (int const factor = signature_.copies_become;
        !Outline::IS_PLAIN && copies > 1 && factor != NO_FACTOR && given() == signature_.first_weight) {
      Factor const& channels = signature_.factors[factor];
      if (channels.kind == FactorKind::GROUPED && !check_group_split(signature_, factor, copies, error_)) {
        return false;
      }
      if (!splits_into(channels.size, copies)) {
        return refuse_into(error_, find_place(signature_, factor), Problem::EMPTY_SHARD, channels.name,
                           channels.size, copies);
      }
      grid_.degrees[factor] = std::exchange(copies, 1);
    }
    grid_.degrees[Outline::factors(signature_) + Outline::linear_sets(signature_)] = copies;
    return true;
  }

  Signature const& signature_;
  ParallelShapes inputs_;
  TaskGrid& grid_;
  ShapeError& error_;

  std::uint32_t bound_factors_ = 0;
  /// The first input whose piece count is not the first's. It is reported last, being the vaguest fault.
  int odd_input_ = 0;
  std::int64_t combinations_ = 1;
  bool overflows_ = false;
  std::uint32_t split_sums_ = 0;
};

template <typename Outline = AnyOutline>
void fill_shape(Signature const& signature, TaskGrid const& grid, OperandRef ref,
                ParallelTensorShape& shape) {
  Operand const& operand = Outline::IS_PLAIN ? signature.outputs[0] : get_operand(signature, ref);
  auto const rank = Outline::rank(operand.axes.size());
  std::int64_t pieces = 1;
  for_each(rank, [&](int dim) {
    Axis const& axis = operand.axes[dim];
    int const factor = Outline::factor_of(axis, dim);
    std::int64_t degree = factor == NO_FACTOR ? 1 : grid.degrees[factor];
    if (!Outline::IS_PLAIN && degree > 1 && signature.factors[factor].kind == FactorKind::FLATTENED) {
      degree = get_degree_in_run(operand.axes, dim, degree);
    }
    std::construct_at(
        &shape.dims[dim],
        ShardParallelDim{Outline::IS_PLAIN ? axis.size : signature.size_of(axis, ref.index), degree});
    pieces *= degree;
  });
  shape.dims.resize_for_overwrite(rank);
  shape.dtype = operand.dtype;
  if (pieces == grid.task_count) {
    return;
  }
  std::int64_t const held = grid.task_count / pieces;
  if (ref.is_output) {
    shape.discard_copy_degree.value = grid.copies();
    shape.sum_degree.value = held == grid.copies() ? 1 : held / grid.copies();
    return;
  }
  for (int axis = 0; axis < grid.degrees.size(); ++axis) {
    shape.sum_degree.value *= is_partial_along(signature, ref, axis) ? grid.degrees[axis] : 1;
  }
  shape.discard_copy_degree.value = held / shape.sum_degree.value;
}

/// Replaces the error in `result` by the shape of output `index`.
template <typename Outline = AnyOutline>
void accept(Signature const& signature, TaskGrid const& grid, int index,
            Result<ParallelTensorShape>& result) {
  // A shape made from no arguments would first be cleared, by a slow string instruction.
  struct Uncleared {
    operator ParallelTensorShape() const {
      ParallelTensorShape shape;
      return shape;
    }
  };
  std::construct_at(&result, tl::in_place, Uncleared{});
  fill_shape<Outline>(signature, grid, {true, index}, *result);
}

/// `get_output_shape` by the general rules, kept out of the way of the quick ones.
template <typename Attrs>
[[gnu::noinline, gnu::cold]] Result<ParallelTensorShape> infer_generally(Attrs const& attrs,
                                                                         ParallelShapes inputs, Halos halos) {
  return get_output_shape(attrs, inputs, halos, 0);
}

/// `get_output_shape` with `Describe` and the rules compiled into one function, for an operator and an input
/// that have the `UnaryOutline` of this rank. The signature then dissolves into registers, provided that
/// nothing takes its address; so a malformed query is asked again in the general way, which explains it.
template <int Rank, auto Describe, typename Attrs>
[[gnu::flatten, gnu::noinline]] Result<ParallelTensorShape> infer_unary(Attrs const& attrs,
                                                                        ParallelTensorShape const& input,
                                                                        Halos halos) {
  using Outline = UnaryOutline<Rank>;
  ParallelShapes const inputs{&input, 1};
  Result<ParallelTensorShape> result{tl::unexpect, detail::NEW_ERROR};
  ShapeError& error = result.error();
  if (check_shape<Outline>(input, 0, error)) [[likely]] {
    Signature signature;
    TaskGrid grid;
    if (Describe(attrs, inputs, signature) && GridFinder<Outline>{signature, inputs, grid, error}.find(halos))
        [[likely]] {
      accept<Outline>(signature, grid, 0, result);
      return result;
    }
  }
  if (error.problem == detail::NEW_ERROR.problem) [[unlikely]] {
    result = infer_generally(attrs, inputs, halos);
  } else {
    error.op = Attrs::TYPE;
  }
  return result;
}

}  // namespace shardwise::rules
