#pragma once

#include "steps/patches.h"

namespace shardwise::kernels {

/// A patch of the input's gradient. It takes the windows that meet it in row-major order, so the result is
/// deterministic and needs no atomics. A `Side` above 0 is that of an average's windows, at stride 1.
template <typename T, bool ADDS, int Side = 0>
struct BackwardPatch {
  using Element = T;
  static constexpr bool IS_FORWARD = false;
  static constexpr bool HAS_WINNERS = !ADDS;
  static constexpr int ROWS = 4;
  static constexpr int COLUMNS = 4;

  NarrowPool pool;
  /// Times a tap's number, this has the tap's row above its low 16 bits.
  int row_multiplier = (1 << 16) / pool.axes[WIDTH].kernel + 1;

  SHARDWISE_HOST_DEVICE Interval32 get_read_rows(int first, int count) const {
    return pool.axes[HEIGHT].get_readers(first, count);
  }

  int64_t count_read_rows(int64_t made_rows) const {
    return ceil_div(made_rows + pool.axes[HEIGHT].kernel - 1, pool.axes[HEIGHT].stride);
  }

  SHARDWISE_INLINE void make(PatchTensors<T> const& tensors, PatchPlace const& place) const {
    float sums[ROWS][COLUMNS] = {};
    if constexpr (ADDS) {
      add_shares(tensors, place, sums);
    } else {
      add_at_winners(tensors, place, sums);
    }
    int const width = pool.axes[WIDTH].inputs;
    int const corner = place.made_origin + (place.y * width + place.x) * place.channels;
    SHARDWISE_UNROLL
    for (int y = 0; y < ROWS; ++y) {
      SHARDWISE_UNROLL
      for (int x = 0; x < COLUMNS; ++x) {
        if (place.y + y < pool.axes[HEIGHT].inputs && place.x + x < width) {
          tensors.made[corner + (y * width + x) * place.channels] = narrow<T>(sums[y][x]);
        }
      }
    }
  }

 private:
  SHARDWISE_HOST_DEVICE int get_read_offset(PatchPlace const& place, int y, int x) const {
    return place.read_origin + (y * pool.axes[WIDTH].outputs + x) * place.channels;
  }

  /// Calls `visit(window, start, is_real)` for the windows that meet `N` inputs from `first` on. `start` is
  /// counted from `first`.
  template <int N, typename Visit>
  static SHARDWISE_INLINE void for_each_window(NarrowAxis const& axis, int first, Visit const& visit) {
    if constexpr (Side > 0) {
      SHARDWISE_UNROLL
      for (int start = 1 - Side; start < N; ++start) {
        int const window = first + start + axis.padding;
        visit(window, start, window >= 0 && window < axis.outputs);
      }
    } else {
      Interval32 const windows = axis.get_readers(first, N);
      SHARDWISE_KEEP_ROLLED
      for (int window = windows.begin; window < windows.end; ++window) {
        visit(window, axis.get_start(window) - first, true);
      }
    }
  }

  static SHARDWISE_HOST_DEVICE bool holds(NarrowAxis const& axis, int tap) {
    return static_cast<unsigned>(tap) < static_cast<unsigned>(Side > 0 ? Side : axis.kernel);
  }

  SHARDWISE_INLINE void add_shares(PatchTensors<T> const& tensors, PatchPlace const& place,
                                   float (&sums)[ROWS][COLUMNS]) const {
    NarrowAxis const& height = pool.axes[HEIGHT];
    NarrowAxis const& width = pool.axes[WIDTH];
    // Without branches, so that the rows of an unrolled patch can use the same columns' shares.
    auto const get_share = [&](NarrowAxis const& axis, int start, float fixed) {
      return divide(1, pool.fixed_divisor != 0 ? fixed : std::fmax(axis.count_taps(start), 1.0F));
    };
    for_each_window<ROWS>(height, place.y, [&](int y, int top, bool is_row_real) {
      float const row_share = get_share(height, place.y + top, pool.fixed_divisor);
      float row[COLUMNS] = {};
      for_each_window<COLUMNS>(width, place.x, [&](int x, int left, bool is_real) {
        T const gradient = is_row_real && is_real ? tensors.read[get_read_offset(place, y, x)] : T{};
        float const term = gradient * row_share * get_share(width, place.x + left, 1);
        SHARDWISE_UNROLL
        for (int i = 0; i < COLUMNS; ++i) {
          if (holds(width, i - left)) {
            row[i] += term;
          }
        }
      });
      SHARDWISE_UNROLL
      for (int i = 0; i < ROWS * COLUMNS; ++i) {
        if (holds(height, i / COLUMNS - top)) {
          sums[i / COLUMNS][i % COLUMNS] += row[i % COLUMNS];
        }
      }
    });
  }

  SHARDWISE_INLINE void add_at_winners(PatchTensors<T> const& tensors, PatchPlace const& place,
                                       float (&sums)[ROWS][COLUMNS]) const {
    // Registers cannot be indexed. In shared memory, each thread's cells have a bank to themselves.
#ifdef __CUDA_ARCH__
    constexpr int PITCH = BLOCK_SIZE;
    __shared__ float all_cells[ROWS * COLUMNS * PITCH];
    float* const cells = all_cells + threadIdx.x;
#else
    constexpr std::ptrdiff_t PITCH = 1;
    float cells[ROWS * COLUMNS];
#endif
    SHARDWISE_UNROLL
    for (int i = 0; i < ROWS * COLUMNS; ++i) {
      cells[i * PITCH] = 0;
    }
    NarrowAxis const& width = pool.axes[WIDTH];
    Interval32 const columns = width.get_readers(place.x, COLUMNS);
    for_each_window<ROWS>(pool.axes[HEIGHT], place.y, [&](int y, int top, bool /*is_real*/) {
      SHARDWISE_UNROLL_A_LITTLE
      for (int x = columns.begin; x < columns.end; ++x) {
        int const offset = get_read_offset(place, y, x);
        int const tap = tensors.winners[offset];
        float const gradient = tensors.read[offset];
        int const tap_row = tap * row_multiplier >> 16;
        auto const row = static_cast<unsigned>(top + tap_row);
        auto const column =
            static_cast<unsigned>(width.get_start(x) - place.x + tap - tap_row * width.kernel);
        if (row < ROWS && column < COLUMNS) {
          cells[(row * COLUMNS + column) * PITCH] += gradient;
        }
      }
    });
    SHARDWISE_UNROLL
    for (int i = 0; i < ROWS * COLUMNS; ++i) {
      sums[i / COLUMNS][i % COLUMNS] = cells[i * PITCH];
    }
  }
};

}  // namespace shardwise::kernels
