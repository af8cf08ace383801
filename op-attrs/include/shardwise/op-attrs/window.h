#pragma once

#include <shardwise/op-attrs/per_axis.h>
#include <shardwise/op-attrs/range.h>
#include <shardwise/op-attrs/shape_error.h>

namespace shardwise {

/// Bounds every size and window attribute of a windowed axis, so that sums of them cannot overflow.
inline constexpr std::int64_t MAX_WINDOW_SPAN = std::int64_t{1} << 60;

/// Pieces of an axis that is both dilated and padded may have to be examined one by one, up to this many.
inline constexpr std::int64_t MAX_EXAMINED_PIECES = std::int64_t{1} << 16;

/// A window that slides along one axis: output `o` reads input `o * stride - padding.before + j * dilation`
/// for each `j` below `kernel`. In a transposed window, input and output swap roles.
struct Window {
  std::int64_t kernel = 1;
  std::int64_t stride = 1;
  std::int64_t dilation = 1;
  Padding padding{};
  bool ceil_mode = false;
  bool transposed = false;

  constexpr Window copy_members() const {
    return {kernel, stride, dilation, {padding.before, padding.after}, ceil_mode, transposed};
  }

  /// From the first tap to the last.
  constexpr std::int64_t extent() const { return dilation * (kernel - 1) + 1; }
  /// Where the first tap of window `index` lands; negative in the padding.
  constexpr std::int64_t start(std::int64_t index) const { return index * stride - padding.before; }

  /// From the first tap of these windows to their last, padding included.
  constexpr Range reach(Range windows) const {
    return {start(windows.begin), start(windows.end - 1) + extent()};
  }
  /// How many of the first `count` windows start before `position`.
  constexpr std::int64_t count_starting_before(std::int64_t position, std::int64_t count) const {
    return position <= start(0) ? 0 : std::min(count, ceil_div(position - start(0), stride));
  }

  auto operator<=>(Window const&) const = default;
  static constexpr auto fields() {
    using A = Window;
    return std::tuple{required("kernel", &A::kernel),        required("stride", &A::stride),
                      defaulted("dilation", &A::dilation),   defaulted("padding", &A::padding),
                      defaulted("ceil_mode", &A::ceil_mode), defaulted("transposed", &A::transposed)};
  }
};

/// Validates the window and counts its outputs. Errors call the axis `name`.
Result<std::int64_t> get_output_size(Window const& window, std::int64_t input_size,
                                     Label const& name = "length");

// The functions below take a window and sizes that `get_output_size` accepted.

/// The taps `j` of window `index` that land in `positions`: pass the input, or the input with its padding.
constexpr Range get_taps_within(Window const& window, std::int64_t index, Range positions) {
  std::int64_t const start = window.start(index);
  auto const taps_before = [&](std::int64_t position) {
    return position <= start ? 0 : std::min(window.kernel, ceil_div(position - start, window.dilation));
  };
  return {taps_before(positions.begin), taps_before(positions.end)};
}

/// Whether some window lies wholly in the padding, or steps over the input.
bool has_empty_window(Window const& window, std::int64_t input_size, std::int64_t output_size);

/// The smallest range that holds every input element which `outputs` read; empty if they read none.
/// For a transposed window it is the inputs whose extent meets `outputs`, and never empty.
Range get_needed_range(Window const& window, std::int64_t input_size, Range outputs);

/// The window that makes `outputs` from the input cropped to `reads`, which holds their needed range.
Window get_local_window(Window const& window, std::int64_t input_size, Range outputs, Range reads);

/// Which side gets the odd element of SAME padding: ONNX's `SAME_UPPER` (TensorFlow's `SAME`) or
/// `SAME_LOWER`.
enum class SamePadding : std::uint8_t { UPPER, LOWER };

constexpr auto enum_names(SamePadding) {
  return make_names("upper", "lower");
}

/// The padding that gives `ceil(input_size / stride)` outputs. The window's own padding is ignored.
Result<Padding> get_same_padding(Window window, std::int64_t input_size,
                                 SamePadding side = SamePadding::UPPER);

}  // namespace shardwise
