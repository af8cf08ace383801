#include "cpu/bands.h"
#include "cpu/paths.h"
#include "cpu/small_windows.h"
#include "cpu/threads.h"
#include "cpu/tiles.h"

// Cuts each band's windows into the batches that the loop of small_windows.h takes.

namespace shardwise::kernels {
namespace {

/// Fewer elements are not worth a loop of their own.
constexpr int64_t LEAST_CLEARED = 128;

/// One for each thread.
class WindowBatcher {
 public:
  WindowBatcher(PoolProblem const& problem, SmallWindowLoop loop, void const* input, void const* output_grad,
                void* input_grad)
      : problem_(problem),
        loop_(loop),
        input_(static_cast<float const*>(input)),
        output_grad_(static_cast<float const*>(output_grad)),
        input_grad_(static_cast<float*>(input_grad)),
        rows_(problem, HEIGHT, AxisTables::Direction::FORWARD, false),
        columns_(problem, WIDTH, AxisTables::Direction::FORWARD, false),
        winners_(std::max(WindowBatch::OUTPUTS, problem.channels)) {}

  void run(int64_t plane, Tile const& owned) {
    int64_t const offset = problem_.input_offset({plane, get_corner(owned)});
    int64_t const row_size = owned[WIDTH].size() * problem_.channels;
    SmallWindowBand band{.input = input_ + offset,
                         .input_grad = input_grad_ + offset,
                         .size = owned[HEIGHT].size() * row_size,
                         .row_size = row_size,
                         .channels = problem_.channels,
                         .winners = winners_.data()};
    int64_t const cleared = add_windows(plane, owned, band);
    std::fill(band.input_grad + cleared, band.input_grad + band.size, 0.0F);
  }

 private:
  /// Returns how much of the band's gradient that wrote.
  int64_t add_windows(int64_t plane, Tile const& owned, SmallWindowBand& band) {
    Range const window_rows = problem_.axes[HEIGHT].get_windows_meeting(owned[HEIGHT]);
    Range const window_columns = problem_.axes[WIDTH].get_windows_meeting(owned[WIDTH]);
    if (window_rows.empty() || window_columns.empty()) {
      return 0;
    }
    AxisTable const& rows = rows_.get(window_rows);
    AxisTable const& columns = columns_.get(window_columns);
    band.window_step = columns.read_step * band.channels;
    band.inputs_per_output = std::min<int64_t>(rows.read_step * columns.read_step, 4);
    int64_t cleared = 0;
    for (WindowRun const& run : rows.runs) {
      make_batches(band, columns, columns.read.begin - owned[WIDTH].begin, run.lines.count, rows.tap_step);
      band.batches = batches_;
      float const* const gradients =
          output_grad_ +
          problem_.output_offset({plane, {0, window_rows.begin + run.index, window_columns.begin}});
      for (int64_t row = 0; row < run.count; ++row) {
        int64_t const top = rows.read.begin + run.lines.first + row * rows.read_step - owned[HEIGHT].begin;
        int64_t const bottom = top + (run.lines.count - 1) * rows.tap_step;
        int64_t const reached = std::clamp((bottom + 1) * band.row_size, cleared, band.size);
        loop_(band, gradients + row * problem_.output_row_pitch(), top * band.row_size, {cleared, reached});
        cleared = reached;
      }
    }
    return cleared;
  }

  /// For windows that read `lines` rows, `line_step` apart. The table's columns start at `first_column`.
  void make_batches(SmallWindowBand const& band, AxisTable const& columns, int64_t first_column,
                    int64_t lines, int64_t line_step) {
    batches_.clear();
    int64_t const tap_step = columns.tap_step * band.channels;
    int64_t cleared = 0;
    for (WindowRun const& run : columns.runs) {
      WindowBatch batch;
      int taps = 0;
      for (int64_t line = 0; line < lines; ++line) {
        for (int64_t column = 0; column < run.lines.count; ++column) {
          batch.taps[taps++] =
              static_cast<std::int32_t>(line * line_step * band.row_size + column * tap_step);
        }
      }
      std::fill(batch.taps.begin() + taps, batch.taps.end(), batch.taps[taps - 1]);
      int64_t const length = even_out(run.count, WindowBatch::OUTPUTS / band.channels);
      for (int64_t done = 0; done < run.count; done += length) {
        batch.count = std::min(length, run.count - done);
        batch.input = (first_column + run.lines.first) * band.channels + done * band.window_step;
        batch.output = (run.index + done) * band.channels;
        int64_t const reached = batch.input + (batch.count - 1) * band.window_step +
                                batch.taps[run.lines.count - 1] + band.channels;
        int64_t const wanted = reached <= cleared ? cleared : std::max(reached, cleared + LEAST_CLEARED);
        batch.cleared = {cleared, std::min(wanted, band.row_size)};
        cleared = batch.cleared.end;
        batches_.push_back(batch);
      }
    }
    batches_.back().cleared.end = band.row_size;
  }

  PoolProblem const& problem_;
  SmallWindowLoop loop_;
  float const* input_;
  float const* output_grad_;
  float* input_grad_;
  AxisTables rows_;
  AxisTables columns_;
  std::vector<WindowBatch> batches_;
  std::vector<std::int32_t> winners_;
};

}  // namespace

std::optional<KernelStatus> try_small_window_backward(PoolProblem const& problem, void const* input,
                                                      void const* output_grad, void* input_grad,
                                                      CpuOptions const& options) {
  SmallWindowLoop const loop = find_small_window_loop(options.vectors, problem);
  Bands const bands{problem};
  if (loop == nullptr || !bands.has_few_positions) {
    return std::nullopt;
  }
  TileGrid grid{get_whole_tile(problem.input_sizes()), problem.input_sizes()};
  grid.lengths[bands.axis] = bands.length;
  return run_in_parallel(options.threads, problem.planes * bands.count, [&](Range numbers) {
    WindowBatcher batcher{problem, loop, input, output_grad, input_grad};
    grid.for_each(numbers, [&](int64_t plane, Tile const& owned) { batcher.run(plane, owned); });
  });
}

}  // namespace shardwise::kernels
