#pragma once

#include "steps/patches.h"
#include "steps/tallies.h"

namespace shardwise::kernels {

// A `Side` or a `Stride` of 0 stands for any. Windows of any side at stride 1 are *sliding*, and need this.
inline constexpr int LEAST_SLIDING_SIDE = 3;

/// The tallies of `N` neighbouring windows along a line. `get(i, is_inside)` gives the tally of position `i`,
/// counted from the first window's start.
template <int N, int Side, int Stride, typename Get>
SHARDWISE_INLINE auto tally_windows(int kernel, Interval32 inside, Get const& get) {
  using Tally = decltype(get(0, true));
  auto const take = [&](int i) { return get(i, i >= inside.begin && i < inside.end); };
  std::array<Tally, N> tallies;
  if constexpr (Side > 0) {
    SHARDWISE_UNROLL
    for (int i = 0; i < (N - 1) * Stride + Side; ++i) {
      Tally const tally = take(i);
      SHARDWISE_UNROLL
      for (int window = 0; window < N; ++window) {
        if (int const tap = i - window * Stride; tap >= 0 && tap < Side) {
          tallies[window] = tap == 0 ? tally : join(tallies[window], tally);
        }
      }
    }
  } else {
    // All share the positions from `N - 1` up to `kernel`. Each adds some before these, and some after.
    Tally shared{};
    SHARDWISE_UNROLL_A_LITTLE
    for (int i = std::max(N - 1, inside.begin); i < std::min(kernel, inside.end); ++i) {
      shared = join(shared, get(i, true));
    }
    tallies[N - 1] = shared;
    SHARDWISE_UNROLL
    for (int window = N - 2; window >= 0; --window) {
      tallies[window] = join(take(window), tallies[window + 1]);
    }
    Tally after;
    SHARDWISE_UNROLL
    for (int window = 1; window < N; ++window) {
      after = window == 1 ? take(kernel) : join(after, take(kernel + window - 1));
      tallies[window] = join(tallies[window], after);
    }
  }
  return tallies;
}

/// A patch of the output. Each row that it reads is tallied along the width, and then the rows are.
template <typename T, typename Tally, int Side, int Stride>
struct ForwardPatch {
  using Element = T;
  static constexpr bool IS_FORWARD = true;
  static constexpr bool HAS_WINNERS = std::is_same_v<Tally, Winning>;
  static constexpr bool ADDS = std::is_same_v<Tally, Total>;
  static constexpr int ROWS = Stride > 0 ? 4 : 1;
  static constexpr int COLUMNS = Side > 0 ? 2 : ROWS;

  NarrowPool pool;

  SHARDWISE_HOST_DEVICE Interval32 get_read_rows(int first, int count) const {
    NarrowAxis const& height = pool.axes[HEIGHT];
    return {height.get_start(first), height.get_start(first + count - 1) + height.kernel};
  }

  int64_t count_read_rows(int64_t made_rows) const {
    return (made_rows - 1) * pool.axes[HEIGHT].stride + pool.axes[HEIGHT].kernel;
  }

  SHARDWISE_INLINE void make(PatchTensors<T> const& tensors, PatchPlace const& place) const {
    NarrowAxis const& height = pool.axes[HEIGHT];
    NarrowAxis const& width = pool.axes[WIDTH];
    int const top = height.get_start(place.y);
    int const left = width.get_start(place.x);
    int const kernel = Side > 0 ? Side : width.kernel;
    int const corner = place.read_origin + (top * width.inputs + left) * place.channels;
    auto const tallies = tally_windows<ROWS, Side, Stride>(
        height.kernel, {-top, height.inputs - top}, [&](int y, bool is_row_inside) {
          int const row = corner + y * width.inputs * place.channels;
          return tally_windows<COLUMNS, Side, Stride>(
              kernel, {-left, is_row_inside ? width.inputs - left : -left}, [&](int x, bool is_inside) {
                Tally tally;
                if (is_inside) {
                  tally.value = tensors.read[row + x * place.channels] * (ADDS ? 1 : pool.sign);
                }
                if constexpr (HAS_WINNERS) {
                  tally.tap = y * kernel + x;
                }
                return tally;
              });
        });

    bool is_usual = true;
    SHARDWISE_UNROLL
    for (int y = 0; y < ROWS; ++y) {
      SHARDWISE_UNROLL
      for (int x = 0; x < COLUMNS; ++x) {
        if (place.y + y >= height.outputs || place.x + x >= width.outputs) {
          continue;
        }
        float value = tallies[y][x].value;
        int const offset = get_made_offset(place, y, x);
        if constexpr (ADDS) {
          is_usual = is_usual && std::isfinite(value);
          value = divide(value, pool.get_divisor(0, top + y * Stride, left + x * Stride));
        } else {
          value *= pool.sign;
        }
        if (!HAS_WINNERS || tensors.made != nullptr) {
          tensors.made[offset] = narrow<T>(value);
        }
        if constexpr (HAS_WINNERS) {
          is_usual = is_usual && tallies[y][x].value != LOWEST;
          tensors.winners[offset] = static_cast<std::uint8_t>(tallies[y][x].tap - (y * kernel + x) * Stride);
        }
      }
    }
    if (!is_usual) {
      mend(tensors, place);
    }
  }

 private:
  SHARDWISE_HOST_DEVICE int get_made_offset(PatchPlace const& place, int y, int x) const {
    return place.made_origin + ((place.y + y) * pool.axes[WIDTH].outputs + place.x + x) * place.channels;
  }

  /// A sum may have overflowed on its way, and padding may have won a window in which nothing is greater.
  SHARDWISE_INLINE void mend(PatchTensors<T> const& tensors, PatchPlace const& place) const {
    NarrowAxis const& height = pool.axes[HEIGHT];
    NarrowAxis const& width = pool.axes[WIDTH];
    SHARDWISE_KEEP_ROLLED
    for (int index = 0; index < ROWS * COLUMNS; ++index) {
      int const y = index / COLUMNS;
      int const x = index % COLUMNS;
      if (place.y + y >= height.outputs || place.x + x >= width.outputs) {
        continue;
      }
      int const top = height.get_start(place.y + y);
      int const left = width.get_start(place.x + x);
      Interval32 const rows = height.get_taps(top, {0, height.inputs});
      Interval32 const columns = width.get_taps(left, {0, width.inputs});
      double sum = 0;
      Winning winning{LOWEST, pool.get_tap_number(0, rows.begin, columns.begin)};
      SHARDWISE_KEEP_ROLLED
      for (int row = rows.begin; row < rows.end; ++row) {
        SHARDWISE_KEEP_ROLLED
        for (int column = columns.begin; column < columns.end; ++column) {
          float const value =
              tensors.read[place.read_origin + ((top + row) * width.inputs + left + column) * place.channels];
          sum += value;
          winning = join(winning, {value * pool.sign, pool.get_tap_number(0, row, column)});
        }
      }
      int const offset = get_made_offset(place, y, x);
      if constexpr (HAS_WINNERS) {
        tensors.winners[offset] = static_cast<std::uint8_t>(winning.tap);
      } else if (!std::isfinite(static_cast<float>(tensors.made[offset]))) {
        tensors.made[offset] = narrow<T>(sum / pool.get_divisor(0, top, left));
      }
    }
  }
};

}  // namespace shardwise::kernels
