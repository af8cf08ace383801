#include "problem.h"

#include <numeric>
#include <utility>

namespace shardwise::kernels {
namespace {

/// By Euclid's algorithm, for coprime numbers.
int64_t invert_modulo(int64_t value, int64_t modulus) {
  int64_t factor = 0;
  int64_t next_factor = 1;
  for (int64_t remainder = modulus, next = value % modulus; next != 0;) {
    factor = std::exchange(next_factor, factor - remainder / next * next_factor);
    remainder = std::exchange(next, remainder % next);
  }
  return (factor + modulus) % modulus;
}

template <int Rank>
PoolProblem make_ranked_problem(PoolAttrs<Rank> const& attrs, TensorShape const& input,
                                TensorShape const& output) {
  bool const channels_first = attrs.layout == Layout::CHANNELS_FIRST;
  PoolProblem problem{
      .op = attrs.pool_type,
      .input_type = input.dtype,
      .output_type = output.dtype,
      .planes = input.dims[0] * (channels_first ? input.dims[1] : 1),
      .channels = channels_first ? 1 : input.dims.back(),
      .count_include_pad = attrs.count_include_pad,
      .fixed_divisor = attrs.pool_type == PoolOp::AVG ? attrs.divisor_override.value_or(0) : 1,
      .activation = attrs.activation,
  };
  for (int axis = 0; axis < Rank; ++axis) {
    int const dim = get_first_spatial_dim(attrs.layout) + axis;
    Window window = attrs.window(axis);
    // A dilation or a stride that has no effect must not make the pool look costly.
    window.dilation = window.kernel == 1 ? 1 : window.dilation;
    window.stride = output.dims[dim] == 1 ? window.extent() : window.stride;
    problem.axes[3 - Rank + axis] = {window, input.dims[dim], output.dims[dim]};
  }
  problem.stored_output_sizes = problem.output_sizes();
  return problem;
}

}  // namespace

PoolAxis crop(PoolAxis axis, Range inputs, Range outputs) {
  axis.window.padding = {inputs.begin - axis.window.start(outputs.begin),
                         axis.input_size + axis.window.padding.after - inputs.end};
  return {axis.window, inputs.size(), outputs.size()};
}

ReaderFinder::ReaderFinder(PoolAxis const& axis)
    : axis_(axis),
      gcd_(std::gcd(axis.window.stride, axis.window.dilation)),
      step_(axis.window.dilation / gcd_),
      inverse_(invert_modulo(axis.window.stride / gcd_, step_)) {}

bool PoolProblem::pools_whole_planes() const {
  return count_in_plane(stored_output_sizes) == 1 &&
         std::all_of(axes.begin(), axes.end(),
                     [](PoolAxis const& axis) { return axis.get_taps(0).count == axis.input_size; });
}

PoolProblem make_problem(AnyPoolAttrs const& attrs, TensorShape const& input, TensorShape const& output) {
  return std::visit([&](auto const& ranked) { return make_ranked_problem(ranked, input, output); }, attrs);
}

}  // namespace shardwise::kernels
