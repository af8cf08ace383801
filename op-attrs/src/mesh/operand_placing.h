#pragma once

#include <shardwise/op-attrs/operator_layouts.h>

// What listing an operator's layouts shares with finding one.

namespace shardwise {

/// Orders mesh axes by their grid axis, and then by `get_rank`.
MeshAxes sort_by_grid_axis(MeshAxes const& grid_axes, auto const& get_rank) {
  MeshAxes order;
  for (int axis = 0; axis < grid_axes.size(); ++axis) {
    order.push_back(axis);
  }
  auto const get_key = [&](int axis) { return std::tuple{grid_axes[axis], get_rank(axis), axis}; };
  // An insertion sort, since GCC warns of bounds that `std::sort` never reaches in so short a list.
  for (int* next = order.begin(); next != order.end(); ++next) {
    std::rotate(
        std::upper_bound(order.begin(), next, *next, [&](int a, int b) { return get_key(a) < get_key(b); }),
        next, next + 1);
  }
  return order;
}

/// Empty where the mesh's axes cannot make some operand's pieces.
std::optional<OperatorLayout> place_operands(Signature const& signature, Parallelization const& shapes,
                                             Mesh const& mesh, MeshAxes const& grid_axes,
                                             MeshAxes const& cut_order);

}  // namespace shardwise
