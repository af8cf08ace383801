#include "cpu/tiles.h"

namespace shardwise::kernels {
namespace {

/// Marks the runs of windows that overlap enough to be worth reducing together.
void group_windows(std::vector<LineWindow>& windows) {
  auto const end_of = [](LineWindow const& window) { return window.lines.first + window.lines.count; };
  for (std::size_t first = 0; first < windows.size(); first += windows[first].group) {
    int64_t separate_reads = windows[first].lines.count;
    for (std::size_t last = first + 1; last < std::min(first + MAX_GROUP, windows.size()) &&
                                       windows[last].lines.first < end_of(windows[first]);
         ++last) {
      separate_reads += windows[last].lines.count;
      if (3 * (end_of(windows[last]) - windows[first].lines.first) <= 2 * separate_reads) {
        windows[first].group = static_cast<int>(last - first + 1);
      }
    }
  }
}

}  // namespace

PoolProblem merge_planes(PoolProblem problem) {
  auto const divisor = problem.get_divisor<double>({});
  if (problem.pools_whole_planes() && divisor < 0x1p53) {
    int64_t const size = problem.count_in_plane(problem.input_sizes());
    problem.axes = {{{}, {}, {{.kernel = size, .stride = size}, size, 1}}};
    problem.fixed_divisor = static_cast<int64_t>(divisor);
  }
  if (problem.axes[DEPTH] == PoolAxis{} && problem.axes[HEIGHT] == PoolAxis{} &&
      problem.stored_output_sizes[DEPTH] * problem.stored_output_sizes[HEIGHT] == 1) {
    problem.axes[HEIGHT] = {{}, problem.planes, problem.planes};
    problem.stored_output_sizes[HEIGHT] = problem.planes;
    problem.planes = 1;
  }
  return problem;
}

Across choose_across(PoolProblem const& problem, Passes const& passes, int64_t max_sliding_stride) {
  auto const& [depth, height, width] = problem.axes;
  if (depth == PoolAxis{} && height.window == Window{} && problem.output_row_pitch() == 1 &&
      width.get_taps(0).count == width.input_size) {
    return Across::WHOLE_ROWS;
  }
  bool const is_mostly_padding = width.window.extent() > 2 * width.input_size + 8;
  bool const is_dense = problem.channels == 1 ? width.window.stride <= max_sliding_stride
                                              : width.window.stride == 1 && problem.channels < passes.pack;
  return is_dense && !is_mostly_padding ? Across::SLIDING : Across::PIXELS;
}

AxisTables::AxisTables(PoolProblem const& problem, int axis, Direction direction, bool divides,
                       int64_t scale_copies)
    : problem_(problem),
      axis_(axis),
      direction_(direction),
      divides_(divides),
      scale_copies_(scale_copies),
      finder_(problem.axes[axis]) {}

AxisTable const& AxisTables::update(Range made) {
  PoolAxis const& axis = problem_.axes[axis_];
  bool const is_forward = direction_ == Direction::FORWARD;
  Range const outputs = is_forward ? made : axis.get_windows_meeting(made);
  Range const reach = axis.get_reach(outputs);
  Range const inputs = is_forward ? intersect(reach, {0, axis.input_size}) : made;

  last_made_ = made;
  last_slot_ = made.begin == 0 ? 0 : (made.end == (is_forward ? axis.output_size : axis.input_size) ? 1 : 2);
  Slot& slot = slots_[last_slot_];
  slot.table.read = is_forward ? inputs : outputs;
  std::array const likeness{outputs.size(), inputs.size(), inputs.begin - reach.begin,
                            std::min<int64_t>(reach.begin, 0), std::max(reach.end, axis.input_size)};
  if (likeness != slot.likeness) {
    slot.likeness = likeness;
    fill(made, outputs, slot.table);
  }
  return slot.table;
}

void AxisTables::fill(Range made, Range outputs, AxisTable& table) {
  PoolAxis const& axis = problem_.axes[axis_];
  bool const is_forward = direction_ == Direction::FORWARD;
  table.version = ++versions_;
  table.step = is_forward ? axis.window.dilation : finder_.step();
  table.windows.clear();
  for (int64_t index = made.begin; index < made.end; ++index) {
    Span const lines = is_forward ? axis.get_taps(index) : finder_.find(index);
    table.windows.push_back({{lines.first - table.read.begin, lines.count}});
  }
  if (axis.window.dilation == 1) {
    group_windows(table.windows);
  }
  // A line that is never stepped to may lie too far away to compute its offset.
  table.step = std::min(table.step, std::max<int64_t>(table.read.size(), 1));

  table.scales.clear();
  if (!problem_.picks_extreme()) {
    for (int64_t index = outputs.begin; index < outputs.end; ++index) {
      auto const divisor = static_cast<double>(problem_.get_divisor(axis_, index));
      table.scales.insert(table.scales.end(), scale_copies_, divides_ ? divisor : 1 / divisor);
    }
    table.scales.insert(table.scales.end(), MAX_PACK_BYTES / sizeof(float), 1);
  }
}

}  // namespace shardwise::kernels
