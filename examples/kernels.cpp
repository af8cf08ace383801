// Pools a row whole, then as two tasks that exchange a halo.

#include <iostream>

#include <shardwise/kernels/sharded.h>

int main() {
  using namespace shardwise;
  using namespace shardwise::kernels;

  Pool1DAttrs const pool{.pool_type = PoolOp::MAX, .kernel = {3}, .stride = {1}, .padding = {{{1, 1}}}};
  TensorShape const shape{{1, 1, 4}, DataType::F32};
  std::vector<float> const input{1, 2, 3, 4};
  std::vector<float> output(4);

  KernelStatus status = pool_forward(pool, make_view(shape, input), make_view(shape, output));
  if (!status) {
    std::cerr << status.error().message << '\n';
    return 1;
  }

  ShardedPool const halves = ShardedPool::create(pool, parse_shape("f32[1, 1, 4/2]").value()).value();
  std::vector<float> joined(4);
  std::vector<ConstTensorView> inputs;
  std::vector<TensorView> outputs;
  for (int task = 0; task < halves.task_count(); ++task) {
    inputs.push_back(make_view(halves.input_piece(task), std::span{input}.subspan(2UL * task, 2)));
    outputs.push_back(make_view(halves.output_piece(task), std::span{joined}.subspan(2UL * task, 2)));
  }
  status = pool_forward(halves, inputs, outputs);

  for (float const value : joined) {
    std::cout << value << '\n';
  }
  return status && output == std::vector<float>{2, 3, 4, 4} && joined == output ? 0 : 1;
}
