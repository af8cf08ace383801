#include <shardwise/reference/tensor.h>

#include "numbers.h"

namespace shardwise::reference {
namespace {

using Overlap = InlineVector<SharedRun, MAX_RANK>;

/// Sets each element of `target` in the overlap to `combine` of it and the source's.
template <typename Combine>
std::int64_t merge_block(Tensor const& source, Tensor& target, Overlap const& block, Combine const& combine) {
  Box rows = block.map([](SharedRun run) { return Range{0, std::max<std::int64_t>(run.count, 0)}; });
  std::int64_t const count = get_num_elements(rows);
  if (count == 0) {
    return 0;
  }
  std::int64_t const length = rows.empty() ? 1 : std::exchange(rows.back().end, 1);
  for_each_position(rows, [&](Dims const& start) {
    std::int64_t from = 0;
    std::int64_t to = 0;
    for (int dim = 0; dim < start.size(); ++dim) {
      from = from * source.size(dim) + block[dim].first + start[dim];
      to = to * target.size(dim) + block[dim].second + start[dim];
    }
    auto const row = target.values.begin() + to;
    std::transform(row, row + length, source.values.begin() + from, row, combine);
  });
  return count;
}

template <typename Combine>
std::int64_t merge_overlap(Tensor const& source, Region const& source_region, Tensor& target,
                           Region const& target_region, Combine const& combine, Overlap block = {}) {
  for (int dim = block.size(); dim < source_region.size(); ++dim) {
    if (source_region.is_broken(dim) || target_region.is_broken(dim)) {
      std::int64_t count = 0;
      for (SharedRun const& run : find_shared_runs(source_region.runs(dim), target_region.runs(dim))) {
        count += merge_overlap(source, source_region, target, target_region, combine,
                               Overlap{block}.append({run}));
      }
      return count;
    }
    Range const shared = intersect(source_region[dim], target_region[dim]);
    block.push_back(
        {shared.begin - source_region[dim].begin, shared.begin - target_region[dim].begin, shared.size()});
  }
  return merge_block(source, target, block, combine);
}

}  // namespace

Tensor crop(Tensor const& part, Region const& part_region, Region const& region) {
  Tensor cropped = Tensor::filled({get_dims(region), part.shape.dtype});
  copy_overlap(part, part_region, cropped, region);
  return cropped;
}

std::int64_t copy_overlap(Tensor const& source, Region const& source_region, Tensor& target,
                          Region const& target_region) {
  return merge_overlap(source, source_region, target, target_region,
                       [](double /*old*/, double value) { return value; });
}

void add_overlap(Tensor const& source, Region const& source_region, Tensor& target,
                 Region const& target_region) {
  merge_overlap(source, source_region, target, target_region,
                [&](double old, double value) { return add(target.shape.dtype, old, value); });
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
