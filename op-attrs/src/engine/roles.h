#pragma once

#include <shardwise/op-attrs/engine.h>

namespace shardwise {

/// An input or an output of a signature.
struct OperandRef {
  bool is_output;
  int index;
};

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

/// Before any change of degree by a parallel operator.
ParallelTensorShape get_operand_shape(Signature const& signature, TaskGrid const& grid, OperandRef ref);

/// A task's position along each axis of the grid.
using GridPosition = InlineVector<std::int64_t, MAX_GRID_AXES>;

/// Puts the operator's name on an error that arose after `infer`.
inline tl::unexpected<ShapeError> blame(Signature const& signature, tl::unexpected<ShapeError> refusal) {
  refusal.value().op = signature.name;
  return refusal;
}

inline Status require_no_communication(Signature const& signature, Label const& wanted) {
  if (signature.degree_change.target != DegreeChange::Target::NONE) {
    return blame(signature, refuse(Problem::COMMUNICATES, wanted));
  }
  return {};
}

}  // namespace shardwise
