#include "unpooling.h"

#include <fmt/format.h>

#include <vector>

namespace shardwise::kernels {
namespace {

/// The positions of the whole plane from a window's first tap to its last.
Range get_extent(PoolProblem const& problem, int axis, int64_t window) {
  Range const reach = problem.axes[axis].window.reach({window, window + 1});
  AxisPlace const& place = problem.places[axis];
  return intersect({place.first_input + reach.begin, place.first_input + reach.end}, {0, place.whole_inputs});
}

/// The first index among those of one row of windows that lies outside its window.
std::optional<int64_t> find_stray(PoolProblem const& problem, Range slices, Range rows,
                                  std::span<Range const> columns, int64_t const* indices) {
  int64_t const width = problem.places[WIDTH].whole_inputs;
  int64_t const height = problem.places[HEIGHT].whole_inputs;
  int64_t const first = (slices.begin * height + rows.begin) * width;
  int64_t const end = ((slices.end - 1) * height + rows.end) * width;
  int64_t at = 0;
  for (Range const window : columns) {
    for (int64_t left = problem.channels; left > 0; --left, ++at) {
      int64_t const index = indices[at];
      if (index < first || index >= end) {
        return at;
      }
      // Most indices are in the window's first two rows, which need no division.
      int64_t const past_first = index - first;
      int64_t const column =
          past_first < 2 * width ? past_first - (past_first < width ? 0 : width) : index % width;
      int64_t const row = slices.size() > 1 ? index / width % height : rows.begin;
      if (column < window.begin || column >= window.end || row < rows.begin || row >= rows.end) {
        return at;
      }
    }
  }
  return std::nullopt;
}

}  // namespace

KernelStatus check_indices(PoolProblem const& problem, void const* indices) {
  std::vector<Range> columns(problem.axes[WIDTH].output_size);
  for (int64_t column = 0; column < std::ssize(columns); ++column) {
    columns[column] = get_extent(problem, WIDTH, column);
  }
  auto const* const all = static_cast<int64_t const*>(indices);
  for (int64_t offset = 0; offset < problem.output_count();
       offset += std::ssize(columns) * problem.channels) {
    Position const window = problem.get_site(offset, problem.output_sizes()).position;
    if (std::optional<int64_t> const stray =
            find_stray(problem, get_extent(problem, DEPTH, window[DEPTH]),
                       get_extent(problem, HEIGHT, window[HEIGHT]), columns, all + offset)) {
      return failure(
          ErrorCode::INVALID_SHAPE,
          fmt::format("element {} of the indices is {}, which lies outside its window; they must come "
                      "from a pool with these attributes, on planes of the output's size",
                      offset + *stray, all[offset + *stray]));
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
