#pragma once

#include <array>

#include <shardwise/kernels/pool.h>

#include "elements.h"

// A pool that was checked, in the one form that every kernel takes.

namespace shardwise::kernels {

/// The positions `first`, `first + step`, and so on, `count` of them. The step is known from elsewhere.
struct Span {
  int64_t first = 0;
  int64_t count = 0;
};

struct PoolAxis {
  Window window{};  ///< In part of a pool, the padding is negative where the input goes on unread.
  int64_t input_size = 1;
  int64_t output_size = 1;

  /// The input positions that window `index` reads, a dilation apart.
  constexpr Span get_taps(int64_t index) const {
    Range const taps = get_taps_within(window, index, {0, input_size});
    return {window.start(index) + taps.begin * window.dilation, taps.size()};
  }

  /// The windows that start before the end of `inputs` and end after their start.
  constexpr Range get_windows_meeting(Range inputs) const {
    return {window.count_starting_before(inputs.begin - window.extent() + 1, output_size),
            window.count_starting_before(inputs.end, output_size)};
  }

  bool operator==(PoolAxis const&) const = default;
};

/// The elements of a line of `to` that overlap `range` of an equally long line of `from`. An adaptive window
/// reads those that overlap its output, so this also finds the windows that read some inputs. A GPU
/// cannot call `get_mapped_range`. The sizes are at most `MAX_RESAMPLED_SIZE`.
constexpr Range get_overlapping(Range range, int64_t from, int64_t to) {
  return {range.begin * to / from, (range.end * to + from - 1) / from};
}

/// Where an axis of a part lies in that of the whole pool.
struct AxisPlace {
  int64_t whole_inputs = 1;
  int64_t whole_outputs = 1;
  int64_t first_input = 0;
  int64_t first_output = 0;
  bool is_adaptive = false;  ///< The windows then follow from the whole sizes. The `Window` only bounds them.
  int64_t spanned_divisor = 0;  ///< The whole window's, if the only one goes on in other pieces.
};

/// Finds the windows that read an input position, in constant time.
class ReaderFinder {
 public:
  ReaderFinder() = default;
  explicit ReaderFinder(PoolAxis const& axis);

  /// Between the indices of two windows that read one position.
  constexpr int64_t step() const { return step_; }

  constexpr Span find(int64_t position) const {
    Range const windows = axis_.get_windows_meeting({position, position + 1});
    if (axis_.window.dilation == 1 || windows.empty()) {
      return {windows.begin, windows.size()};
    }
    // Solves `skipped * stride = offset` modulo the dilation.
    int64_t const offset = position - axis_.window.start(windows.begin);
    int64_t const first = windows.begin + static_cast<int64_t>(Int128{offset / gcd_} * inverse_ % step_);
    if (offset % gcd_ != 0 || first >= windows.end) {
      return {windows.begin, 0};
    }
    return {first, ceil_div(windows.end - first, step_)};
  }

 private:
  PoolAxis axis_{};
  int64_t gcd_ = 1;      ///< Of the stride and the dilation.
  int64_t step_ = 1;     ///< The dilation over `gcd_`.
  int64_t inverse_ = 0;  ///< Of the stride over `gcd_`, modulo `step_`.
};

inline constexpr double MAX_WINNER_TAPS = 1 << 30;

inline constexpr int DEPTH = 0;
inline constexpr int HEIGHT = 1;
inline constexpr int WIDTH = 2;

/// An index on each of those axes.
using Position = std::array<int64_t, 3>;

/// Where an element lies in the input or the output.
struct Site {
  int64_t plane = 0;
  Position position{};
  int64_t channel = 0;
};

/// Either layout is `[planes, depth, height, width, channels]`: channels first has a plane for each channel
/// of each sample, and one channel. A pool of lower rank has leading axes of size 1.
struct PoolProblem {
  PoolOp op = PoolOp::MAX;
  DataType input_type = DataType::F32;
  DataType output_type = DataType::F32;
  int64_t planes = 1;
  int64_t channels = 1;
  std::array<PoolAxis, 3> axes{};
  bool count_include_pad = false;
  int64_t fixed_divisor = 0;  ///< 0 where an average divides by a count of taps; 1 for the other pools.
  std::optional<Activation> activation{};
  /// The output, or its gradient, is a block within planes of these sizes. The input is always dense.
  Position stored_output_sizes{1, 1, 1};
  std::array<AxisPlace, 3> places{};
  double power = 2;  ///< Of an Lp pool.
  /// The problem is then that of the max pool which is undone: its output is read, and its input is made.
  bool unpools = false;

  constexpr bool picks_extreme() const { return op == PoolOp::MAX || op == PoolOp::MIN; }

  /// Whether the backward pass first finds a winner or a norm for each window.
  constexpr bool takes_notes() const { return picks_extreme() || op == PoolOp::LP; }

  constexpr bool gradient_reads_input(bool has_saved_winners = false) const {
    return (takes_notes() && !unpools && !has_saved_winners) || activation.has_value();
  }

  constexpr bool is_adaptive() const {
    return places[DEPTH].is_adaptive || places[HEIGHT].is_adaptive || places[WIDTH].is_adaptive;
  }

  /// Of a whole window, padding included. An adaptive axis counts as many as its longest window may have.
  constexpr double count_taps() const {
    return static_cast<double>(axes[DEPTH].window.kernel) * static_cast<double>(axes[HEIGHT].window.kernel) *
           static_cast<double>(axes[WIDTH].window.kernel);
  }
  constexpr bool has_winners() const {
    return picks_extreme() && !unpools && is_floating(input_type) && count_taps() <= MAX_WINNER_TAPS;
  }
  constexpr DataType winner_type() const { return count_taps() <= 256 ? DataType::U8 : DataType::I32; }

  /// Where a window's tap 0 lies, which may be in the padding.
  constexpr int64_t get_start(int axis, int64_t index) const {
    return places[axis].is_adaptive ? get_taps(axis, index).first : axes[axis].window.start(index);
  }

  /// Which of the taps of `window` reads `input`.
  constexpr int64_t get_tap_number(Position const& window, Position const& input) const {
    int64_t number = 0;
    for (int axis = 0; axis < 3; ++axis) {
      Window const& along = axes[axis].window;
      number = number * along.kernel + (input[axis] - get_start(axis, window[axis])) / along.dilation;
    }
    return number;
  }

  /// As `PoolAxis`'s two functions, for adaptive axes too.
  constexpr Span get_taps(int axis, int64_t index) const {
    AxisPlace const& place = places[axis];
    if (!place.is_adaptive) {
      return axes[axis].get_taps(index);
    }
    int64_t const window = place.first_output + index;
    Range const taps = get_overlapping({window, window + 1}, place.whole_outputs, place.whole_inputs);
    return {taps.begin - place.first_input, taps.size()};
  }
  constexpr Range get_windows_meeting(int axis, Range inputs) const {
    AxisPlace const& place = places[axis];
    if (!place.is_adaptive) {
      return axes[axis].get_windows_meeting(inputs);
    }
    Range const windows = get_overlapping({place.first_input + inputs.begin, place.first_input + inputs.end},
                                          place.whole_inputs, place.whole_outputs);
    auto const localize = [&](int64_t window) {
      return std::clamp<int64_t>(window - place.first_output, 0, axes[axis].output_size);
    };
    return {localize(windows.begin), localize(windows.end)};
  }

  /// The smallest range that holds all that the windows `outputs` read.
  Range get_needed_range(int axis, Range outputs) const;

  /// Takes the planes and the channels from the sizes of a tensor or a piece.
  void set_planes(Dims const& dims, Layout layout);

  /// Narrows an axis to the windows `outputs`, over an input cropped to `inputs`.
  void crop(int axis, Range inputs, Range outputs);

  constexpr Position input_sizes() const {
    return {axes[DEPTH].input_size, axes[HEIGHT].input_size, axes[WIDTH].input_size};
  }
  constexpr Position output_sizes() const {
    return {axes[DEPTH].output_size, axes[HEIGHT].output_size, axes[WIDTH].output_size};
  }

  /// The elements in a plane of these sizes.
  constexpr int64_t count_in_plane(Position const& sizes) const {
    return sizes[DEPTH] * sizes[HEIGHT] * sizes[WIDTH] * channels;
  }
  constexpr int64_t input_count() const { return planes * count_in_plane(input_sizes()); }
  constexpr int64_t output_count() const { return planes * count_in_plane(output_sizes()); }
  constexpr int64_t output_row_pitch() const { return stored_output_sizes[WIDTH] * channels; }
  /// From the output's first element to its last.
  constexpr int64_t output_extent() const {
    return output_offset(get_site(output_count() - 1, output_sizes())) + 1;
  }

  constexpr int64_t get_offset(Site const& site, Position const& sizes) const {
    int64_t offset = site.plane;
    for (int axis = 0; axis < 3; ++axis) {
      offset = offset * sizes[axis] + site.position[axis];
    }
    return offset * channels + site.channel;
  }
  constexpr int64_t input_offset(Site const& site) const { return get_offset(site, input_sizes()); }
  constexpr int64_t output_offset(Site const& site) const { return get_offset(site, stored_output_sizes); }

  /// The inverse of `get_offset`.
  constexpr Site get_site(int64_t offset, Position const& sizes) const {
    Site site{offset / channels, {}, offset % channels};
    for (int axis = 2; axis >= 0; --axis) {
      site.position[axis] = site.plane % sizes[axis];
      site.plane /= sizes[axis];
    }
    return site;
  }

  /// The number of an input element within its plane of the whole tensor, which is what indices hold.
  constexpr int64_t get_index(Position const& input) const {
    int64_t index = 0;
    for (int axis = 0; axis < 3; ++axis) {
      index = index * places[axis].whole_inputs + places[axis].first_input + input[axis];
    }
    return index;
  }

  /// The inverse of `get_index`, which may lie outside this part.
  constexpr Position get_indexed(int64_t index) const {
    Position position{};
    for (int axis = 2; axis >= 0; --axis) {
      position[axis] = (axis == 0 ? index : index % places[axis].whole_inputs) - places[axis].first_input;
      index /= places[axis].whole_inputs;
    }
    return position;
  }

  /// The offset of the input that `index` names in the plane and channel of `site`, if it lies in this part.
  constexpr std::optional<int64_t> find_indexed(Site site, int64_t index) const {
    site.position = get_indexed(index);
    for (int axis = 0; axis < 3; ++axis) {
      if (site.position[axis] < 0 || site.position[axis] >= axes[axis].input_size) {
        return std::nullopt;
      }
    }
    return input_offset(site);
  }

  /// A window's divisor is the product of these over the axes.
  [[gnu::always_inline]] constexpr int64_t get_divisor(int axis, int64_t index) const {
    if (fixed_divisor != 0) {
      return axis == WIDTH ? fixed_divisor : 1;
    }
    if (places[axis].spanned_divisor != 0) {
      return places[axis].spanned_divisor;
    }
    if (places[axis].is_adaptive) {
      return get_taps(axis, index).count;
    }
    Window const& window = axes[axis].window;
    Padding const counted = count_include_pad ? window.padding : Padding{};
    return get_taps_within(window, index, {-counted.before, axes[axis].input_size + counted.after}).size();
  }

  template <typename Number>
  constexpr Number get_divisor(Position const& window) const {
    Number product = 1;
    for (int axis = 0; axis < 3; ++axis) {
      product *= static_cast<Number>(get_divisor(axis, window[axis]));
    }
    return product;
  }

  /// Whether each output reduces all of its plane and channel, as global pooling does.
  bool pools_whole_planes() const;
};

/// The first element of each tensor of `PoolViews`, or null.
struct Operands {
  void const* input = nullptr;
  void const* input_indices = nullptr;
  void* output = nullptr;
  void* indices = nullptr;
  void const* output_grad = nullptr;
  void* input_grad = nullptr;
  void* winners = nullptr;
};

Operands get_operands(PoolViews const& views);

/// The windows that read a position, for adaptive axes too.
constexpr Span find_readers(PoolProblem const& problem, ReaderFinder const& finder, int axis,
                            int64_t position) {
  if (!problem.places[axis].is_adaptive) {
    return finder.find(position);
  }
  Range const meeting = problem.get_windows_meeting(axis, {position, position + 1});
  return {meeting.begin, meeting.size()};
}

/// Calls `function` with a value of the winners' type.
template <typename Function>
auto visit_winner_type(PoolProblem const& problem, Function const& function) {
  return problem.winner_type() == DataType::U8 ? function(std::uint8_t{}) : function(std::int32_t{});
}

constexpr void set_winner(PoolProblem const& problem, void* winners, Site const& window,
                          Position const& input) {
  int64_t const number = problem.get_tap_number(window.position, input);
  if (problem.winner_type() == DataType::U8) {
    static_cast<std::uint8_t*>(winners)[problem.output_offset(window)] = static_cast<std::uint8_t>(number);
  } else {
    static_cast<std::int32_t*>(winners)[problem.output_offset(window)] = static_cast<std::int32_t>(number);
  }
}

/// For shapes that shape inference accepted.
PoolProblem make_problem(Pooling const& attrs, TensorShape const& input, TensorShape const& output);

}  // namespace shardwise::kernels
