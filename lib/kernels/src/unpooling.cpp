#include "unpooling.h"

#include <fmt/format.h>

namespace shardwise::kernels {
namespace {

/// The positions of the whole plane from a window's first tap to its last.
Range get_extent(PoolProblem const& problem, int axis, int64_t window) {
  Range const reach = problem.axes[axis].window.reach({window, window + 1});
  AxisPlace const& place = problem.places[axis];
  return intersect({place.first_input + reach.begin, place.first_input + reach.end}, {0, place.whole_inputs});
}

bool lies_in_window(PoolProblem const& problem, Position const& window, int64_t index) {
  for (int axis = WIDTH; axis >= DEPTH; --axis) {
    int64_t const position = index % problem.places[axis].whole_inputs;
    if (!get_extent(problem, axis, window[axis]).contains({position, position + 1})) {
      return false;
    }
    index /= problem.places[axis].whole_inputs;
  }
  return index == 0;
}

}  // namespace

KernelStatus check_indices(PoolProblem const& problem, void const* indices) {
  for (int64_t offset = 0; offset < problem.output_count(); ++offset) {
    int64_t const index = static_cast<int64_t const*>(indices)[offset];
    if (!lies_in_window(problem, problem.get_site(offset, problem.output_sizes()).position, index)) {
      return failure(
          ErrorCode::INVALID_SHAPE,
          fmt::format("element {} of the indices is {}, which lies outside its window; they must come "
                      "from a pool with these attributes, on planes of the output's size",
                      offset, index));
    }
  }
  return {};
}

void fill_with_first_taps(PoolProblem const& problem, void* indices) {
  for (int64_t offset = 0; offset < problem.output_count(); ++offset) {
    Position position = problem.get_site(offset, problem.output_sizes()).position;
    for (int axis = DEPTH; axis <= WIDTH; ++axis) {
      position[axis] = get_extent(problem, axis, position[axis]).begin - problem.places[axis].first_input;
    }
    static_cast<int64_t*>(indices)[offset] = problem.get_index(position);
  }
}

}  // namespace shardwise::kernels
