#include "steps/narrow_pool.h"

#include <bit>

namespace shardwise::kernels {
namespace {

/// Along the three axes together. Rows are added up apart, so an average is within a few units in its last
/// place.
constexpr int64_t MAX_F32_KERNELS = 33;
constexpr int64_t MAX_16_BIT_KERNELS = 256;
/// Sizes, strides and paddings below this can be added up in 32 bits.
constexpr int64_t MAX_NARROW_LENGTH = 1 << 28;

}  // namespace

Divider::Divider(int64_t divisor)
    : divisor_(static_cast<int>(divisor)),
      shift_(static_cast<int>(std::bit_width(static_cast<std::uint64_t>(divisor - 1)))) {
  multiplier_ = static_cast<std::uint32_t>((((int64_t{1} << shift_) - divisor) << 32) / divisor + 1);
}

ItemGrid::ItemGrid(PoolProblem const& problem, Position const& sizes, Bundle bundle, int width)
    : channels(problem.channels / (bundle == Bundle::CHANNELS ? width : 1)),
      axes{Divider{sizes[DEPTH]}, Divider{sizes[HEIGHT]},
           Divider{sizes[WIDTH] / (bundle == Bundle::COLUMNS ? width : 1)}},
      count_in_plane(static_cast<int>(problem.count_in_plane(sizes) / width)) {}

std::optional<NarrowPool> NarrowPool::create(PoolProblem const& problem, bool is_gradient) {
  if (problem.op == PoolOp::LP || problem.op == PoolOp::SUM || problem.is_adaptive() ||
      problem.input_type != problem.output_type || !is_floating(problem.input_type) ||
      problem.input_type == DataType::F64 || problem.fixed_divisor > 1 << 24 ||
      (problem.picks_extreme() && problem.winner_type() != DataType::U8)) {
    return std::nullopt;
  }
  NarrowPool pool{.channels = static_cast<int>(problem.channels),
                  .fixed_divisor = static_cast<float>(problem.fixed_divisor),
                  .sign = problem.op == PoolOp::MIN ? -1.0F : 1.0F};
  int64_t kernels = 0;
  auto padded = static_cast<double>(problem.channels);
  for (int axis = DEPTH; axis <= WIDTH; ++axis) {
    auto const& [window, inputs, outputs] = problem.axes[axis];
    int64_t const spanned = problem.places[axis].spanned_divisor;
    int64_t const stored = problem.stored_output_sizes[axis];
    if (window.dilation != 1 || (spanned != 0 && spanned != window.kernel) ||
        std::max({window.kernel, window.stride, std::abs(window.padding.before),
                  std::abs(window.padding.after), inputs, stored}) > MAX_NARROW_LENGTH) {
      return std::nullopt;
    }
    kernels += is_gradient && !problem.picks_extreme()
                   ? std::min(ceil_div(window.kernel, window.stride), outputs)
                   : window.kernel;
    // The offset of a tap in the padding is worked out too.
    padded *= static_cast<double>(std::max(inputs + 2 * (window.kernel - 1), stored));
    Range const reach = window.reach({0, outputs});
    Range const counted = spanned != 0 ? reach
                                       : (problem.count_include_pad
                                              ? Range{-window.padding.before, inputs + window.padding.after}
                                              : Range{0, inputs});
    auto const narrowed = [](int64_t number) { return static_cast<int>(number); };
    pool.axes[axis] = {narrowed(inputs),
                       narrowed(outputs),
                       narrowed(stored),
                       narrowed(window.kernel),
                       narrowed(window.stride),
                       narrowed(window.padding.before),
                       {narrowed(counted.begin), narrowed(counted.end)},
                       Divider{window.stride}};
  }
  bool const is_short =
      kernels <= (problem.input_type == DataType::F32 && !problem.picks_extreme() ? MAX_F32_KERNELS
                                                                                  : MAX_16_BIT_KERNELS);
  return is_short && padded < MAX_ELEMENTS ? std::optional{pool} : std::nullopt;
}

bool NarrowPool::is_flat() const {
  auto const& [depth, height, width] = axes;
  // A patch at the edge works out the offsets of windows that do not exist.
  double const reach =
      (4.0 * height.stride + height.inputs + 2.0 * height.kernel + std::abs(height.padding)) *
      (4.0 * width.stride + width.inputs + 2.0 * width.kernel + std::abs(width.padding)) * channels;
  return depth.inputs == 1 && depth.kernel == 1 && depth.stored_outputs == 1 && depth.padding == 0 &&
         height.outputs == height.stored_outputs && width.outputs == width.stored_outputs &&
         reach < MAX_ELEMENTS;
}

}  // namespace shardwise::kernels
