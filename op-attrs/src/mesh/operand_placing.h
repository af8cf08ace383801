#pragma once

#include <shardwise/op-attrs/operator_layouts.h>

#include "mesh/axis_cuts.h"

// What listing an operator's layouts shares with finding one.

namespace shardwise {

/// Orders mesh axes by their grid axis, and then by `get_rank`.
MeshAxes sort_by_grid_axis(MeshAxes const& grid_axes, auto const& get_rank) {
  MeshAxes order;
  for (int axis = 0; axis < grid_axes.size(); ++axis) {
    order.push_back(axis);
  }
  sort_axes(order, [&](int axis) { return std::pair{grid_axes[axis], get_rank(axis)}; });
  return order;
}

/// Gives an operator's operands the placements that follow from what each mesh axis splits.
class OperandPlacer {
 public:
  explicit OperandPlacer(Signature const& signature);

  /// Gives a layout its operands, as copies. Any of the operator's parallelizations tells their sizes.
  static void add_operands(Parallelization const& shapes, Mesh const& mesh, OperatorLayout& layout);

  /// Places the operands as the layout's other fields say. False if a mesh axis would need two roles.
  bool place(OperatorLayout& layout) const;

  /// Each mesh axis is a level of its own, which may make other pieces than the grid's fewer levels do.
  static bool has_pieces(OperatorLayout const& layout, Parallelization const& shapes);

 private:
  Signature const& signature_;
  /// By operand, outputs last, and then by grid axis: the role of a mesh axis that makes a plain cut there.
  std::vector<Placement> plain_roles_;
};

}  // namespace shardwise
