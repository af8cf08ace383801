#pragma once

#include "steps/narrow_pool.h"
#include "steps/tallies.h"

namespace shardwise::kernels {

/// The maxima of `N` windows, and their winners.
template <int N>
struct RunningMaxima {
  Winning tallies[N];

  SHARDWISE_HOST_DEVICE void begin(int i, int first_tap) { tallies[i] = {LOWEST, first_tap}; }
  SHARDWISE_HOST_DEVICE void take(int i, float value, int tap) {
    tallies[i] = join(tallies[i], {value, tap});
  }
  SHARDWISE_HOST_DEVICE void end_row() {}
};

template <int N>
struct RunningSums {
  float values[N];
  float rows[N];

  SHARDWISE_HOST_DEVICE void begin(int i, int /*first_tap*/) { values[i] = rows[i] = 0; }
  SHARDWISE_HOST_DEVICE void take(int i, float value, int /*tap*/) { rows[i] += value; }

  SHARDWISE_HOST_DEVICE void end_row() {
    SHARDWISE_UNROLL
    for (int i = 0; i < N; ++i) {
      values[i] += rows[i];
      rows[i] = 0;
    }
  }
};

/// An item makes `N` outputs. A `Side` above 0 is the window's height and width, whose loops are then
/// unrolled. Columns are bundled only at stride 2, where the padding before a row is `Side - 2`.
template <typename T, bool ADDS, int Side, Bundle Kind, int N>
struct PoolNarrowly {
  static constexpr int COLUMN_STEP = Kind == Bundle::COLUMNS ? 2 : 0;
  /// A sum that overflowed is taken again of terms that are scaled by this.
  static constexpr float SHRINKING = 0x1p-24F;

  using Running = std::conditional_t<ADDS, RunningSums<N>, RunningMaxima<N>>;

  NarrowPool pool;
  ItemGrid grid;
  T padding;  ///< What changes no window.
  T const* input;
  T* output;              ///< May be null.
  std::uint8_t* winners;  ///< Likewise.

  SHARDWISE_HOST_DEVICE void operator()(int item) const {
    NarrowSite const site = grid.locate<Kind, N>(item);
    NarrowSite start = site;
    SHARDWISE_UNROLL
    for (int axis = DEPTH; axis <= WIDTH; ++axis) {
      start.position[axis] = pool.axes[axis].get_start(site.position[axis]);
    }
    Running running;
    float scale = pool.sign;
    SHARDWISE_KEEP_ROLLED
    for (;; scale = SHRINKING) {
      reduce(start, scale, running);
      if (scale == SHRINKING || !may_have_overflowed(running)) {
        break;
      }
    }

    auto const [z, y, x] = start.position;
    Neighbours<T, N> results;
    Neighbours<std::uint8_t, N> taps;
    SHARDWISE_UNROLL
    for (int i = 0; i < N; ++i) {
      if constexpr (ADDS) {
        results.values[i] =
            narrow<T>(running.values[i] / (pool.get_divisor(z, y, x + i * COLUMN_STEP) * scale));
      } else {
        results.values[i] = narrow<T>(running.tallies[i].value * scale);
        taps.values[i] = static_cast<std::uint8_t>(running.tallies[i].tap);
      }
    }
    int const offset =
        pool.output_offset(site.plane, site.position[DEPTH], site.position[HEIGHT], site.position[WIDTH]) +
        site.channel;
    if (output != nullptr) {
      store_neighbours(results, output + offset);
    }
    if (!ADDS && winners != nullptr) {
      store_neighbours(taps, winners + offset);
    }
  }

  static SHARDWISE_HOST_DEVICE bool may_have_overflowed(Running const& running) {
    float zero = 0;
    if constexpr (ADDS) {
      SHARDWISE_UNROLL
      for (float const value : running.values) {
        zero += value * 0;
      }
    }
    return zero != 0;
  }

  template <int Count>
  SHARDWISE_HOST_DEVICE Neighbours<T, Count> load_or_pad(bool is_inside, int offset) const {
    Neighbours<T, Count> read;
    SHARDWISE_UNROLL
    for (T& value : read.values) {
      value = padding;
    }
    return is_inside ? load_neighbours<Count>(input + offset) : read;
  }

  SHARDWISE_HOST_DEVICE void take_tap(bool is_inside, int offset, int tap, float scale,
                                      Running& running) const {
    Neighbours<T, N> const read = load_or_pad<N>(is_inside, offset);
    SHARDWISE_UNROLL
    for (int i = 0; i < N; ++i) {
      running.take(i, read.values[i] * scale, tap);
    }
  }

  /// One row of unrolled windows, whose first tap is at `offset` and has the number `tap`.
  SHARDWISE_HOST_DEVICE void take_row(bool is_inside, Interval32 columns, int offset, int tap, float scale,
                                      Running& running) const {
    if constexpr (Kind == Bundle::COLUMNS) {
      constexpr int BEFORE = Side - 2;
      T const before = load_or_pad<1>(BEFORE > 0 && is_inside && columns.begin == 0, offset).values[0];
      Neighbours<T, 2 * N> const row = load_or_pad<2 * N>(is_inside, offset + BEFORE);
      SHARDWISE_UNROLL
      for (int i = 0; i < N; ++i) {
        SHARDWISE_UNROLL
        for (int x = 0; x < Side; ++x) {
          int const at = 2 * i + x - BEFORE;
          running.take(i, (at < 0 ? before : row.values[std::max(at, 0)]) * scale, tap + x);
        }
      }
    } else {
      SHARDWISE_UNROLL
      for (int x = 0; x < Side; ++x) {
        take_tap(is_inside && x >= columns.begin && x < columns.end, offset + x * pool.channels, tap + x,
                 scale, running);
      }
    }
  }

  SHARDWISE_HOST_DEVICE void reduce(NarrowSite const& start, float scale, Running& running) const {
    std::array<Interval32, 3> taps;
    SHARDWISE_UNROLL
    for (int axis = DEPTH; axis <= WIDTH; ++axis) {
      taps[axis] = pool.axes[axis].get_taps(start.position[axis], {0, pool.axes[axis].inputs});
    }
    auto const [slices, rows, columns] = taps;
    SHARDWISE_UNROLL
    for (int i = 0; i < N; ++i) {
      running.begin(
          i, pool.get_tap_number(slices.begin, rows.begin, std::max(columns.begin - i * COLUMN_STEP, 0)));
    }
    int const pitch = pool.axes[WIDTH].inputs * pool.channels;
    SHARDWISE_KEEP_ROLLED
    for (int z = slices.begin; z < slices.end; ++z) {
      int const offset = pool.input_offset(start.plane, start.position[DEPTH] + z, start.position[HEIGHT],
                                           start.position[WIDTH]) +
                         start.channel;
      if constexpr (Side > 0) {
        SHARDWISE_UNROLL
        for (int y = 0; y < Side; ++y) {
          take_row(y >= rows.begin && y < rows.end, columns, offset + y * pitch, (z * Side + y) * Side, scale,
                   running);
        }
        running.end_row();
      } else {
        SHARDWISE_KEEP_ROLLED
        for (int y = rows.begin; y < rows.end; ++y) {
          for (int x = columns.begin; x < columns.end; ++x) {
            take_tap(true, offset + y * pitch + x * pool.channels, pool.get_tap_number(z, y, x), scale,
                     running);
          }
          running.end_row();
        }
      }
    }
  }
};

}  // namespace shardwise::kernels
