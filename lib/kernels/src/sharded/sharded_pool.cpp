#include <shardwise/kernels/sharded.h>

#include "arguments.h"

namespace shardwise::kernels {

KernelResult<ShardedPool> ShardedPool::create(Pooling const& attrs, ParallelTensorShape const& input,
                                              Allowances allowances) {
  std::array inputs{input, input};
  if (attrs.unpools() && validate(input, allowances)) {
    inputs[1].dtype = DataType::I64;
    inputs[1].sum_degree = {};
    inputs[1].discard_copy_degree = {input.discard_copy_degree.value * input.sum_degree.value};
  }
  return create(attrs, ParallelShapes{inputs}.first(attrs.unpools() ? 2 : 1), allowances);
}

KernelResult<ShardedPool> ShardedPool::create(Pooling const& attrs, ParallelShapes inputs,
                                              Allowances allowances) {
  Inference inference;
  SHARDWISE_TRY(
      std::visit([&](auto const& ranked) { return infer(ranked, inputs, allowances, inference); }, attrs));
  SHARDWISE_TRY(check_tasks_can_be_listed(inference.signature, inference.grid));
  ShardedPool pool;
  pool.attrs_ = attrs;
  pool.input_ = inputs[0];
  pool.grid_ = inference.grid;
  SHARDWISE_ASSIGN(pool.halo_plan_, get_halo_plan(inference.signature, inference.grid));
  SHARDWISE_TRY(check_has_kernels(pool.input().dtype));
  SHARDWISE_TRY(check_has_kernels(pool.output().dtype));
  for (int axis = 0; axis < pool.input().rank() - 2; ++axis) {
    if (int const dim = get_first_spatial_dim(attrs.layout()) + axis;
        has_blocks(get_cut(pool.input(), dim))) {
      return failure(ErrorCode::CANNOT_SHARD,
                     "the kernels take blocks along the batch and the channels, but " +
                         to_string(pool.input()) + " has them along dimension " + std::to_string(dim));
    }
  }
  for (std::int64_t task = 0; task < inference.grid.task_count; ++task) {
    SHARDWISE_ASSIGN(pool.tasks_.emplace_back(), get_task_pieces(inference.signature, inference.grid, task));
  }
  return pool;
}

std::string to_string(ShardedPool const& pool) {
  return to_string(pool.attrs()) + " on " + to_string(pool.input());
}

}  // namespace shardwise::kernels
