#include "cpu/paths.h"
#include "cpu/threads.h"
#include "cpu/tiles.h"

// The gradient of a sum or an average is itself a sum pool: over the scaled output gradient, where an
// input's window is the outputs that read it. Tiles are of the input gradient.

namespace shardwise::kernels {
namespace {

/// Up to this many terms, an f32 gradient is added in f32.
constexpr double MAX_NARROW_TERMS = 256;

struct BackwardPlan {
  PoolProblem problem;
  Passes passes;
  Across across = Across::PIXELS;
  Position lengths{1, 1, 1};
  int64_t read_slices = 1;  ///< The most that a tile reads, as is the next.
  int64_t read_rows = 1;
  int64_t read_pitch = 1;
  int64_t made_pitch = 1;
  Lookahead pace{};
};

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

/// One for each thread.
class TileSpreader {
 public:
  TileSpreader(BackwardPlan const& plan, void const* output_grad, void* input_grad)
      : plan_(plan),
        output_grad_(output_grad),
        input_grad_(input_grad),
        context_(plan.problem.op, plan.problem.output_type, output_grad, plan.problem.output_extent()),
        tables_{make_tables(DEPTH), make_tables(HEIGHT), make_tables(WIDTH)},
        shares_(plan.read_slices * plan.read_rows * plan.read_pitch * plan.passes.lane_bytes),
        rows_(plan.read_rows * plan.made_pitch * plan.passes.lane_bytes) {
    context_.lookahead = plan.pace;
  }

  void run(int64_t plane, Tile const& tile) {
    PoolProblem const& problem = plan_.problem;
    Passes const& passes = plan_.passes;
    int64_t const channels = problem.channels;
    int64_t const width = tile[WIDTH].size() * channels;
    AxisTable const& rows = tables_[HEIGHT].get(tile[HEIGHT]);
    AxisTable const& columns = tables_[WIDTH].get(tile[WIDTH]);
    void* const to =
        advance(input_grad_, problem.input_offset({plane, get_corner(tile)}), size_of(problem.input_type));

    if (plan_.across == Across::WHOLE_ROWS) {
      int64_t const count = tile[HEIGHT].size();
      passes.spread_rows({.from = find_gradient({plane, {0, rows.read.begin, 0}}),
                          .to = shares_.data(),
                          .tap_pitch = 1,
                          .width = count,
                          .scale = columns.scales[0]},
                         context_);
      passes.fill_rows({.from = shares_.data(), .to = to, .width = width, .rows = count, .to_pitch = width},
                       context_);
      return;
    }

    int64_t const input_row = problem.axes[WIDTH].input_size * channels;
    context_.lookahead.inputs.address = find_rows_below(to, tile[WIDTH].begin * channels, tile[HEIGHT].size(),
                                                        tile[HEIGHT].size(), input_row, passes.written_bytes);
    if (plan_.across == Across::DIRECT) {
      sweep_directly(passes, rows, columns,
                     {.from = find_gradient({plane, {0, rows.read.begin, columns.read.begin}}),
                      .to = to,
                      .from_pitch = problem.output_row_pitch(),
                      .to_pitch = input_row,
                      .scale = passes.divides ? divisor_ : 1 / divisor_},
                     {.width = channels, .from_pitch = channels, .to_pitch = channels},
                     {passes.written_bytes, passes.written_bytes}, context_);
      return;
    }

    load_shares(plane, tile, rows, columns);
    if (plan_.across == Across::SLIDING) {
      Window const& window = problem.axes[WIDTH].window;
      passes.combine({.from = shares_.data(),
                      .to = rows_.data(),
                      .taps = window.kernel,
                      .tap_pitch = window.dilation * channels,
                      .width = width,
                      .rows = rows.read.size(),
                      .from_pitch = plan_.read_pitch,
                      .to_pitch = plan_.made_pitch},
                     context_);
    } else {
      for (int64_t row = 0; row < rows.read.size(); ++row) {
        sweep_lines(passes.combine, columns,
                    {.from = advance(shares_.data(), row * plan_.read_pitch, plan_.passes.lane_bytes),
                     .to = advance(rows_.data(), row * plan_.made_pitch, plan_.passes.lane_bytes),
                     .width = channels,
                     .from_pitch = channels,
                     .to_pitch = channels},
                    {plan_.passes.lane_bytes, plan_.passes.lane_bytes}, context_);
      }
    }
    sweep_lines(passes.write, rows,
                {.from = rows_.data(),
                 .to = to,
                 .width = width,
                 .from_pitch = plan_.made_pitch,
                 .to_pitch = input_row},
                {plan_.passes.lane_bytes, passes.written_bytes}, context_);
  }

 private:
  AxisTables make_tables(int axis) const {
    bool const scales_elements = axis == WIDTH && plan_.across == Across::SLIDING;
    return {plan_.problem, axis, AxisTables::Direction::BACKWARD, false,
            scales_elements ? plan_.problem.channels : 1};
  }

  void const* find_gradient(Site const& site) const {
    return advance(output_grad_, plan_.problem.output_offset(site), size_of(plan_.problem.output_type));
  }

  /// Leaves in `shares_` each window's gradient over its divisor, summed along the depth.
  void load_shares(int64_t plane, Tile const& tile, AxisTable const& rows, AxisTable const& columns) {
    int64_t const slice_size = plan_.read_rows * plan_.read_pitch;
    if (plan_.across == Across::SLIDING && cleared_version_ != columns.version) {
      cleared_version_ = columns.version;
      plan_.passes.clear(shares_.data(), plan_.read_slices * slice_size);
    }
    AxisTable const& slices = tables_[DEPTH].get(tile[DEPTH]);
    Span const depths = slices.runs[0].lines;
    for (int64_t i = 0; i < depths.count && !rows.read.empty() && !columns.read.empty(); ++i) {
      int64_t const depth = depths.first + i * slices.tap_step;
      load_slice(find_gradient({plane, {slices.read.begin + depth, rows.read.begin, columns.read.begin}}),
                 advance(shares_.data(), i * slice_size, plan_.passes.lane_bytes), slices.scales[depth], tile,
                 rows, columns);
    }
    if (depths.count != 1 && !rows.read.empty()) {
      plan_.passes.combine({.from = shares_.data(),
                            .to = shares_.data(),
                            .taps = depths.count,
                            .tap_pitch = slice_size,
                            .width = rows.read.size() * plan_.read_pitch},
                           context_);
    }
  }

  void load_slice(void const* from, void* to, double scale, Tile const& tile, AxisTable const& rows,
                  AxisTable const& columns) {
    PoolProblem const& problem = plan_.problem;
    int64_t const channels = problem.channels;
    context_.lookahead.outputs.address =
        find_rows_below(from, columns.read.begin * channels, rows.read.size(),
                        ceil_div(tile[HEIGHT].size(), problem.axes[HEIGHT].window.stride),
                        problem.output_row_pitch(), size_of(problem.output_type));
    if (plan_.across == Across::SLIDING) {
      // A share sits at its window's last tap, among zeros, so the taps from an input on cover its readers.
      Window const& window = problem.axes[WIDTH].window;
      int64_t const first = window.start(columns.read.begin) + window.extent() - 1 - tile[WIDTH].begin;
      plan_.passes.spread_rows({.from = from,
                                .to = advance(to, first * channels, plan_.passes.lane_bytes),
                                .tap_pitch = window.stride,
                                .width = columns.read.size() * channels,
                                .rows = rows.read.size(),
                                .from_pitch = problem.output_row_pitch(),
                                .to_pitch = plan_.read_pitch,
                                .scale = scale,
                                .row_scales = rows.scales.data(),
                                .column_scales = columns.scales.data()},
                               context_);
      return;
    }
    for (int64_t row = 0; row < rows.read.size(); ++row) {
      plan_.passes.spread_rows(
          {.from = advance(from, row * problem.output_row_pitch(), size_of(problem.output_type)),
           .to = advance(to, row * plan_.read_pitch, plan_.passes.lane_bytes),
           .tap_pitch = 1,
           .width = channels,
           .rows = columns.read.size(),
           .from_pitch = channels,
           .to_pitch = channels,
           .scale = scale * rows.scales[row],
           .row_scales = columns.scales.data()},
          context_);
    }
  }

  BackwardPlan const& plan_;
  void const* output_grad_;
  void* input_grad_;
  LoopContext context_;
  std::array<AxisTables, 3> tables_;
  ScratchBuffer shares_;
  ScratchBuffer rows_;
  double divisor_ = plan_.problem.get_divisor<double>({});  ///< Of the first window.
  int64_t cleared_version_ = 0;
};

}  // namespace

std::optional<KernelStatus> try_tuned_sum_backward(PoolProblem const& given, void const* output_grad,
                                                   void* input_grad, CpuOptions const& options) {
  std::optional<BackwardPlan> const plan = plan_backward(given, options.vectors);
  if (!plan) {
    return std::nullopt;
  }
  TileGrid const grid{get_whole_tile(plan->problem.input_sizes()), plan->lengths};
  return run_in_parallel(options.threads, plan->problem.planes * grid.count_in_plane(), [&](Range numbers) {
    TileSpreader spreader{*plan, output_grad, input_grad};
    grid.for_each(numbers, [&](int64_t plane, Tile const& tile) { spreader.run(plane, tile); });
  });
}

}  // namespace shardwise::kernels
