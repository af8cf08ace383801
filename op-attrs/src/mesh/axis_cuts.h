#pragma once

#include <shardwise/op-attrs/mesh_layout.h>

// How mesh axes cut one dimension, and which other orders of them give each device the same elements.

namespace shardwise {

/// Uneven pieces are compared one by one. With more runs than this, two orders count as different.
inline constexpr double MAX_COMPARED_RUNS = 1 << 18;

inline bool is_one_block(Blocks const& blocks) {
  return blocks.count == 1;
}

inline bool has_blocks(Placements const& placements) {
  return std::any_of(placements.begin(), placements.end(),
                     [](Placement const& placement) { return !is_one_block(placement.blocks); });
}

/// Whether each slice that cutting `outer` into `degree` makes is a whole number of `inner` blocks.
inline bool cuts_within(Blocks const& inner, Blocks const& outer, std::int64_t degree) {
  return inner.are_equal() && outer.are_equal() && inner.count % (outer.count * degree) == 0;
}

/// The number of a position on the mesh among those that differ only along `axes`, of which the last is
/// fastest.
inline std::int64_t get_index_along(Mesh const& mesh, MeshAxes const& axes, Mesh const& position) {
  std::int64_t index = 0;
  for (int const axis : axes) {
    index = index * mesh[axis] + position[axis];
  }
  return index;
}

/// A stable insertion sort. `std::stable_sort` allocates, and of `std::sort` GCC warns about bounds that so
/// short a list never reaches.
void sort_axes(MeshAxes& axes, auto const& get_key) {
  auto const is_before = [&](int a, int b) { return get_key(a) < get_key(b); };
  for (int* next = axes.begin(); next != axes.end(); ++next) {
    std::rotate(std::upper_bound(axes.begin(), next, *next, is_before), next, next + 1);
  }
}

/// A level for each of these axes that is larger than 1.
Cut get_nested_cut(MeshLayout const& layout, MeshAxes const& order);

// These two take a valid layout whose axes of size 1 hold copies, and keep every device's elements.

/// Turns blocks of `dim` into an order of its axes, where that is possible.
void reorder_without_blocks(MeshLayout& layout, int dim);

/// Makes the axes of `dim` cut in the mesh's order, with the blocks that this takes. False if none do.
bool reorder_as_mesh(MeshLayout& layout, int dim);

}  // namespace shardwise
