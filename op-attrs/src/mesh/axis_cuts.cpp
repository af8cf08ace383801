#include "mesh/axis_cuts.h"

namespace shardwise {
namespace {

/// Swaps the axes at `level` and the next, changing blocks so that an evenly cut dimension keeps its pieces.
bool swap_levels(MeshLayout& layout, MeshAxes& order, int level) {
  Blocks& first = layout.placements[order[level]].blocks;
  Blocks& second = layout.placements[order[level + 1]].blocks;
  std::int64_t const first_degree = layout.mesh[order[level]];
  std::int64_t const second_degree = layout.mesh[order[level + 1]];
  if (cuts_within(first, second, second_degree)) {
    first.count /= static_cast<int>(second_degree);
  } else if (cuts_within(second, first, 1) && second.count * first_degree <= MAX_BLOCKS) {
    second.count *= static_cast<int>(first_degree);
  } else {
    return false;
  }
  std::swap(order[level], order[level + 1]);
  return true;
}

bool cuts_evenly(std::int64_t size, Cut const& cut) {
  for (CutLevel const& level : cut) {
    if (!level.blocks.are_equal() || size % (level.blocks.count * level.degree) != 0) {
      return false;
    }
    size /= level.degree;
  }
  return true;
}

double count_runs(Cut const& cut) {
  auto runs = static_cast<double>(get_degree(cut));
  for (CutLevel const& level : cut) {
    runs *= level.blocks.count;
  }
  return runs;
}

/// Of two layouts that differ by swapped levels of `dim`.
bool hold_same_elements(MeshLayout const& a, MeshLayout const& b, int dim) {
  std::int64_t const size = a.tensor.dims[dim];
  MeshAxes const order_a = get_cut_order(a.placements, dim);
  MeshAxes const order_b = get_cut_order(b.placements, dim);
  Cut const cut_a = get_nested_cut(a, order_a);
  Cut const cut_b = get_nested_cut(b, order_b);
  if (cuts_evenly(size, cut_a) && cuts_evenly(size, cut_b)) {
    return true;
  }
  if (std::max(count_runs(cut_a), count_runs(cut_b)) > MAX_COMPARED_RUNS) {
    return false;
  }
  Mesh sizes = Mesh::filled(a.mesh.size(), 1);
  for (int const axis : order_a) {
    sizes[axis] = a.mesh[axis];
  }
  // The short pieces come last, and are the likeliest to differ.
  for (std::int64_t device = get_degree(cut_a) - 1; device >= 0; --device) {
    Mesh const position = unravel(device, sizes);
    Region held_a{Range{}};
    Region held_b{Range{}};
    held_a.set_runs(0, get_runs(size, cut_a, get_index_along(a.mesh, order_a, position)));
    held_b.set_runs(0, get_runs(size, cut_b, get_index_along(b.mesh, order_b, position)));
    if (held_a != held_b && !(held_a[0].empty() && held_b[0].empty())) {
      return false;
    }
  }
  return true;
}

/// Swaps neighbouring axes of `dim` until none `is_misplaced`. On failure the layout stays as it was.
bool reorder(MeshLayout& layout, int dim, auto const& is_misplaced) {
  MeshLayout sorted = layout;
  MeshAxes order = get_cut_order(layout.placements, dim);
  for (int level = 0; level + 1 < order.size();) {
    if (!is_misplaced(sorted, order[level], order[level + 1])) {
      ++level;
    } else if (swap_levels(sorted, order, level)) {
      level = std::max(level - 1, 0);
    } else {
      return false;
    }
  }
  set_cut_order(sorted.placements, dim, order);
  if (sorted.placements != layout.placements && !hold_same_elements(layout, sorted, dim)) {
    return false;
  }
  layout = sorted;
  return true;
}

}  // namespace

Cut get_nested_cut(MeshLayout const& layout, MeshAxes const& order) {
  Cut cut;
  for (int const axis : order) {
    if (layout.mesh[axis] > 1) {
      cut.push_back({layout.mesh[axis], layout.placements[axis].blocks});
    }
  }
  return cut;
}

void reorder_without_blocks(MeshLayout& layout, int dim) {
  reorder(layout, dim, [](MeshLayout const& sorted, int first, int second) {
    return cuts_within(sorted.placements[first].blocks, sorted.placements[second].blocks,
                       sorted.mesh[second]);
  });
}

bool reorder_as_mesh(MeshLayout& layout, int dim) {
  return reorder(layout, dim,
                 [](MeshLayout const& /*sorted*/, int first, int second) { return first > second; });
}

}  // namespace shardwise
