#include "cpu/tiles.h"

namespace shardwise::kernels {
namespace {

/// Up to this stride, it is faster to slide over every position of a row than to take each window alone.
constexpr int64_t MAX_SLIDING_STRIDE = 8;
/// Beyond these, two passes read less than one, or in a better order.
constexpr int64_t MAX_DIRECT_KERNEL = 4;
constexpr double MAX_DIRECT_READS = 2.25;

void add_window(AxisTable& table, int64_t index, Span lines) {
  if (!table.runs.empty()) {
    WindowRun& run = table.runs.back();
    if (index == run.index + run.count * table.made_step && lines.count == run.lines.count &&
        lines.first == run.lines.first + run.count * table.read_step) {
      ++run.count;
      return;
    }
  }
  table.runs.push_back({index, 1, lines});
}

/// The last group overlaps the one before, if the outputs do not divide evenly.
void add_groups(AxisTable& table, PoolAxis const& axis, Range outputs) {
  for (int64_t index = 0; index < outputs.size(); index += WindowGroup::SIZE) {
    WindowGroup& group = table.groups.emplace_back();
    group.index = std::min(index, outputs.size() - WindowGroup::SIZE);
    for (int member = 0; member < WindowGroup::SIZE; ++member) {
      Span const taps = axis.get_taps(outputs.begin + group.index + member);
      group.firsts[member] = taps.first - table.read.begin;
      group.lasts[member] = group.firsts[member] + taps.count - 1;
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

Across choose_across(PoolProblem const& problem, Passes const& passes) {
  auto const& [depth, height, width] = problem.axes;
  if (depth == PoolAxis{} && height.window == Window{} && height.output_size == height.input_size &&
      problem.output_row_pitch() == 1 && width.get_taps(0).count == width.input_size) {
    return Across::WHOLE_ROWS;
  }
  bool const is_mostly_padding = width.window.extent() > 2 * width.input_size + 8;
  bool const is_dense = problem.channels == 1 ? width.window.stride <= MAX_SLIDING_STRIDE
                                              : width.window.stride == 1 && problem.channels < passes.pack;
  if (is_dense && !is_mostly_padding) {
    return Across::SLIDING;
  }
  bool const is_direct = passes.direct != nullptr && depth == PoolAxis{} && problem.channels >= passes.pack &&
                         std::max(height.window.kernel, width.window.kernel) <= MAX_DIRECT_KERNEL &&
                         count_reads(height) * count_reads(width) <= MAX_DIRECT_READS;
  return is_direct ? Across::DIRECT : Across::PIXELS;
}

void sweep_directly(Passes const& passes, AxisTable const& rows, AxisTable const& columns,
                    Sweep const& row_lines, Sweep pixels, ElementBytes bytes, LoopContext& context) {
  for (WindowRun const& row_run : rows.runs) {
    Sweep const down = make_sweep(rows, row_run, row_lines, bytes);
    for (int64_t row = 0; row < down.rows; ++row) {
      pixels.from = advance(down.from, row * down.from_pitch, bytes.from);
      pixels.to = advance(down.to, row * down.to_pitch, bytes.to);
      pixels.scale = down.row_scales == nullptr ? down.scale : down.row_scales[row];
      for (WindowRun const& run : columns.runs) {
        passes.direct(make_sweep(columns, run, pixels, bytes), down.taps, down.tap_pitch, context);
      }
    }
  }
}

bool can_group_windows(PoolProblem const& problem, int axis) {
  Window const& window = problem.axes[axis].window;
  return problem.picks_extreme() && window.stride == 1 && window.dilation == 1 &&
         window.kernel >= WindowGroup::SIZE;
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
  Range const reach = axis.window.reach(outputs);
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
  // A step that is never taken may be too long to compute an offset for.
  int64_t const longest = std::max<int64_t>(table.read.size(), 1);
  table.tap_step = std::min(is_forward ? axis.window.dilation : finder_.step(), longest);
  table.read_step = is_forward ? std::min(axis.window.stride, longest) : 1;
  table.made_step = is_forward ? 1 : std::min(axis.window.stride, made.size());
  table.runs.clear();
  for (int64_t phase = 0; phase < table.made_step; ++phase) {
    for (int64_t index = phase; index < made.size(); index += table.made_step) {
      Span const lines = is_forward ? axis.get_taps(made.begin + index) : finder_.find(made.begin + index);
      add_window(table, index, {lines.first - table.read.begin, lines.count});
    }
  }
  table.groups.clear();
  if (can_group_windows(problem_, axis_) && made.size() >= WindowGroup::SIZE) {
    add_groups(table, axis, made);
  }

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
