#pragma once

#include "cpu/passes.h"

namespace shardwise::kernels {

/// For the gradient of a max or a min, a thread owns a band of the input and adds only to that. Bands cut the
/// outermost axis that is longer than 1, so each is one run of memory.
struct Bands {
  /// A band has about this many.
  static constexpr int64_t ELEMENTS = 1 << 18;

  int axis = DEPTH;
  int64_t line_size = 0;  ///< The elements at one position of the axis.
  int64_t length = 0;
  int64_t count = 0;
  bool has_few_positions = false;  ///< Whether a band and its surroundings keep within `MAX_POSITIONS`.

  explicit Bands(PoolProblem const& problem) {
    while (axis < WIDTH && problem.axes[axis].input_size == 1) {
      ++axis;
    }
    int64_t const size = problem.axes[axis].input_size;
    line_size = problem.count_in_plane(problem.input_sizes()) / size;
    // Both bands pool the windows on their border, so a band is much longer than a window.
    int64_t const extent = std::min(size, problem.axes[axis].window.extent());
    length = ceil_div(size, std::max<int64_t>(1, size / std::max(ELEMENTS / line_size, 4 * extent)));
    count = ceil_div(size, length);
    has_few_positions = std::min(size, length + 2 * extent) * line_size <= MAX_POSITIONS;
  }
};

}  // namespace shardwise::kernels
