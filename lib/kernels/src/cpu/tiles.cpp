#include "cpu/tiles.h"

namespace shardwise::kernels {
namespace {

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

template <typename Lane>
void reduce_windows_of(AxisTable const& columns, Sweep const& rows) {
  int64_t const tap_step = columns.tap_step;
  for (WindowRun const run : columns.runs) {
    for (int64_t window = 0; window < run.count; ++window) {
      Lane const* from = static_cast<Lane const*>(rows.from) +
                         (run.lines.count == 0 ? 0 : run.lines.first + window * columns.read_step);
      Lane* to = static_cast<Lane*>(rows.to) + run.index + window * columns.made_step;
      for (int64_t row = rows.rows; row > 0; --row, from += rows.from_pitch, to += rows.to_pitch) {
        Lane value = std::is_integral_v<Lane> ? std::numeric_limits<Lane>::min() : Lane{0};
        for (int64_t tap = 0; tap < run.lines.count; ++tap) {
          if constexpr (std::is_integral_v<Lane>) {
            value = std::max(value, from[tap * tap_step]);
          } else {
            value += from[tap * tap_step];
          }
        }
        *to = value;
      }
    }
  }
}

}  // namespace

PoolProblem merge_planes(PoolProblem problem) {
  auto const divisor = problem.get_divisor<double>({});
  if (problem.channels == 1 && problem.pools_whole_planes() && divisor < 0x1p53) {
    int64_t const size = problem.count_in_plane(problem.input_sizes());
    problem.axes = {{{}, {}, {{.kernel = size, .stride = size}, size, 1}}};
    problem.places = {};
    problem.fixed_divisor = static_cast<int64_t>(divisor);
  }
  if (problem.axes[DEPTH] == PoolAxis{} && problem.axes[HEIGHT] == PoolAxis{} &&
      problem.stored_output_sizes[DEPTH] * problem.stored_output_sizes[HEIGHT] == 1) {
    problem.axes[HEIGHT] = {{}, problem.planes, problem.planes};
    problem.places[HEIGHT] = {};
    problem.stored_output_sizes[HEIGHT] = problem.planes;
    problem.planes = 1;
  }
  return problem;
}

void reduce_windows(Passes const& passes, AxisTable const& columns, Sweep const& rows) {
  if (passes.adds) {
    passes.lane_bytes == 4 ? reduce_windows_of<float>(columns, rows)
                           : reduce_windows_of<double>(columns, rows);
  } else {
    visit_lane_bits(passes.lane_bytes, [&]<typename Lane>(Lane) { reduce_windows_of<Lane>(columns, rows); });
  }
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
         window.kernel >= WindowGroup::SIZE && !problem.places[axis].is_adaptive;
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
  bool const is_adaptive = problem_.places[axis_].is_adaptive;
  Range const outputs = is_forward ? made : problem_.get_windows_meeting(axis_, made);
  Range const reach =
      is_adaptive && is_forward ? problem_.get_needed_range(axis_, outputs) : axis.window.reach(outputs);
  Range const inputs = is_forward ? intersect(reach, {0, axis.input_size}) : made;

  last_made_ = made;
  last_slot_ = made.begin == 0 ? 0 : (made.end == (is_forward ? axis.output_size : axis.input_size) ? 1 : 2);
  Slot& slot = slots_[last_slot_];
  slot.table.read = is_forward ? inputs : outputs;
  std::array const likeness{outputs.size(),
                            inputs.size(),
                            inputs.begin - reach.begin,
                            std::min<int64_t>(reach.begin, 0),
                            std::max(reach.end, axis.input_size),
                            is_adaptive ? made.begin : 0};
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
  table.made_step =
      is_forward || problem_.places[axis_].is_adaptive ? 1 : std::min(axis.window.stride, made.size());
  table.runs.clear();
  for (int64_t phase = 0; phase < table.made_step; ++phase) {
    for (int64_t index = phase; index < made.size(); index += table.made_step) {
      Span const lines = is_forward ? problem_.get_taps(axis_, made.begin + index)
                                    : find_readers(problem_, finder_, axis_, made.begin + index);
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
