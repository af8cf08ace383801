#pragma once

#include <array>
#include <span>

#include "cpu/passes.h"

// The vector loop for the f32 gradient of a max or a min over windows of a few taps. It compares each
// window's taps directly, clears the input's gradient just ahead and adds to it, all in one sweep through
// memory. Offsets count elements, and those into the input count from the band that the thread owns.

namespace shardwise::kernels {

inline constexpr int MAX_SMALL_TAPS = 9;

/// Neighbouring windows of a row, which the padding clips alike.
struct WindowBatch {
  /// About this many outputs, or one pixel: reading, clearing and adding must alternate quickly to keep
  /// memory busy.
  static constexpr int64_t OUTPUTS = 64;

  /// From a window's first tap to each, in row-major order. The last one repeats.
  std::array<std::int32_t, MAX_SMALL_TAPS> taps{};
  int64_t count = 0;
  int64_t input = 0;   ///< The first tap's offset in its row.
  int64_t output = 0;  ///< The first window's, among those of all batches.
  Range cleared{};     ///< The part of each new row to clear first.
};

/// A band of the input, and how its windows lie.
struct SmallWindowBand {
  float const* input = nullptr;
  float* input_grad = nullptr;
  int64_t size = 0;
  int64_t row_size = 0;
  int64_t channels = 0;
  int64_t window_step = 0;
  int64_t inputs_per_output = 0;  ///< Roughly, and at most 4.
  std::span<WindowBatch const> batches{};
  std::int32_t* winners = nullptr;  ///< Room for a batch's.
};

/// Adds the `gradients` of a row of windows whose first taps are in the row at offset `top`. No earlier
/// window reached `new_rows`.
using SmallWindowLoop = void (*)(SmallWindowBand const&, float const* gradients, int64_t top, Range new_rows);

/// Null if the problem does not suit it, or the CPU has no such loop.
SmallWindowLoop find_small_window_loop(Vectors widest, PoolProblem const& problem);

}  // namespace shardwise::kernels
