#include "engine/window_split.h"

namespace shardwise {

Range get_needed_range(SlidingWindow const& sliding, Range outputs) {
  WindowedAxes const& axes = sliding.axes;
  return sliding.mapping == Mapping::SLIDING
             ? get_needed_range(sliding.window, axes.input.size, outputs)
             : get_mapped_range(sliding.mapping, axes.input.size, axes.output.size, outputs,
                                sliding.window.padding.before);
}

namespace rules {
namespace {

struct AnyWindowSplit {
  SlidingWindow const& sliding;
  Cut const& cut;

  Range owns(std::int64_t piece) const { return get_piece_range(sliding.axes.input.size, cut, piece); }

  /// Nothing for a piece without outputs.
  std::optional<Range> needs(std::int64_t piece) const {
    Range const outputs = get_piece_range(sliding.axes.output.size, cut, piece);
    return outputs.empty() ? std::nullopt : std::optional{get_needed_range(sliding, outputs)};
  }

  bool has_empty_window() const {
    return sliding.mapping == Mapping::SLIDING && !sliding.window.transposed &&
           any_window_is_empty(sliding.window, sliding.axes.input.size, sliding.axes.output.size);
  }
};

}  // namespace

WindowReads examine_every_piece(SlidingWindow sliding, Cut const& cut) {
  std::int64_t const degree = get_degree(cut);
  std::int64_t const outputs = sliding.axes.output.size;
  // Evenly cut, these mappings repeat with each piece, and never reach across a cut.
  bool const stays_inside = sliding.mapping == Mapping::ADAPTIVE || sliding.mapping == Mapping::NEAREST ||
                            sliding.mapping == Mapping::NEAREST_EXACT;
  if (stays_inside && outputs % degree == 0 && sliding.axes.input.size % degree == 0) {
    return {};
  }
  std::int64_t const count = is_plain(cut) ? ceil_div(outputs, ceil_div(outputs, degree)) : degree;
  return examine_pieces(AnyWindowSplit{sliding, cut}, count, [](std::int64_t turn) { return turn; });
}

bool has_tap_in_every_piece(SlidingWindow sliding, Cut const& cut) {
  std::int64_t const size = sliding.axes.input.size;
  Window const& window = sliding.window;
  Range const last = get_piece_range(size, cut, get_degree(cut) - 1);
  bool const has_no_gaps =
      window.dilation == 1 || (is_plain(cut) && window.dilation <= ceil_div(size, get_degree(cut)));
  return has_no_gaps && !get_taps_within(window, 0, last).empty();
}

}  // namespace rules

}  // namespace shardwise
