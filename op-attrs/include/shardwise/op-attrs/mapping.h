#pragma once

#include <shardwise/op-attrs/range.h>

namespace shardwise {

/// Bounds the sizes of an axis that is resampled, so that products of them cannot overflow.
inline constexpr std::int64_t MAX_RESAMPLED_SIZE = std::int64_t{1} << 30;

/// Which of `n` inputs output `o` of `m` reads along one axis. Coordinates are PyTorch's, worked out exactly.
enum class Mapping : std::uint8_t {
  SLIDING,         ///< The taps of a `Window`.
  ADAPTIVE,        ///< From `floor(o n / m)` to below `ceil((o + 1) n / m)`.
  NEAREST,         ///< `floor(o n / m)`
  NEAREST_EXACT,   ///< `floor((o + 1/2) n / m)`
  LINEAR,          ///< The two around `(o + 1/2) n / m - 1/2`, or the one at it, clamped to the input.
  LINEAR_CORNERS,  ///< The same around `o (n - 1) / (m - 1)`.
  CUBIC,           ///< The four around the place that `LINEAR` has, clamped to the input.
  CUBIC_CORNERS,
  REFLECT,  ///< `o - shift`, mirrored at the first and the last element.
  EDGE,     ///< `o - shift`, clamped.
  WRAP,     ///< `o - shift`, modulo `n`.
};

constexpr auto enum_names(Mapping) {
  return make_names("sliding", "adaptive", "nearest", "nearest_exact", "linear", "linear_corners", "cubic",
                    "cubic_corners", "reflect", "edge", "wrap");
}

/// `index + fraction`, with a fraction from 0 to below 1. It is not clamped, so the index may be -1.
struct SourcePosition {
  std::int64_t index = 0;
  double fraction = 0;

  auto operator<=>(SourcePosition const&) const = default;
  static constexpr auto fields() {
    return std::tuple{required("index", &SourcePosition::index),
                      required("fraction", &SourcePosition::fraction)};
  }
};

/// Where an output of a nearest, linear or cubic mapping lies among the inputs.
SourcePosition get_source_position(Mapping mapping, std::int64_t input_size, std::int64_t output_size,
                                   std::int64_t output);

/// The range that some `outputs` read, for any mapping but `SLIDING`. With `WRAP` it is not yet taken modulo
/// the size. With `REFLECT` it reaches the end at which it is mirrored.
Range get_mapped_range(Mapping mapping, std::int64_t input_size, std::int64_t output_size, Range outputs,
                       std::int64_t shift = 0);

/// In a task's local operator: where its input and output lie in the whole's, for each spatial axis.
template <typename List>
struct Part {
  List input_size{};  ///< The whole's, as is `output_size`.
  List input_begin{};
  List output_size{};
  List output_begin{};

  auto operator<=>(Part const&) const = default;
  static constexpr auto fields() {
    using A = Part;
    return std::tuple{required("input_size", &A::input_size), required("input_begin", &A::input_begin),
                      required("output_size", &A::output_size), required("output_begin", &A::output_begin)};
  }
};

}  // namespace shardwise
