// Asks about ResNet-50's pooling layer: by batch, by rows, and by rows with a halo.

#include <iostream>

#include <shardwise/op-attrs/ops/pool.h>

using namespace shardwise;

int main() {
  Pool2DAttrs const pool{
      .pool_type = PoolOp::MAX, .kernel = {3, 3}, .stride = {2, 2}, .padding = {{{1, 1}, {1, 1}}}};
  TensorShape const images{{64, 64, 112, 112}, DataType::F32};

  ParallelTensorShape const by_batch =
      lift_to_parallel_with_degrees(images, SumDegree{1}, DiscardCopyDegree{1}, {4, 1, 1, 1}).value();
  tl::expected<ParallelTensorShape, ShapeError> const output = get_output_shape(pool, by_batch);
  std::cout << to_string(output.value()) << '\n';  // f32[64/4, 64, 56, 56]

  ParallelTensorShape const by_rows = parse_shape("f32[64, 64, 112/2, 112]").value();
  ShapeError const error = get_output_shape(pool, by_rows).error();
  if (error.code == ErrorCode::NEEDS_HALO) {
    HaloPlan const plan = get_halo_plan(pool, by_rows).value();
    std::cout << error.message() << '\n' << plan.total_bytes << " bytes move\n";
  }
  return error.code == ErrorCode::NEEDS_HALO ? 0 : 1;
}
