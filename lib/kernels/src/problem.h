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

/// The part of `axis` that makes `outputs` from an input cropped to `inputs`, which hold all that they read.
PoolAxis crop(PoolAxis axis, Range inputs, Range outputs);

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

  constexpr bool picks_extreme() const { return op == PoolOp::MAX || op == PoolOp::MIN; }

  constexpr bool gradient_reads_input() const { return picks_extreme() || activation.has_value(); }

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

  /// A window's divisor is the product of these over the axes.
  constexpr int64_t get_divisor(int axis, int64_t index) const {
    if (fixed_divisor != 0) {
      return axis == WIDTH ? fixed_divisor : 1;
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

  /// Whether each output reduces one run of the input, as global pooling does with channels first.
  bool pools_whole_planes() const;
};

/// For shapes that shape inference accepted.
PoolProblem make_problem(AnyPoolAttrs const& attrs, TensorShape const& input, TensorShape const& output);

}  // namespace shardwise::kernels
