#include <shardwise/reference/tensor.h>

#include "numbers.h"

namespace shardwise::reference {
namespace {

Dims relative_to(Box const& box, Dims position) {
  for (int dim = 0; dim < box.size(); ++dim) {
    position[dim] -= box[dim].begin;
  }
  return position;
}

/// Sets each element of `target` in the overlap to `combine` of it and the source's.
template <typename Combine>
void merge_overlap(Tensor const& source, Box const& source_box, Tensor& target, Box const& target_box, Combine const& combine) {
  Box rows = intersect(source_box, target_box);
  if (get_num_elements(rows) == 0) {
    return;
  }
  std::int64_t const length = rows.empty() ? 1 : rows.back().size();
  if (!rows.empty()) {
    rows.back().end = rows.back().begin + 1;
  }
  for_each_position(rows, [&](Dims const& start) {
    double const* const from =
        source.values.data() + ravel(relative_to(source_box, start), source.shape.dims);
    double* const to = &target[relative_to(target_box, start)];
    std::transform(to, to + length, from, to, combine);
  });
}

}  // namespace

Tensor crop(Tensor const& part, Box const& part_box, Box const& region) {
  Tensor cropped = Tensor::filled({get_dims(region), part.shape.dtype});
  merge_overlap(part, part_box, cropped, region, [](double /*old*/, double value) { return value; });
  return cropped;
}

void add_overlap(Tensor const& source, Box const& source_box, Tensor& target, Box const& target_box) {
  merge_overlap(source, source_box, target, target_box, [&](double old, double value) { return add(target.shape.dtype, old, value); });
}

double get_difference(Tensor const& a, Tensor const& b) {
  constexpr double INFINITE = std::numeric_limits<double>::infinity();
  if (a.shape != b.shape || a.values.size() != b.values.size()) {
    return INFINITE;
  }
  double greatest = 0;
  for (std::size_t index = 0; index < a.values.size(); ++index) {
    double const x = a.values[index];
    double const y = b.values[index];
    if (x == y || (std::isnan(x) && std::isnan(y))) {
      continue;
    }
    if (!std::isfinite(x) || !std::isfinite(y)) {
      return INFINITE;
    }
    greatest = std::max(greatest, std::abs(x - y) / (is_floating(b.shape.dtype) ? 1 + std::abs(y) : 1));
  }
  return greatest;
}

}  // namespace shardwise::reference
