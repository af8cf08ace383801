#include "cpu/tile_pooler.h"

#include <cmath>
#include <utility>

namespace shardwise::kernels {
namespace {

/// The outputs in a tile that reads about `lines`, or more where tiles would mostly read the same lines.
int64_t choose_length(PoolAxis const& axis, int64_t lines) {
  int64_t const overlap = std::min(axis.input_size, axis.window.extent() - axis.window.stride);
  int64_t const least =
      overlap <= 0 ? 1 : std::min(ceil_div(overlap, axis.window.stride), int64_t{1} << 40) * 8;
  return even_out(axis.output_size, std::max(lines / axis.window.stride, least));
}

/// The most lines that `length` outputs read.
int64_t count_lines(PoolAxis const& axis, int64_t length) {
  return std::min(axis.input_size, axis.window.reach({0, length}).size());
}

bool is_exact_in_f32(PoolProblem const& problem) {
  double taps = 1;
  for (PoolAxis const& axis : problem.axes) {
    taps *= static_cast<double>(axis.window.kernel);
  }
  return std::max(taps, static_cast<double>(problem.fixed_divisor)) <= MAX_EXACT_BYTE_TAPS;
}

/// Moves every `stride`th lane of each row to the row's start.
void thin_out(void* lanes, Sweep const& sweep, int64_t stride, int64_t lane_bytes) {
  auto const move = [&, width = sweep.width](auto lane) {
    for (int64_t row = 0; row < sweep.rows; ++row) {
      auto* const bytes = static_cast<std::byte*>(advance(lanes, row * sweep.from_pitch, sizeof lane));
      for (int64_t column = 0; column < width; ++column) {
        std::memmove(bytes + column * sizeof lane, bytes + column * stride * sizeof lane, sizeof lane);
      }
    }
  };
  if (lane_bytes <= 2) {
    lane_bytes == 1 ? move(std::int8_t{}) : move(std::int16_t{});
  } else {
    lane_bytes == 4 ? move(std::int32_t{}) : move(int64_t{});
  }
}

AxisTables make_tables(ForwardPlan const& plan, int axis) {
  bool const scales_elements = axis == WIDTH && plan.across == Across::SLIDING;
  return {plan.problem, axis, AxisTables::Direction::FORWARD, plan.passes.divides,
          scales_elements ? plan.problem.channels : 1};
}

/// Sweeps of a few taps each, one after another, that together reduce a window: a number of them that
/// grows as the logarithm of its size for a max, and with the factors of its size for a sum.
std::vector<Sweep> split_window(int64_t kernel, int64_t pitch, bool may_overlap) {
  constexpr int64_t RADIX = 4;
  std::vector<Sweep> steps;
  int64_t covered = 1;
  auto const add_step = [&](int64_t taps, int64_t distance) {
    steps.push_back({.taps = taps, .tap_pitch = distance * pitch});
    covered += (taps - 1) * distance;
  };
  if (may_overlap && kernel > RADIX + 1) {
    while (covered * RADIX < kernel) {
      add_step(RADIX, covered);
    }
    int64_t const gaps = ceil_div(kernel - covered, covered);
    if (int64_t const rest = (kernel - covered) % gaps; rest != 0) {
      add_step(2, rest);
    }
    add_step(gaps + 1, (kernel - covered) / gaps);
    return steps;
  }
  for (int64_t factor = 3; factor * factor <= kernel / covered; ++factor) {
    while (kernel / covered % factor == 0 && factor * factor <= kernel / covered) {
      add_step(factor, covered);
    }
  }
  add_step(kernel / covered, covered);
  return steps;
}

}  // namespace

std::optional<ForwardPlan> plan_forward(PoolProblem const& given, Vectors vectors, Reduce reduce) {
  std::optional<Passes> const passes = find_passes(vectors, reduce, given.input_type, given.output_type);
  if (!passes || (reduce == Reduce::SUM && is_integer(given.input_type) && !is_exact_in_f32(given))) {
    return std::nullopt;
  }
  ForwardPlan plan{.problem = merge_planes(given), .passes = *passes};
  auto const& [depth, height, width] = plan.problem.axes;
  int64_t const channels = plan.problem.channels;
  int64_t const tile_lanes = TILE_BYTES / passes->lane_bytes;
  plan.across = choose_across(plan.problem, *passes);
  if (plan.across == Across::WHOLE_ROWS) {
    plan.lengths[HEIGHT] = std::min(height.output_size, ceil_div(4 * tile_lanes, width.input_size));
    plan.pitch = 1;
    return plan;
  }

  if (plan.across == Across::DIRECT) {
    plan.lengths[WIDTH] = even_out(width.output_size, 4 * tile_lanes / channels);
    plan.lengths[HEIGHT] = even_out(height.output_size, tile_lanes / (plan.lengths[WIDTH] * channels));
    double const reads = std::max(1.0, count_reads(height) * count_reads(width));
    plan.pace.inputs.step = static_cast<int64_t>(
        std::ceil(static_cast<double>(passes->pack * size_of(given.input_type)) / reads));
    return plan;
  }

  bool const slides = plan.across == Across::SLIDING;
  // Rows whose windows overlap are worth making together, and a padded row is best left whole.
  int64_t const least_rows = can_group_windows(plan.problem, HEIGHT) ? WindowGroup::SIZE : 1;
  plan.lengths[WIDTH] =
      choose_length(width, slides ? 2 * tile_lanes / channels : tile_lanes / least_rows / channels);
  int64_t columns = count_lines(width, plan.lengths[WIDTH]);
  if (slides) {
    // The gap between two rows is the padding after one and before the other.
    int64_t const before = std::max<int64_t>(-width.window.start(0), 0);
    columns += std::max(before, width.window.reach({0, width.output_size}).end - width.input_size);
    plan.margin = round_up(before * channels + 1, passes->pack);
    plan.steps =
        split_window(width.window.kernel, width.window.dilation * channels, plan.problem.picks_extreme());
  }
  plan.pitch = round_up(columns * channels, passes->pack);

  int64_t const rows = std::max(least_rows, tile_lanes / plan.pitch / least_rows * least_rows);
  plan.lengths[HEIGHT] =
      std::min(round_up(even_out(height.output_size, rows), least_rows), height.output_size);
  if (count_lines(depth, 1) > 1) {
    plan.lengths[HEIGHT] = choose_length(height, rows);
    plan.slab_rows = count_lines(height, plan.lengths[HEIGHT]);
  }
  int64_t const read_width = count_lines(width, plan.lengths[WIDTH]) * channels;
  int64_t const made_width = plan.lengths[WIDTH] * channels;
  int64_t const new_width = std::min(read_width, plan.lengths[WIDTH] * width.window.stride * channels);
  // The loop for many taps fetches its own rows.
  if (height.window.stride <= Lookahead::MAX_LINES) {
    plan.pace = pace_lookahead(height.window.stride * new_width * size_of(given.input_type),
                               made_width * passes->written_bytes,
                               ceil_div(read_width, passes->pack) + ceil_div(made_width, passes->pack));
  }
  double const bytes = static_cast<double>(std::max(plan.slab_rows, plan.lengths[HEIGHT])) *
                       static_cast<double>(plan.pitch) * static_cast<double>(passes->lane_bytes);
  return bytes <= MAX_SCRATCH_BYTES ? std::optional{plan} : std::nullopt;
}

TilePooler::TilePooler(ForwardPlan const& plan, void const* input)
    : plan_(plan),
      context_(plan.problem.op, plan.problem.input_type, input, plan.problem.input_count()),
      input_(input),
      tables_{make_tables(plan, DEPTH), make_tables(plan, HEIGHT), make_tables(plan, WIDTH)},
      slab_(plan.slab_rows * plan.pitch * plan.passes.lane_bytes),
      rows_((plan.margin + plan.lengths[HEIGHT] * plan.pitch) * plan.passes.lane_bytes),
      widened_(plan.across == Across::SLIDING
                   ? (plan.margin + plan.lengths[HEIGHT] * plan.pitch) * plan.passes.lane_bytes
                   : 0) {
  context_.lookahead = plan.pace;
}

void TilePooler::pool(int64_t plane, Tile const& tile, void* to, int64_t to_pitch) {
  PoolProblem const& problem = plan_.problem;
  Passes const& passes = plan_.passes;
  int64_t const channels = problem.channels;
  int64_t const input_row = problem.axes[WIDTH].input_size * channels;
  AxisTable const& slices = tables_[DEPTH].get(tile[DEPTH]);
  AxisTable const& rows = tables_[HEIGHT].get(tile[HEIGHT]);
  AxisTable const& columns = tables_[WIDTH].get(tile[WIDTH]);
  Position const corner{slices.read.begin + slices.runs[0].lines.first, rows.read.begin, columns.read.begin};
  void const* const from =
      advance(input_, problem.input_offset({plane, corner}), size_of(problem.input_type));
  int64_t const row_count = tile[HEIGHT].size();

  if (plan_.across == Across::WHOLE_ROWS) {
    passes.reduce_rows(
        {.from = from, .to = rows_.data(), .width = input_row, .rows = row_count, .from_pitch = input_row},
        context_);
    passes.write({.from = rows_.data(), .to = to, .width = row_count, .row_scales = columns.get_scales()},
                 context_);
    return;
  }

  int64_t const new_rows = std::min(row_count * problem.axes[HEIGHT].window.stride, rows.read.size());
  context_.lookahead.inputs.address = find_rows_below(from, columns.read.begin * channels, rows.read.size(),
                                                      new_rows, input_row, size_of(problem.input_type));
  context_.lookahead.outputs.address =
      find_rows_below(to, tile[WIDTH].begin * channels, row_count, row_count, to_pitch, passes.written_bytes);
  if (plan_.across == Across::DIRECT) {
    sweep_directly(
        passes, rows, columns,
        {.from = from,
         .to = to,
         .from_pitch = input_row,
         .to_pitch = to_pitch,
         .row_scales = rows.get_scales()},
        {.width = channels, .from_pitch = channels, .to_pitch = channels, .row_scales = columns.get_scales()},
        {size_of(problem.input_type), passes.written_bytes}, context_);
    return;
  }

  if (plan_.across == Across::SLIDING && padded_version_ != columns.version) {
    padded_version_ = columns.version;
    passes.clear(rows_.data(), plan_.margin + plan_.lengths[HEIGHT] * plan_.pitch);
  }
  void* const lanes = advance(rows_.data(), plan_.margin, passes.lane_bytes);
  int64_t const read_end =
      problem.input_offset({plane, {slices.read.end - 1, rows.read.end - 1, columns.read.end}});
  int64_t const width = columns.read.size() * channels;
  reduce_down({.from = from, .to = lanes, .width = width, .from_pitch = input_row, .to_pitch = plan_.pitch},
              slices, rows, read_end + (-width & (passes.pack - 1)) > problem.input_count());

  double const depth_scale = slices.scales.empty() ? 1 : slices.scales[0];
  if (plan_.across == Across::SLIDING) {
    int64_t const padding = columns.read.begin - problem.axes[WIDTH].window.start(tile[WIDTH].begin);
    slide_across({.from = advance(lanes, -padding * channels, passes.lane_bytes),
                  .to = to,
                  .width = tile[WIDTH].size() * channels,
                  .rows = row_count,
                  .from_pitch = plan_.pitch,
                  .to_pitch = to_pitch,
                  .scale = depth_scale,
                  .row_scales = rows.get_scales(),
                  .column_scales = columns.get_scales()});
    return;
  }
  for (int64_t row = 0; row < row_count; ++row) {
    sweep_lines(passes.write, columns,
                {.from = advance(lanes, row * plan_.pitch, passes.lane_bytes),
                 .to = advance(to, row * to_pitch, passes.written_bytes),
                 .width = channels,
                 .from_pitch = channels,
                 .to_pitch = channels,
                 .scale = rows.scales.empty() ? 1 : depth_scale * rows.scales[row],
                 .row_scales = columns.get_scales()},
                {passes.lane_bytes, passes.written_bytes}, context_);
  }
}

void TilePooler::reduce_down(Sweep lines, AxisTable const& slices, AxisTable const& rows, bool is_near_end) {
  Passes const& passes = plan_.passes;
  int64_t const depth_taps = slices.runs[0].lines.count;
  if (depth_taps == 1) {
    sweep_lines(passes.read, rows, lines, {size_of(plan_.problem.input_type), passes.lane_bytes}, context_,
                is_near_end);
    return;
  }
  Sweep through = lines;
  through.to = slab_.data();
  through.taps = depth_taps;
  through.tap_pitch = slices.tap_step * plan_.problem.axes[HEIGHT].input_size * lines.from_pitch;
  through.rows = rows.read.size();
  passes.read(through, context_, is_near_end);
  lines.from = slab_.data();
  lines.from_pitch = plan_.pitch;
  sweep_lines(passes.combine, rows, lines, {passes.lane_bytes, passes.lane_bytes}, context_);
}

void TilePooler::slide_across(Sweep sweep) {
  Passes const& passes = plan_.passes;
  int64_t const stride = plan_.problem.axes[WIDTH].window.stride;
  // The lanes that the steps still to come will read.
  int64_t needed = (sweep.rows - 1) * plan_.pitch + (sweep.width - 1) * stride +
                   (plan_.problem.axes[WIDTH].window.extent() - 1) * plan_.problem.channels + 1;
  // The last step writes the output, unless there is no loop for this stride.
  bool const is_fused = stride <= 2;
  for (Sweep step : std::span{plan_.steps}.first(plan_.steps.size() - (is_fused ? 1 : 0))) {
    needed -= (step.taps - 1) * step.tap_pitch;
    step.from = std::exchange(sweep.from, widened_.data());
    step.to = widened_.data();
    step.width = needed;
    passes.combine(step, context_);
  }
  if (is_fused) {
    sweep.taps = plan_.steps.back().taps;
    sweep.tap_pitch = plan_.steps.back().tap_pitch;
  } else {
    thin_out(widened_.data(), sweep, stride, passes.lane_bytes);
  }
  (stride == 2 ? passes.write_evens : passes.write)(sweep, context_);
}

}  // namespace shardwise::kernels
