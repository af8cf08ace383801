#include "cpu/paths.h"
#include "cpu/threads.h"
#include "cpu/tile_pooler.h"

namespace shardwise::kernels {

std::optional<KernelStatus> try_tuned_forward(PoolProblem const& given, void const* input, void* output,
                                              CpuOptions const& options) {
  std::optional<ForwardPlan> const plan =
      plan_forward(given, options.vectors, given.picks_extreme() ? Reduce::EXTREME : Reduce::SUM);
  if (!plan) {
    return std::nullopt;
  }
  PoolProblem const& problem = plan->problem;
  TileGrid const grid{get_whole_tile(problem.output_sizes()), plan->lengths};
  return run_in_parallel(options.threads, problem.planes * grid.count_in_plane(), [&](Range numbers) {
    TilePooler pooler{*plan, input};
    grid.for_each(numbers, [&](int64_t plane, Tile const& tile) {
      int64_t const offset = problem.output_offset({plane, get_corner(tile)});
      pooler.pool(plane, tile, advance(output, offset, size_of(problem.output_type)),
                  problem.output_row_pitch());
    });
  });
}

}  // namespace shardwise::kernels
