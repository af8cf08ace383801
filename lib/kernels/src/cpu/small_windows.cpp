#include "cpu/small_windows.h"

#include "cpu/dispatch.h"
#include "reductions.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/small_windows.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace shardwise::kernels::HWY_NAMESPACE {

#if SHARDWISE_HAS_VECTORS

namespace hn = hwy::HWY_NAMESPACE;

// Memory limits this loop, so wider vectors would only need longer rows.
using Floats = hn::CappedTag<float, 8>;
using Offsets = hn::RebindToSigned<Floats>;
constexpr auto FLOATS = static_cast<int64_t>(hn::MaxLanes(Floats{}));

constexpr int64_t FLOATS_IN_LINE = 16;
/// How far ahead each stream of memory is asked for.
constexpr int64_t FLOATS_AHEAD = 20 * FLOATS_IN_LINE;

/// Finds the winners of one batch with the CPU's own comparison, which is right unless it meets a NaN.
template <PoolOp Op, int Taps>
class WinnerFinder {
 public:
  HWY_INLINE WinnerFinder(SmallWindowBand const& band, WindowBatch const& batch, int64_t top)
      : total_(hn::Zero(Floats{})),
        band_(band),
        taps_(batch.taps),
        first_(top + batch.input),
        count_(batch.count) {
    // Memory is quickest in its own order, so this runs on from the last row at the pace of all of them.
    int64_t const ahead = top + batch.taps.back() + band.inputs_per_output * batch.output + FLOATS_AHEAD;
    ahead_ = {reinterpret_cast<std::uintptr_t>(band.input) + ahead * sizeof(float),
              band.inputs_per_output * FLOATS * int64_t{sizeof(float)}};
  }

  HWY_INLINE void run() {
    if (band_.channels > 1) {
      find_by_channels();
    } else if (count_ >= FLOATS) {
      find_at_stride_2();
    } else {
      find_singly();
    }
    if (!hn::AllTrue(Floats{}, hn::Eq(total_, total_))) [[unlikely]] {
      find_among_nans();
    }
  }

 private:
  /// Each lane's winner, as if its window began at `window`. `load` makes a vector from the first lane's tap.
  template <typename Load>
  HWY_INLINE hn::Vec<Offsets> pick(int64_t window, Load const& load) {
    float const* const from = band_.input + window;
    ahead_.fetch<2>();
    auto best = load(from);
    auto sum = best;
    auto winner = hn::Zero(Floats{});
#pragma GCC unroll 8
    for (int tap = 1; tap < Taps; ++tap) {
      auto const value = load(from + taps_[tap]);
      winner = hn::IfThenElse(Op == PoolOp::MAX ? hn::Gt(value, best) : hn::Lt(value, best),
                              hn::BitCast(Floats{}, hn::Set(Offsets{}, taps_[tap])), winner);
      best = Op == PoolOp::MAX ? hn::Max(best, value) : hn::Min(best, value);
      sum = hn::Add(sum, value);
    }
    total_ = hn::Add(total_, sum);
    return hn::Add(hn::BitCast(Offsets{}, winner), hn::Set(Offsets{}, static_cast<std::int32_t>(window)));
  }

  HWY_INLINE void find_by_channels() {
    int64_t const channels = band_.channels;
    for (int64_t pixel = 0; pixel < count_; ++pixel) {
      int64_t const window = first_ + pixel * band_.window_step;
      std::int32_t* const winners = band_.winners + pixel * channels;
      for (int64_t next = 0; next < channels; next += FLOATS) {
        int64_t const at = std::min(next, channels - FLOATS);
        auto const picked =
            pick(window + at, [](float const* tap) SHARDWISE_LAMBDA { return hn::LoadU(Floats{}, tap); });
        hn::StoreU(hn::Add(picked, hn::Iota(Offsets{}, 0)), Offsets{}, winners + at);
      }
    }
  }

  /// A blend is cheaper than a shuffle, so the first half of the windows take the even lanes.
  HWY_INLINE void find_at_stride_2() {
    static constexpr auto ORDER = [] {
      std::array<std::int32_t, FLOATS> order{};
      for (int i = 0; i < FLOATS; ++i) {
        order[i] = static_cast<std::int32_t>(2 * i % FLOATS + 2 * i / FLOATS);
      }
      return order;
    }();
    std::int32_t* const winners = band_.winners;
    for (int64_t next = 0; next < count_; next += FLOATS) {
      int64_t const at = std::min(next, count_ - FLOATS);
      auto const picked = pick(first_ + 2 * at, [](float const* tap) SHARDWISE_LAMBDA {
        return hn::OddEven(hn::LoadU(Floats{}, tap + FLOATS - 1), hn::LoadU(Floats{}, tap));
      });
      auto const ordered = hn::TableLookupLanes(picked, hn::SetTableIndices(Offsets{}, ORDER.data()));
      hn::StoreU(hn::Add(ordered, hn::ShiftLeft<1>(hn::Iota(Offsets{}, 0))), Offsets{}, winners + at);
    }
  }

  HWY_INLINE void find_singly() {
    for (int64_t at = 0; at < count_; ++at) {
      band_.winners[at] =
          hn::GetLane(pick(first_ + at * band_.window_step,
                           [](float const* tap) SHARDWISE_LAMBDA { return hn::Set(Floats{}, *tap); }));
    }
  }

  HWY_INLINE void find_among_nans() {
    for (int64_t at = 0; at < count_ * band_.channels; ++at) {
      int64_t const window = first_ + at / band_.channels * band_.window_step + at % band_.channels;
      int64_t winner = window;
      for (int tap = 1; tap < Taps; ++tap) {
        winner =
            beats(Op, band_.input[window + taps_[tap]], band_.input[winner]) ? window + taps_[tap] : winner;
      }
      band_.winners[at] = static_cast<std::int32_t>(winner);
    }
  }

  hn::Vec<Floats> total_;  ///< Of all that was read, so NaN if any of it was.
  SmallWindowBand const& band_;
  std::array<std::int32_t, MAX_SMALL_TAPS> const& taps_;
  int64_t const first_;
  int64_t const count_;
  Fetcher ahead_;
};

HWY_INLINE void clear_gradient(float* input_grad, int64_t count) {
  if (count < FLOATS_IN_LINE) {
    std::fill_n(input_grad, count, 0.0F);
    return;
  }
  for (int64_t next = 0; next < count; next += FLOATS_IN_LINE) {
    int64_t const at = std::min(next, count - FLOATS_IN_LINE);
    __builtin_prefetch(input_grad + at + FLOATS_AHEAD);
#pragma GCC unroll 4
    for (int64_t lane = 0; lane < FLOATS_IN_LINE; lane += FLOATS) {
      hn::StoreU(hn::Zero(Floats{}), Floats{}, input_grad + at + lane);
    }
  }
}

template <PoolOp Op, int Taps>
void add_row_of_windows(SmallWindowBand const& band, float const* gradients, int64_t top, Range new_rows) {
  float* const sums = band.input_grad;
  std::int32_t const* const winners = band.winners;
  auto const size = static_cast<std::uint32_t>(band.size);
  for (WindowBatch const& batch : band.batches) {
    if (!batch.cleared.empty()) {
      for (int64_t row = new_rows.begin; row < new_rows.end; row += band.row_size) {
        clear_gradient(sums + row + batch.cleared.begin, batch.cleared.size());
      }
    }
    WinnerFinder<Op, Taps>{band, batch, top}.run();
    float const* const shares = gradients + batch.output;
    int64_t const count = batch.count * band.channels;
    for (int64_t i = 0; i < count; i += FLOATS_IN_LINE) {
      __builtin_prefetch(shares + i + FLOATS_AHEAD);
    }
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; ++i) {
      if (auto const winner = static_cast<std::uint32_t>(winners[i]); winner < size) [[likely]] {
        sums[winner] += shares[i];
      }
    }
  }
}

template <int Taps>
SmallWindowLoop get_loop_for(PoolOp op) {
  return op == PoolOp::MAX ? &add_row_of_windows<PoolOp::MAX, Taps> : &add_row_of_windows<PoolOp::MIN, Taps>;
}

SmallWindowLoop choose_small_window_loop(PoolProblem const& problem) {
  auto const& [depth, height, width] = problem.axes;
  bool const fills_vectors = problem.channels == 1 ? width.window.stride == 2 && width.output_size > FLOATS
                                                   : problem.channels >= FLOATS;
  if (problem.input_type != DataType::F32 || problem.output_type != DataType::F32 || depth != PoolAxis{} ||
      !fills_vectors || height.window.kernel > MAX_SMALL_TAPS / width.window.kernel) {
    return nullptr;
  }
  return height.window.kernel * width.window.kernel <= 4 ? get_loop_for<4>(problem.op)
                                                         : get_loop_for<MAX_SMALL_TAPS>(problem.op);
}

#else

SmallWindowLoop choose_small_window_loop(PoolProblem const& /*problem*/) {
  return nullptr;
}

#endif

}  // namespace shardwise::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shardwise::kernels {

SmallWindowLoop find_small_window_loop(Vectors widest, PoolProblem const& problem) {
  return widest == Vectors::NONE ? nullptr
                                 : SHARDWISE_CHOOSE_TARGET(widest, choose_small_window_loop)(problem);
}

}  // namespace shardwise::kernels
#endif
