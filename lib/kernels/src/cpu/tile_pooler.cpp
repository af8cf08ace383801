#include "cpu/tile_pooler.h"

#include <cmath>

namespace shardwise::kernels {
namespace {

/// From this many taps on, two steps along a row read less than one.
constexpr int64_t MIN_TWO_STEP_KERNEL = 9;

/// The outputs in a tile that reads about `lines`, or more where tiles would mostly read the same lines.
int64_t choose_length(PoolAxis const& axis, int64_t lines) {
  int64_t const overlap = std::min(axis.input_size, axis.window.extent() - axis.window.stride);
  int64_t const least = overlap <= 0 ? 1 : std::min(ceil_div(overlap, axis.window.stride), int64_t{1} << 40) * 8;
  return even_out(axis.output_size, std::max(lines / axis.window.stride, least));
}

/// The most lines that `length` outputs read.
int64_t count_lines(PoolAxis const& axis, int64_t length) {
  return std::min(axis.input_size, axis.get_reach({0, length}).size());
}

bool is_exact_in_f32(PoolProblem const& problem) {
  double taps = 1;
  for (PoolAxis const& axis : problem.axes) {
    taps *= static_cast<double>(axis.window.kernel);
  }
  return std::max(taps, static_cast<double>(problem.fixed_divisor)) <= MAX_EXACT_BYTE_TAPS;
}

AxisTables make_tables(ForwardPlan const& plan, int axis) {
  bool const scales_elements = axis == WIDTH && plan.across == Across::SLIDING;
  return {plan.problem, axis, AxisTables::Direction::FORWARD, plan.passes.divides,
          scales_elements ? plan.problem.channels : 1};
}

double const* get_scales(AxisTable const& table) {
  return table.scales.empty() ? nullptr : table.scales.data();
}

}  // namespace

std::optional<ForwardPlan> plan_forward(PoolProblem const& given, Reduce reduce) {
  std::optional<Passes> const passes = find_passes(reduce, given.input_type, given.output_type);
  if (!passes || (reduce == Reduce::SUM && is_integer(given.input_type) && !is_exact_in_f32(given))) {
    return std::nullopt;
  }
  ForwardPlan plan{.problem = merge_planes(given), .passes = *passes};
  auto const& [depth, height, width] = plan.problem.axes;
  int64_t const channels = plan.problem.channels;
  int64_t const tile_lanes = TILE_BYTES / passes->lane_bytes;
  plan.across = choose_across(plan.problem, *passes, 2);
  if (plan.across == Across::WHOLE_ROWS) {
    plan.lengths[HEIGHT] = std::min(height.output_size, ceil_div(4 * tile_lanes, width.input_size));
    plan.pitch = 1;
    return plan;
  }

  bool const slides = plan.across == Across::SLIDING;
  // Rows whose windows overlap are worth making together, and a padded row is best left whole.
  bool const groups_rows = height.window.kernel > 2 * height.window.stride && height.output_size > 1;
  int64_t const least_rows = groups_rows ? MAX_GROUP : 1;
  plan.lengths[WIDTH] = choose_length(width, slides ? 2 * tile_lanes / channels : tile_lanes / least_rows / channels);
  int64_t const columns =
      slides ? width.get_reach({0, plan.lengths[WIDTH]}).size() : count_lines(width, plan.lengths[WIDTH]);
  plan.pitch = round_up(columns * channels, passes->pack);

  int64_t const rows = std::max(least_rows, tile_lanes / plan.pitch / least_rows * least_rows);
  plan.lengths[HEIGHT] = std::min(rows, height.output_size);
  if (count_lines(depth, 1) > 1) {
    plan.lengths[HEIGHT] = choose_length(height, rows);
    plan.slab_rows = count_lines(height, plan.lengths[HEIGHT]);
  }
  double const bytes = static_cast<double>(std::max(plan.slab_rows, plan.lengths[HEIGHT])) *
                       static_cast<double>(plan.pitch) * static_cast<double>(passes->lane_bytes);
  return bytes <= MAX_SCRATCH_BYTES ? std::optional{plan} : std::nullopt;
}

TilePooler::TilePooler(ForwardPlan const& plan, Coding const& coding, void const* input)
    : plan_(plan),
      coding_(coding),
      input_(input),
      tables_{make_tables(plan, DEPTH), make_tables(plan, HEIGHT), make_tables(plan, WIDTH)},
      slab_(plan.slab_rows * plan.pitch * plan.passes.lane_bytes),
      rows_((plan.across == Across::SLIDING ? 2 : 1) * plan.lengths[HEIGHT] * plan.pitch * plan.passes.lane_bytes) {
  if (plan.across != Across::SLIDING) {
    return;
  }
  Window const& window = plan.problem.axes[WIDTH].window;
  int64_t const tap_pitch = window.dilation * plan.problem.channels;
  int64_t tap = 0;
  if (window.kernel >= MIN_TWO_STEP_KERNEL) {
    auto const run = static_cast<int64_t>(std::sqrt(window.kernel));
    for (int64_t i = 0; i < run; ++i) {
      run_offsets_.push_back(i * tap_pitch);
    }
    for (; tap + run <= window.kernel; tap += run) {
      window_offsets_.push_back(plan.lengths[HEIGHT] * plan.pitch + tap * tap_pitch);
    }
  }
  for (; tap < window.kernel; ++tap) {
    window_offsets_.push_back(tap * tap_pitch);
  }
}

void TilePooler::pool(int64_t plane, Tile const& tile, void* to, int64_t to_pitch) {
  PoolProblem const& problem = plan_.problem;
  Passes const& passes = plan_.passes;
  int64_t const channels = problem.channels;
  int64_t const input_row = problem.axes[WIDTH].input_size * channels;
  AxisTable const& slices = tables_[DEPTH].get(tile[DEPTH]);
  AxisTable const& rows = tables_[HEIGHT].get(tile[HEIGHT]);
  AxisTable const& columns = tables_[WIDTH].get(tile[WIDTH]);
  Span const depths = slices.windows[0].lines;
  Position const corner{slices.read.begin + depths.first, rows.read.begin, columns.read.begin};
  void const* const from = advance(input_, problem.input_offset({plane, corner}), size_of(problem.input_type));
  double const depth_scale = slices.scales.empty() ? 1 : slices.scales[0];

  if (plan_.across == Across::WHOLE_ROWS) {
    int64_t const count = tile[HEIGHT].size();
    LineWindow const only{{0, 1}};
    passes.reduce_rows({.from = from, .to = rows_.data(), .width = input_row, .rows = count, .from_pitch = input_row},
                       coding_);
    passes.write_lines({.from = rows_.data(), .to = to, .windows = {&only, 1}, .width = count, .from_pitch = 1,
                        .window_scales = get_scales(columns)},
                       coding_);
    return;
  }

  LinePass down{.from = from,
                .to = rows_.data(),
                .windows = rows.windows,
                .step = rows.step,
                .width = columns.read.size() * channels,
                .from_pitch = input_row,
                .to_pitch = plan_.pitch};
  if (plan_.across == Across::SLIDING) {
    prepare_padding(columns);
    int64_t const padding = columns.read.begin - problem.axes[WIDTH].window.start(tile[WIDTH].begin);
    down.to = advance(down.to, padding * channels, passes.lane_bytes);
  }
  if (depths.count == 1) {
    passes.read_lines(down, coding_);
  } else {
    LineWindow const through{{0, depths.count}};
    passes.read_lines({.from = from, .to = slab_.data(), .windows = {&through, 1}, .step = slices.step,
                       .width = down.width, .from_pitch = problem.axes[HEIGHT].input_size * input_row,
                       .repeats = rows.read.size(), .from_stride = input_row, .to_stride = plan_.pitch},
                      coding_);
    down.from = slab_.data();
    down.from_pitch = plan_.pitch;
    passes.combine_lines(down, coding_);
  }

  if (plan_.across == Across::SLIDING) {
    slide({.from = rows_.data(), .to = to, .offsets = window_offsets_,
           .stride = problem.axes[WIDTH].window.stride, .width = tile[WIDTH].size() * channels,
           .rows = tile[HEIGHT].size(), .from_pitch = plan_.pitch, .to_pitch = to_pitch, .scale = depth_scale,
           .column_scales = get_scales(columns), .row_scales = get_scales(rows)});
  } else {
    passes.write_lines({.from = rows_.data(), .to = to, .windows = columns.windows, .step = columns.step,
                        .width = channels, .from_pitch = channels, .to_pitch = channels,
                        .repeats = tile[HEIGHT].size(), .from_stride = plan_.pitch, .to_stride = to_pitch,
                        .scale = depth_scale, .window_scales = get_scales(columns),
                        .repeat_scales = get_scales(rows)},
                       coding_);
  }
}

void TilePooler::prepare_padding(AxisTable const& columns) {
  if (padded_version_ != columns.version) {
    padded_version_ = columns.version;
    plan_.passes.clear(rows_.data(), plan_.lengths[HEIGHT] * plan_.pitch);
  }
}

void TilePooler::slide(RowPass const& pass) {
  if (!run_offsets_.empty()) {
    void* const runs = advance(rows_.data(), plan_.lengths[HEIGHT] * plan_.pitch, plan_.passes.lane_bytes);
    plan_.passes.combine_along_rows(
        {.from = pass.from, .to = runs, .offsets = run_offsets_, .width = pass.rows * plan_.pitch}, coding_);
  }
  plan_.passes.write_along_rows(pass, coding_);
}

}  // namespace shardwise::kernels
