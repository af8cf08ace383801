#include <shardwise/reference/tensor.h>

#include <cmath>

namespace shardwise::reference {
namespace {

Dims relative_to(Box const& box, Dims position) {
  for (int dim = 0; dim < box.size(); ++dim) {
    position[dim] -= box[dim].begin;
  }
  return position;
}

}  // namespace

Tensor make_random_tensor(TensorShape const& shape, Random& random) {
  Tensor tensor = Tensor::filled(shape);
  // From the raw bits, since the standard distributions differ between libraries.
  for (double& value : tensor.values) {
    std::uint64_t const bits = random();
    double const sign = (bits & 1U) == 0 || shape.dtype == DataType::U8 ? 1 : -1;
    double const fraction = static_cast<double>(bits >> 11U) * 0x1p-53;
    if (shape.dtype == DataType::BOOL) {
      value = sign > 0 ? 1 : 0;
    } else {
      value = sign * (is_floating(shape.dtype) ? 0.25 + fraction : 1 + std::floor(9 * fraction));
    }
  }
  return tensor;
}

Tensor crop(Tensor const& part, Box const& part_box, Box const& region) {
  Tensor cropped = Tensor::filled({get_dims(region), part.shape.dtype});
  add_overlap(part, part_box, cropped, region);
  return cropped;
}

void add_overlap(Tensor const& source, Box const& source_box, Tensor& target, Box const& target_box) {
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
    std::transform(from, from + length, to, to, std::plus{});
  });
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
    greatest = std::max(greatest, std::abs(x - y) / (1 + std::abs(y)));
  }
  return greatest;
}

}  // namespace shardwise::reference
