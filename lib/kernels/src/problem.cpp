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

void set_axis(PoolProblem& problem, int axis, Window window, int64_t input_size, int64_t output_size) {
  // A dilation or a stride that has no effect must not make the pool look costly.
  window.dilation = window.kernel == 1 ? 1 : window.dilation;
  window.stride = output_size == 1 ? window.extent() : window.stride;
  problem.axes[axis] = {window, input_size, output_size};
  problem.places[axis] = {input_size, output_size};
}

/// The whole's sizes along one axis, and the ranges of them that the operator's own input and output are.
struct AxisPart {
  int64_t input_size;
  int64_t output_size;
  Range inputs;
  Range outputs;
};

template <int Rank>
void set_kind(PoolProblem& problem, PoolAttrs<Rank> const& attrs) {
  problem.op = attrs.pool_type;
  problem.count_include_pad = attrs.count_include_pad;
  problem.fixed_divisor = attrs.pool_type == PoolOp::AVG ? attrs.divisor_override.value_or(0) : 1;
  problem.activation = attrs.activation;
  problem.power = attrs.p.value_or(problem.power);
}

template <int Rank>
void set_kind(PoolProblem& problem, AdaptivePoolAttrs<Rank> const& attrs) {
  set_kind(problem, PoolAttrs<Rank>{.pool_type = attrs.pool_type, .p = attrs.p});
}

template <int Rank>
void set_kind(PoolProblem& problem, MaxUnpoolAttrs<Rank> const& /*attrs*/) {
  problem.unpools = true;
}

/// A pool's windows are its own, also in a part.
template <int Rank>
void set_windows(PoolProblem& problem, int axis, PoolAttrs<Rank> const& attrs, AxisPart const& part) {
  int const own = axis + Rank - 3;
  set_axis(problem, axis, attrs.window(own), part.inputs.size(), part.outputs.size());
  problem.places[axis] = {.whole_inputs = part.input_size,
                          .first_input = part.inputs.begin,
                          .spanned_divisor = attrs.counted_taps ? (*attrs.counted_taps)[own] : 0};
}

template <int Rank>
void set_windows(PoolProblem& problem, int axis, AdaptivePoolAttrs<Rank> const& /*attrs*/,
                 AxisPart const& part) {
  bool const slides = part.input_size % part.output_size == 0;
  int64_t const stride = ceil_div(part.input_size, part.output_size);
  int64_t const kernel = slides ? stride : std::min(stride + 1, part.input_size);
  set_axis(problem, axis, {.kernel = kernel, .stride = stride}, part.input_size, part.output_size);
  problem.places[axis].is_adaptive = !slides;
  problem.places[axis].spanned_divisor = part.output_size == 1 ? kernel : 0;
  problem.crop(axis, part.inputs, part.outputs);
}

template <int Rank>
void set_windows(PoolProblem& problem, int axis, MaxUnpoolAttrs<Rank> const& attrs, AxisPart const& part) {
  set_axis(problem, axis, attrs.window(axis + Rank - 3), part.output_size, part.input_size);
  problem.crop(axis, part.outputs, part.inputs);
}

template <template <int> typename Attrs, int Rank>
PoolProblem make_ranked_problem(Attrs<Rank> const& attrs, TensorShape const& input,
                                TensorShape const& output) {
  PoolProblem problem{.input_type = input.dtype, .output_type = output.dtype};
  problem.set_planes(input.dims, attrs.layout);
  set_kind(problem, attrs);
  for (int axis = 0; axis < Rank; ++axis) {
    int const dim = get_first_spatial_dim(attrs.layout) + axis;
    AxisPart part{input.dims[dim], output.dims[dim], {0, input.dims[dim]}, {0, output.dims[dim]}};
    if (attrs.part) {
      int64_t const first_input = attrs.part->input_begin[axis];
      int64_t const first_output = attrs.part->output_begin[axis];
      part = {attrs.part->input_size[axis],
              attrs.part->output_size[axis],
              {first_input, first_input + input.dims[dim]},
              {first_output, first_output + output.dims[dim]}};
    }
    set_windows(problem, 3 - Rank + axis, attrs, part);
  }
  problem.stored_output_sizes = problem.output_sizes();
  return problem;
}

}  // namespace

Range PoolProblem::get_needed_range(int axis, Range outputs) const {
  if (!places[axis].is_adaptive) {
    return shardwise::get_needed_range(axes[axis].window, axes[axis].input_size, outputs);
  }
  Span const last = get_taps(axis, outputs.end - 1);
  return {get_taps(axis, outputs.begin).first, last.first + last.count};
}

void PoolProblem::set_planes(Dims const& dims, Layout layout) {
  planes = dims[0] * (layout == Layout::CHANNELS_FIRST ? dims[1] : 1);
  channels = layout == Layout::CHANNELS_FIRST ? 1 : dims.back();
}

void PoolProblem::crop(int axis, Range inputs, Range outputs) {
  Window window = axes[axis].window;
  if (!places[axis].is_adaptive) {
    window.padding = {inputs.begin - window.start(outputs.begin),
                      axes[axis].input_size + window.padding.after - inputs.end};
  }
  axes[axis] = {window, inputs.size(), outputs.size()};
  places[axis].first_input += inputs.begin;
  places[axis].first_output += outputs.begin;
}

ReaderFinder::ReaderFinder(PoolAxis const& axis)
    : axis_(axis),
      gcd_(std::gcd(axis.window.stride, axis.window.dilation)),
      step_(axis.window.dilation / gcd_),
      inverse_(invert_modulo(axis.window.stride / gcd_, step_)) {}

bool PoolProblem::pools_whole_planes() const {
  bool is_whole = stored_output_sizes == Position{1, 1, 1};
  for (int axis = DEPTH; axis <= WIDTH && is_whole; ++axis) {
    is_whole = get_taps(axis, 0).count == axes[axis].input_size;
  }
  return is_whole;
}

Operands get_operands(PoolViews const& views) {
  auto const find = [](TensorView const& view) { return view.bytes.empty() ? nullptr : view.bytes.data(); };
  return {views.input.bytes.data(), views.input_indices.bytes.data(), find(views.output),
          find(views.indices),      views.output_grad.bytes.data(),   find(views.input_grad),
          find(views.winners)};
}

PoolProblem make_problem(Pooling const& attrs, TensorShape const& input, TensorShape const& output) {
  return std::visit([&](auto const& ranked) { return make_ranked_problem(ranked, input, output); }, attrs);
}

}  // namespace shardwise::kernels
