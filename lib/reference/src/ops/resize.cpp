#include "evaluation.h"

// The coordinates are worked out here again, so that the halos of mapping.h are checked against them.

namespace shardwise::reference {
namespace {

struct WeighedIndex {
  std::int64_t index;
  double weight;
};

using Samples = InlineVector<WeighedIndex, 4>;

double get_cubic_weight(double distance) {
  constexpr double A = -0.75;
  return distance <= 1 ? ((A + 2) * distance - (A + 3)) * distance * distance + 1
                       : ((A * distance - 5 * A) * distance + 8 * A) * distance - 4 * A;
}

/// What output `o` of `m` takes from `n` inputs.
Samples list_samples(ResizeAttrs const& attrs, std::int64_t n, std::int64_t m, std::int64_t o) {
  if (n == m) {
    return {{o, 1}};
  }
  if (attrs.mode == ResizeMode::NEAREST || attrs.mode == ResizeMode::NEAREST_EXACT) {
    return {{(2 * o + (attrs.mode == ResizeMode::NEAREST ? 0 : 1)) * n / (2 * m), 1}};
  }
  bool const is_cubic = attrs.mode == ResizeMode::CUBIC;
  std::int64_t const denominator = attrs.align_corners ? std::max<std::int64_t>(m - 1, 1) : 2 * m;
  // One more, so that the division rounds down before the first input too.
  std::int64_t const numerator = (attrs.align_corners ? o * (n - 1) : (2 * o + 1) * n - m) + denominator;
  double const fraction = static_cast<double>(numerator % denominator) / static_cast<double>(denominator);
  Samples samples;
  for (int offset = is_cubic ? -1 : 0; offset <= (is_cubic ? 2 : 1); ++offset) {
    double const distance = std::abs(offset - fraction);
    if (double const weight = is_cubic ? get_cubic_weight(distance) : 1 - distance; weight != 0) {
      samples.push_back({std::clamp<std::int64_t>(numerator / denominator - 1 + offset, 0, n - 1), weight});
    }
  }
  return samples;
}

Tensor resize_axis(ResizeAttrs const& attrs, Tensor const& x, int axis, std::int64_t size) {
  int const dim = get_first_spatial_dim(attrs.layout) + axis;
  std::int64_t const n = attrs.part ? attrs.part->input_size[axis] : x.size(dim);
  std::int64_t const m = attrs.part ? attrs.part->output_size[axis] : size;
  bool const is_placed = attrs.part && n != m;
  std::int64_t const first_input = is_placed ? attrs.part->input_begin[axis] : 0;
  std::int64_t const first_output = is_placed ? attrs.part->output_begin[axis] : 0;
  return Tensor::generate({with(x.shape.dims, dim, size), x.shape.dtype}, [&](Dims const& at) {
    double total = -0.0;
    for (auto const [index, weight] : list_samples(attrs, n, m, first_output + at[dim])) {
      // A sample that the task was not given spoils the result.
      Dims const source = with(at, dim, index - first_input);
      total += is_inside(source, x.shape.dims) ? weight * x[source] : std::nan("");
    }
    return total;
  });
}

}  // namespace

Tensor compute(ResizeAttrs const& attrs, Inputs inputs, TensorShape const& shape) {
  int const first_dim = get_first_spatial_dim(attrs.layout);
  Tensor y = inputs[0];
  // Axes that shrink come first, so that no step is larger than both the input and the output.
  for (bool const grows : {false, true}) {
    for (int axis = 0; axis < shape.rank() - 2; ++axis) {
      if (std::int64_t const size = shape.dims[first_dim + axis];
          grows == (size > inputs[0].size(first_dim + axis))) {
        y = resize_axis(attrs, y, axis, size);
      }
    }
  }
  return y;
}

}  // namespace shardwise::reference
