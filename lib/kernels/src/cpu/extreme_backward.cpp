#include "cpu/bands.h"
#include "cpu/paths.h"
#include "cpu/threads.h"
#include "cpu/tile_pooler.h"

// The gradient of a max or a min: the forward passes find each window's winner, which then gets the
// window's gradient.

namespace shardwise::kernels {
namespace {

constexpr int64_t TURNS = 4;
constexpr int64_t GRADIENTS_AHEAD = 512;

/// Adds each gradient to the sum at its winner's position, if that is one of `owned`. Neighbouring windows
/// often share a winner, and their additions would wait for each other, so it takes turns among distant ones.
/// Channels never share one, and going in order keeps fewer sums in the cache.
template <bool TAKES_TURNS, typename Gradient>
void add_to_winners(int64_t const* winners, Gradient const* gradients, int64_t count, Range owned,
                    float* sums, Fetcher& next_sums) {
  auto const first = ~static_cast<std::uint32_t>(owned.begin);
  auto const size = static_cast<std::uint32_t>(owned.size());
  auto const add = [&](int64_t i) {
    if (std::uint32_t const index =
            (first - static_cast<std::uint32_t>(winners[i])) % std::uint32_t{MAX_POSITIONS};
        index < size) [[likely]] {
      sums[index] += static_cast<float>(gradients[i]);
    }
  };
  Fetcher sums_ahead = next_sums;
  Fetcher gradients_ahead{reinterpret_cast<std::uintptr_t>(gradients) +
                              (TAKES_TURNS ? count : GRADIENTS_AHEAD) * sizeof(Gradient),
                          TURNS * sizeof(Gradient)};
  int64_t const distance = count / TURNS;
  for (int64_t i = 0; i < distance; ++i) {
    sums_ahead.fetch<1>();
    gradients_ahead.fetch<1>();
#pragma GCC unroll 4
    for (int64_t turn = 0; turn < TURNS; ++turn) {
      add(TAKES_TURNS ? i + turn * distance : i * TURNS + turn);
    }
  }
  for (int64_t i = TURNS * distance; i < count; ++i) {
    add(i);
  }
  next_sums = sums_ahead;
}

/// One for each thread.
class BandWorker {
 public:
  BandWorker(ForwardPlan const& plan, Bands const& bands, void const* input, void const* output_grad,
             void* input_grad)
      : plan_(plan),
        bands_(bands),
        output_grad_(output_grad),
        input_grad_(input_grad),
        pooler_(plan, input),
        winners_(plan.lengths[HEIGHT] * plan.lengths[WIDTH] * plan.problem.channels * plan.passes.lane_bytes),
        wide_sums_(plan.problem.input_type == DataType::F32 ? 0 : bands.length * bands.line_size) {}

  void run(int64_t plane, int64_t band) {
    PoolProblem const& problem = plan_.problem;
    PoolAxis const& axis = problem.axes[bands_.axis];
    Range const lines = intersect({band * bands_.length, (band + 1) * bands_.length}, {0, axis.input_size});
    int64_t const plane_offset = problem.input_offset({plane});
    int64_t const offset = plane_offset + lines.begin * bands_.line_size;
    int64_t const count = lines.size() * bands_.line_size;
    sums_ = wide_sums_.empty() ? static_cast<float*>(input_grad_) + offset : wide_sums_.data();
    cleared_ = 0;

    TileGrid grid{get_whole_tile(problem.output_sizes()), plan_.lengths};
    grid.area[bands_.axis] = axis.get_windows_meeting(lines);
    if (!grid.area[bands_.axis].empty()) {
      int64_t const origin =
          std::clamp<int64_t>(axis.window.start(grid.area[bands_.axis].begin), 0, lines.begin);
      pooler_.count_positions_from(plane_offset + origin * bands_.line_size);
      Range const owned{(lines.begin - origin) * bands_.line_size, (lines.end - origin) * bands_.line_size};
      grid.for_each({0, grid.count_in_plane()}, [&](int64_t /*plane*/, Tile const& tile) {
        int64_t const reached = std::min(axis.window.reach(tile[bands_.axis]).end, lines.end);
        clear_up_to((reached - lines.begin) * bands_.line_size);
        add_tile(plane, tile, owned);
      });
    }
    clear_up_to(count);
    if (!wide_sums_.empty()) {
      visit_floating(problem.input_type, [&]<typename T>(T) {
        std::transform(sums_, sums_ + count, static_cast<T*>(input_grad_) + offset, narrow<T, float>);
      });
    }
  }

 private:
  /// Clearing just ahead of the additions keeps the sums in the cache.
  void clear_up_to(int64_t end) {
    if (cleared_ < end) {
      std::fill(sums_ + cleared_, sums_ + end, 0.0F);
      cleared_ = end;
      next_sums_.address = reinterpret_cast<std::uintptr_t>(sums_ + end);
    }
  }

  void add_tile(int64_t plane, Tile const& tile, Range owned) {
    PoolProblem const& problem = plan_.problem;
    int64_t const width = tile[WIDTH].size() * problem.channels;
    int64_t const pitch = problem.output_row_pitch();
    pooler_.pool(plane, tile, winners_.data(), width);
    int64_t const run = pitch == width ? tile[HEIGHT].size() : 1;
    visit_floating(problem.output_type, [&]<typename Gradient>(Gradient) {
      auto const* const gradients =
          static_cast<Gradient const*>(output_grad_) + problem.output_offset({plane, get_corner(tile)});
      auto const add =
          problem.channels < TURNS ? &add_to_winners<true, Gradient> : &add_to_winners<false, Gradient>;
      for (int64_t row = 0; row < tile[HEIGHT].size(); row += run) {
        add(static_cast<int64_t const*>(winners_.data()) + row * width, gradients + row * pitch, run * width,
            owned, sums_, next_sums_);
      }
    });
  }

  ForwardPlan const& plan_;
  Bands const& bands_;
  void const* output_grad_;
  void* input_grad_;
  TilePooler pooler_;
  ScratchBuffer winners_;
  std::vector<float> wide_sums_;  ///< A 16-bit gradient is added up here and rounded once.
  float* sums_ = nullptr;
  int64_t cleared_ = 0;
  Fetcher next_sums_{
      0, ceil_div(TURNS* plan_.problem.input_count() * int64_t{sizeof(float)}, plan_.problem.output_count())};
};

}  // namespace

std::optional<KernelStatus> try_tuned_extreme_backward(PoolProblem const& given, void const* input,
                                                       void const* output_grad, void* input_grad,
                                                       CpuOptions const& options) {
  std::optional<ForwardPlan> const plan = plan_forward(given, options.vectors, Reduce::WINNER);
  if (!plan || given.output_type == DataType::F64) {
    return std::nullopt;
  }
  Bands const bands{plan->problem};
  if (!bands.has_few_positions) {
    return std::nullopt;
  }
  return run_in_parallel(options.threads, plan->problem.planes * bands.count, [&](Range numbers) {
    BandWorker worker{*plan, bands, input, output_grad, input_grad};
    for (int64_t number = numbers.begin; number < numbers.end; ++number) {
      worker.run(number / bands.count, number % bands.count);
    }
  });
}

}  // namespace shardwise::kernels
