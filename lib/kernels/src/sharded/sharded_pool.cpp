#include <shardwise/kernels/sharded.h>

namespace shardwise::kernels {

KernelResult<ShardedPool> ShardedPool::create(AnyPoolAttrs const& attrs, ParallelTensorShape const& input,
                                              Halos halos) {
  Inference inference;
  SHARDWISE_TRY(std::visit(
      [&](auto const& ranked) {
        return infer(ranked, {&input, 1}, halos, inference);
      },
      attrs));
  SHARDWISE_TRY(check_tasks_can_be_listed(inference.signature, inference.grid));
  ShardedPool pool;
  pool.attrs_ = attrs;
  pool.input_ = input;
  SHARDWISE_ASSIGN(pool.halo_plan_, get_halo_plan(inference.signature, inference.grid));
  for (std::int64_t task = 0; task < inference.grid.task_count; ++task) {
    SHARDWISE_ASSIGN(pool.tasks_.emplace_back(), get_task_pieces(inference.signature, inference.grid, task));
  }
  return pool;
}

}  // namespace shardwise::kernels
