#include "view.h"

namespace shardwise::graphs {
namespace {

Dims without_units(Dims const& dims) {
  Dims kept;
  std::copy_if(dims.begin(), dims.end(), std::back_inserter(kept),
               [](std::int64_t size) { return size > 1; });
  return kept;
}

/// The positions in `dims` of the sizes that are 1, or of those that are not.
Dims find_positions(Dims const& dims, bool of_units) {
  Dims positions;
  for (int dim = 0; dim < dims.size(); ++dim) {
    if ((dims[dim] == 1) == of_units) {
      positions.push_back(dim);
    }
  }
  return positions;
}

}  // namespace

View::View(Dims const& base) : base_(base), dims_(base) {
  std::int64_t stride = get_num_elements(get_whole_box(base));
  for (std::int64_t const size : without_units(base)) {
    stride /= size;
    parts_.push_back({size, stride});
  }
}

View View::reshaped(Dims const& dims) const {
  View view = *this;
  view.dims_ = dims;
  return view;
}

/// The parts of each dimension, split further where a dimension ends inside one.
std::optional<std::vector<View::Parts>> View::group_parts() const {
  std::vector<Parts> groups;
  Parts left = parts_;
  int next = 0;
  for (std::int64_t wanted : dims_) {
    Parts& group = groups.emplace_back();
    while (wanted > 1) {
      Part& part = left[next];
      std::int64_t const taken = std::min(wanted, part.size);
      if (std::max(wanted, part.size) % taken != 0) {
        return std::nullopt;
      }
      part.size /= taken;
      wanted /= taken;
      group.push_back({taken, part.stride * part.size});
      next += part.size == 1 ? 1 : 0;
    }
  }
  return groups;
}

std::optional<View> View::transposed(Dims const& permutation) const {
  std::optional<std::vector<Parts>> const groups = group_parts();
  if (!groups) {
    return std::nullopt;
  }
  View view = reshaped(permutation.map([&](std::int64_t dim) { return dims_[static_cast<int>(dim)]; }));
  view.parts_ = {};
  for (std::int64_t const dim : permutation) {
    view.parts_.append((*groups)[dim]);
  }
  return view.parts_.overflowed() ? std::nullopt : std::optional{view};
}

Dims View::get_merged_leading_sizes() const {
  std::optional<std::vector<Parts>> const groups = group_parts();
  if (!groups || groups->empty() || groups->front().size() < 2) {
    return {};
  }
  return groups->front().map([](Part part) { return part.size; });
}

std::vector<View::Step> View::get_steps() const {
  auto const is_outer = [](Part a, Part b) { return a.stride > b.stride; };
  std::vector<Step> steps;
  Dims current = base_;
  if (!std::is_sorted(parts_.begin(), parts_.end(), is_outer)) {
    Dims places;  // Of each part in the base tensor.
    Dims split = Dims::filled(parts_.size(), 1);
    for (Part const part : parts_) {
      places.push_back(
          std::count_if(parts_.begin(), parts_.end(), [&](Part other) { return is_outer(other, part); }));
      split[static_cast<int>(places.back())] = part.size;
    }
    if (without_units(base_) != split) {
      steps.push_back({false, current = split});
    }

    // Dimensions of size 1 go where the result has them, which often saves the last reshape.
    Dims const sized = find_positions(current, false);
    Dims units = find_positions(current, true);
    Dims permutation;
    for (int part = 0; permutation.size() < current.size();) {
      bool const wants_unit = permutation.size() < dims_.size() && dims_[permutation.size()] == 1;
      if (!units.empty() && (wants_unit || part == places.size())) {
        permutation.push_back(units[0]);
        units = {units.begin() + 1, units.end()};
      } else {
        permutation.push_back(sized[static_cast<int>(places[part++])]);
      }
    }
    steps.push_back({true, permutation});
    current = permutation.map([&](std::int64_t dim) { return current[static_cast<int>(dim)]; });
  }
  if (current != dims_) {
    steps.push_back({false, dims_});
  }
  return steps;
}

}  // namespace shardwise::graphs
