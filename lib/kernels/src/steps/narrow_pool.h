#pragma once

#include "problem.h"

// A pool in 32-bit numbers, for the steps that must keep up with a GPU's memory.

namespace shardwise::kernels {

/// The threads of a block, on a GPU.
inline constexpr int BLOCK_SIZE = 128;

/// Correctly rounded on the CPU, and nearly always on a GPU, where `/` takes three times as long. The divisor
/// is a count.
SHARDWISE_HOST_DEVICE inline float divide(float dividend, float divisor) {
#ifdef __CUDA_ARCH__
  float inverse;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(inverse) : "f"(divisor));
  float const quotient = dividend * inverse;
  return fmaf(fmaf(-quotient, divisor, dividend), inverse, quotient);
#else
  return dividend / divisor;
#endif
}

/// Divides numbers below 2^31 by a multiplication and a shift.
class Divider {
 public:
  Divider() = default;
  explicit Divider(int64_t divisor);

  SHARDWISE_HOST_DEVICE int divide(int number) const {
    auto const bits = static_cast<std::uint32_t>(number);
    return static_cast<int>((static_cast<std::uint32_t>(std::uint64_t{bits} * multiplier_ >> 32U) + bits) >>
                            shift_);
  }

  /// Leaves the quotient in `number`, and returns the remainder.
  SHARDWISE_HOST_DEVICE int split(int& number) const {
    int const whole = number;
    number = divide(whole);
    return whole - number * divisor_;
  }

 private:
  int divisor_ = 1;
  std::uint32_t multiplier_ = 1;
  int shift_ = 0;
};

struct Interval32 {
  int begin = 0;
  int end = 0;
};

struct NarrowAxis {
  int inputs = 1;
  int outputs = 1;
  int stored_outputs = 1;
  int kernel = 1;
  int stride = 1;
  int padding = 0;
  Interval32 counted{};  ///< The positions that an average counts.
  Divider by_stride{};

  SHARDWISE_HOST_DEVICE int get_start(int window) const { return window * stride - padding; }

  /// The taps of the window at `start` that lie among `positions`.
  SHARDWISE_HOST_DEVICE Interval32 get_taps(int start, Interval32 positions) const {
    return {std::max(positions.begin - start, 0), std::min(positions.end - start, kernel)};
  }

  SHARDWISE_HOST_DEVICE float count_taps(int start) const {
    Interval32 const taps = get_taps(start, counted);
    return static_cast<float>(taps.end - taps.begin);
  }

  /// The windows that meet `count` inputs from `first` on.
  SHARDWISE_HOST_DEVICE Interval32 get_readers(int first, int count) const {
    return {by_stride.divide(std::max(first + padding - kernel + stride, 0)),
            std::min(by_stride.divide(std::max(first + count - 1 + padding + stride, 0)), outputs)};
  }
};

struct NarrowSite {
  int plane = 0;
  std::array<int, 3> position{};
  int channel = 0;
};

/// Which neighbours an item takes together, to read and write them with one wide access.
enum class Bundle : std::uint8_t { NONE, CHANNELS, COLUMNS };

/// Finds the first element of an item, among the inputs or the outputs.
struct ItemGrid {
  ItemGrid(PoolProblem const& problem, Position const& sizes, Bundle bundle, int width);

  template <Bundle Kind, int N>
  SHARDWISE_HOST_DEVICE NarrowSite locate(int item) const {
    NarrowSite site;
    site.channel = Kind == Bundle::COLUMNS ? 0 : channels.split(item) * N;
    site.position[WIDTH] = axes[WIDTH].split(item) * (Kind == Bundle::COLUMNS ? N : 1);
    site.position[HEIGHT] = axes[HEIGHT].split(item);
    site.position[DEPTH] = axes[DEPTH].split(item);
    site.plane = item;
    return site;
  }

  Divider channels;
  std::array<Divider, 3> axes;
  int count_in_plane;
};

struct NarrowPool {
  /// The inputs, or the outputs, that one launch covers.
  static constexpr int64_t MAX_ELEMENTS = int64_t{1} << 30;

  /// Nothing unless the problem is a plain max, min or average of f32, f16 or bf16, with windows of
  /// moderate size that are not dilated.
  static std::optional<NarrowPool> create(PoolProblem const& problem, bool is_gradient);

  /// Whether it can be run as patches: it has no depth, and its output is dense.
  bool is_flat() const;

  /// What the height and the width have in common, or 0.
  int get_side() const { return axes[HEIGHT].kernel == axes[WIDTH].kernel ? axes[WIDTH].kernel : 0; }
  int get_stride() const { return axes[HEIGHT].stride == axes[WIDTH].stride ? axes[WIDTH].stride : 0; }

  std::array<NarrowAxis, 3> axes{};
  int channels = 1;
  float fixed_divisor = 0;
  float sign = 1;  ///< Makes a max of a min.

  SHARDWISE_HOST_DEVICE int input_offset(int plane, int z, int y, int x) const {
    return (((plane * axes[DEPTH].inputs + z) * axes[HEIGHT].inputs + y) * axes[WIDTH].inputs + x) * channels;
  }
  SHARDWISE_HOST_DEVICE int output_offset(int plane, int z, int y, int x) const {
    return (((plane * axes[DEPTH].stored_outputs + z) * axes[HEIGHT].stored_outputs + y) *
                axes[WIDTH].stored_outputs +
            x) *
           channels;
  }
  SHARDWISE_HOST_DEVICE int get_tap_number(int z, int y, int x) const {
    return (z * axes[HEIGHT].kernel + y) * axes[WIDTH].kernel + x;
  }
  /// Of the window with these starts.
  SHARDWISE_HOST_DEVICE float get_divisor(int z, int y, int x) const {
    return fixed_divisor != 0
               ? fixed_divisor
               : axes[DEPTH].count_taps(z) * axes[HEIGHT].count_taps(y) * axes[WIDTH].count_taps(x);
  }
};

template <typename T, int N>
struct alignas(std::min<std::size_t>(sizeof(T) * N, 16)) Neighbours {
  T values[N];
};

template <int N, typename T>
SHARDWISE_HOST_DEVICE Neighbours<T, N> load_neighbours(T const* from) {
#ifdef __CUDA_ARCH__
  return *reinterpret_cast<Neighbours<T, N> const*>(from);
#else
  Neighbours<T, N> neighbours;
  std::memcpy(&neighbours, from, sizeof neighbours);
  return neighbours;
#endif
}

template <typename T, int N>
SHARDWISE_HOST_DEVICE void store_neighbours(Neighbours<T, N> const& neighbours, T* to) {
#ifdef __CUDA_ARCH__
  *reinterpret_cast<Neighbours<T, N>*>(to) = neighbours;
#else
  std::memcpy(to, &neighbours, sizeof neighbours);
#endif
}

}  // namespace shardwise::kernels
