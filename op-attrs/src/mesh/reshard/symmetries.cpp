#include "mesh/reshard/symmetries.h"

#include <numeric>

namespace shardwise {

Symmetries::Symmetries(TensorShape const& tensor, Mesh const& mesh, std::span<Link const> links)
    : dim_kinds_(
          tensor.dims.map([&](std::int64_t size) { return size % get_device_count(mesh) == 0 ? 0 : size; })),
      axis_count_(mesh.size()) {
  // Terms and copies are numbered in the mesh's order, so axes cannot pass one of another kind.
  for (int end = 1; end <= mesh.size(); ++end) {
    if (end == mesh.size() || mesh[end] != mesh[end - 1] ||
        (!links.empty() && links[end] != links[end - 1])) {
      run_ends_.push_back(end);
    }
  }
}

/// A dimension that has no name yet gets the first free one of its kind. Codes are above every layout's
/// number.
std::uint64_t Symmetries::encode(ReshardGraph::Spelling const& spelling, Names& names) const {
  std::uint64_t code = std::uint64_t{1} << 63;
  for (int axis = 0; axis < axis_count_; ++axis) {
    int const old_axis = names.old_axes[axis];
    int degree = spelling.degrees[old_axis];
    if (degree < MAX_RANK) {
      int const dim = degree;
      degree = static_cast<int>(std::find(names.old_dims.begin(), names.old_dims.end(), dim) -
                                names.old_dims.begin());
      if (degree == MAX_RANK) {
        for (degree = 0; names.old_dims[degree] != FREE || dim_kinds_[degree] != dim_kinds_[dim];) {
          ++degree;
        }
        names.old_dims[degree] = static_cast<std::uint8_t>(dim);
      }
    }
    code |= static_cast<std::uint64_t>(degree * MAX_MESH_AXES + spelling.levels[old_axis]) << (8 * axis);
  }
  return code;
}

/// Goes to the next order of the axes, and says whether there was one.
bool Symmetries::step_axes(Names& names) const {
  int begin = 0;
  for (int const end : run_ends_) {
    if (std::next_permutation(names.old_axes.begin() + begin, names.old_axes.begin() + end)) {
      return true;
    }
    begin = end;
  }
  return false;
}

void Symmetries::find_renamings(Layout& layout) {
  InlineVector<Names, MAX_RENAMINGS> best;
  std::uint64_t least_code = std::numeric_limits<std::uint64_t>::max();
  Names names{};
  std::iota(names.old_axes.begin(), names.old_axes.end(), std::uint8_t{0});
  do {
    names.old_dims.fill(FREE);
    std::uint64_t const code = encode(layout.spelling, names);
    if (code < least_code) {
      least_code = code;
      best = {};
    }
    if (code == least_code && best.size() < MAX_RENAMINGS) {
      best.push_back(names);
    }
  } while (step_axes(names));
  layout.least_key = find_key(least_code);
  layout.renamings = best.map([&](Names const& some) { return &*renamings_.try_emplace(some).first; });
}

Symmetries::Key Symmetries::get_key(int from, int to) {
  Layout& first = layouts_[from];
  // Blocks may be uneven in one dimension and not in another.
  if (first.has_blocks || layouts_[to].has_blocks) {
    return {find_key(from), find_key(to)};
  }
  if (first.renamings.empty()) {
    find_renamings(first);
  }
  int least = std::numeric_limits<int>::max();
  for (Renaming* const renaming : first.renamings) {
    std::vector<int>& keys = renaming->second;
    if (to >= std::ssize(keys)) {
      keys.resize(layouts_.size(), -1);
    }
    if (keys[to] < 0) {
      Names names = renaming->first;
      keys[to] = find_key(encode(layouts_[to].spelling, names));
    }
    least = std::min(least, keys[to]);
  }
  return {first.least_key, least};
}

}  // namespace shardwise
