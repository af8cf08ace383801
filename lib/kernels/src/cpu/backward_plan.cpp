#include "cpu/backward_plan.h"

namespace shardwise::kernels {
namespace {

/// Up to this many terms, an f32 gradient is added in f32.
constexpr double MAX_NARROW_TERMS = 256;

/// The most windows that meet `length` inputs.
int64_t count_windows(PoolAxis const& axis, int64_t length) {
  return std::min(axis.output_size, ceil_div(length + axis.window.extent() - 1, axis.window.stride));
}

/// About `length` inputs, or more where tiles would mostly read the same outputs.
int64_t choose_input_length(PoolAxis const& axis, int64_t length) {
  int64_t const overlap = std::clamp<int64_t>(axis.window.extent() - axis.window.stride, 0, axis.input_size);
  int64_t const even = even_out(axis.input_size, std::max(length, 4 * overlap));
  return std::min(axis.input_size, round_up(even, axis.window.stride));
}

bool has_one_divisor(PoolAxis const& axis) {
  return axis.output_size == 1 ||
         Range{0, axis.input_size}.contains(axis.window.reach({0, axis.output_size}));
}

/// At stride 1 the gradient is the same pool from the outputs to the inputs, if it reads them all.
std::optional<StripLayout> lay_out_gradient_strips(PoolProblem problem, Passes const& passes) {
  int64_t const pitch = problem.output_row_pitch();
  for (PoolAxis& axis : problem.axes) {
    if (!axis.window.reach({0, axis.output_size}).contains({0, axis.input_size})) {
      return std::nullopt;
    }
    axis.window.padding.before = axis.window.extent() - 1 - axis.window.padding.before;
    std::swap(axis.input_size, axis.output_size);
  }
  std::optional<StripLayout> strips = lay_out_strips(problem, passes);
  if (strips) {
    strips->from_pitch = pitch;
  }
  return strips;
}

}  // namespace

std::optional<BackwardPlan> plan_backward(PoolProblem const& given, Vectors vectors) {
  double terms = 1;
  for (PoolAxis const& axis : given.axes) {
    terms *= static_cast<double>(count_windows(axis, 1));
  }
  std::optional<Passes> const passes =
      find_passes(vectors, terms <= MAX_NARROW_TERMS ? Reduce::GRADIENT_SUM : Reduce::SUM, given.output_type,
                  given.input_type);
  if (!passes) {
    return std::nullopt;
  }
  BackwardPlan plan{.problem = merge_planes(given), .passes = *passes};
  plan.across = choose_across(plan.problem, *passes);
  auto const& [depth, height, width] = plan.problem.axes;
  int64_t const channels = plan.problem.channels;
  int64_t const tile_lanes = TILE_BYTES / passes->lane_bytes;
  if (plan.across == Across::WHOLE_ROWS) {
    plan.read_rows = std::min(height.input_size, ceil_div(4 * tile_lanes, width.input_size));
    plan.lengths = {1, plan.read_rows, width.input_size};
    return plan;
  }
  if (plan.across == Across::DIRECT && has_one_divisor(height) && has_one_divisor(width)) {
    plan.lengths[WIDTH] = choose_input_length(width, 16 * tile_lanes / channels);
    plan.lengths[HEIGHT] = choose_input_length(height, tile_lanes / (plan.lengths[WIDTH] * channels));
    plan.pace.inputs.step = passes->pack * size_of(given.input_type);
    return plan;
  }
  if (passes->gradient_strips != nullptr && depth == PoolAxis{}) {
    if (std::optional<StripLayout> const strips = lay_out_gradient_strips(plan.problem, *passes)) {
      plan.across = Across::STRIPS;
      plan.strips = *strips;
      plan.lengths = {1, strips->rows, width.input_size};
      plan.read_rows = strips->rows;
      plan.read_pitch = strips->pitch;
      plan.pace = pace_lookahead(width.output_size * passes->written_bytes,
                                 width.input_size * passes->written_bytes, strips->steps_per_row);
      return plan;
    }
  }
  plan.across = plan.across == Across::DIRECT ? Across::PIXELS : plan.across;
  plan.lengths[WIDTH] = choose_input_length(width, tile_lanes / channels);
  int64_t const columns = plan.across == Across::SLIDING ? plan.lengths[WIDTH] + width.window.extent() - 1
                                                         : count_windows(width, plan.lengths[WIDTH]);
  plan.read_pitch = round_up(columns * channels, passes->pack);
  plan.made_pitch = round_up(plan.lengths[WIDTH] * channels, passes->pack);
  plan.lengths[HEIGHT] = choose_input_length(height, tile_lanes / plan.made_pitch);
  plan.read_rows = count_windows(height, plan.lengths[HEIGHT]);
  plan.read_slices = count_windows(depth, 1);
  double const bytes = static_cast<double>(plan.read_slices * plan.read_rows) *
                       static_cast<double>(std::max(plan.read_pitch, plan.made_pitch)) *
                       static_cast<double>(passes->lane_bytes);
  if (bytes > MAX_SCRATCH_BYTES) {
    return std::nullopt;
  }
  int64_t const packs =
      (plan.read_rows * (plan.read_pitch + plan.made_pitch) + plan.lengths[HEIGHT] * plan.made_pitch) /
      passes->pack;
  int64_t const made = plan.lengths[HEIGHT] * plan.lengths[WIDTH] * channels;
  int64_t const read = ceil_div(ceil_div(made, height.window.stride), width.window.stride);
  plan.pace = pace_lookahead(made * size_of(given.input_type), read * size_of(given.output_type), packs);
  return plan;
}

}  // namespace shardwise::kernels
