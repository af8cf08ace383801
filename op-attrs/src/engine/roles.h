#pragma once

#include <shardwise/op-attrs/engine.h>

namespace shardwise {

inline Operand const& get_operand(Signature const& signature, OperandRef ref) {
  return ref.is_output ? signature.output_at(ref.index) : signature.input_at(ref.index);
}

/// The first dimension that `factor` indexes, or -1.
inline int find_dim(Axes const& axes, int factor) {
  for (int dim = 0; dim < axes.size(); ++dim) {
    if (axes[dim].factor == factor) {
      return dim;
    }
  }
  return -1;
}

/// Where `factor` first indexes an operand: the place that an error about it names.
inline Place find_place(Signature const& signature, int factor) {
  for (int index = 0; index < signature.inputs.size(); ++index) {
    if (int const dim = find_dim(signature.inputs[index].axes, factor); dim >= 0) {
      return {signature.inputs[index].name, index, dim};
    }
  }
  return {"the output", -1, find_dim(signature.outputs[0].axes, factor)};
}

inline bool indexes(int factor, Operand const& operand) {
  return find_dim(operand.axes, factor) >= 0;
}

/// Whether tasks that differ along `grid_axis` hold different terms of the operand's sum.
inline bool is_partial_along(Signature const& signature, OperandRef ref, int grid_axis) {
  int const input = signature.repeats_input ? 0 : ref.index;
  if (grid_axis < signature.factors.size()) {
    Factor const& factor = signature.factors[grid_axis];
    return ref.is_output ? factor.kind == FactorKind::SUMMED : factor.addends.contains(input);
  }
  int const set = grid_axis - signature.factors.size();
  return set < signature.linear_sets.size() && (ref.is_output || signature.linear_sets[set].contains(input));
}

/// The inputs that some summed factor adds.
inline IndexSet get_addends(Signature const& signature) {
  IndexSet addends;
  for (Factor const& factor : signature.factors) {
    addends = addends | factor.addends;
  }
  return addends;
}

/// The input whose sum degree is the set's degree.
inline int get_leader(Signature const& signature, IndexSet linear_set) {
  return (linear_set - get_addends(signature)).first();
}

/// The factors that some statistic is taken over.
inline IndexSet get_exchanged_factors(Signature const& signature) {
  IndexSet factors;
  for (Statistic const& statistic : signature.statistics) {
    factors = factors | statistic.over;
  }
  return factors;
}

/// Whether the operands that such a factor indexes all take its cut as it is, whatever their sizes.
constexpr bool has_one_cut(FactorKind kind) {
  return kind != FactorKind::GROUPED && kind != FactorKind::FLATTENED && kind != FactorKind::SHARED &&
         kind != FactorKind::PARTED;
}

/// Whether the factor's own cut must be without blocks.
inline bool takes_no_blocks(Signature const& signature, int factor) {
  Factor const& about = signature.factors[factor];
  return about.window >= 0 || about.kind == FactorKind::PARTED || signature.unbroken.contains(factor);
}

/// Before any change of degree by a parallel operator.
ParallelTensorShape get_operand_shape(Signature const& signature, TaskGrid const& grid, OperandRef ref);

/// A task's position along each axis of the grid.
using GridPosition = InlineVector<std::int64_t, MAX_GRID_AXES>;

/// Puts the operator's name on an error that arose after `infer`.
inline tl::unexpected<ShapeError> blame(Signature const& signature, tl::unexpected<ShapeError> refusal) {
  refusal.value().op = signature.name;
  return refusal;
}

inline Status check_output_index(Signature const& signature, int index) {
  if (index < 0 || index >= signature.output_count()) {
    return blame(signature, refuse(Problem::NO_SUCH_INDEX, "output", index, signature.output_count()));
  }
  return {};
}

inline Status require_no_communication(Signature const& signature, Label const& wanted) {
  if (signature.degree_change.target != DegreeChange::Target::NONE) {
    return blame(signature, refuse(Problem::COMMUNICATES, wanted));
  }
  return {};
}

}  // namespace shardwise
