#include <shardwise/kernels/cuda.h>

namespace shardwise::kernels {
namespace {

/// One piece of each task.
template <typename View>
std::vector<View> get_pieces(std::vector<TaskTensors>& tasks, Tensor TaskTensors::*piece) {
  std::vector<View> views;
  views.reserve(tasks.size());
  for (TaskTensors& task : tasks) {
    views.push_back((task.*piece).view());
  }
  return views;
}

KernelResult<Passes> bind_to_host(ShardedPool const& pool, std::vector<TaskTensors>& tasks) {
  auto const x = get_pieces<ConstTensorView>(tasks, &TaskTensors::input);
  auto const y = get_pieces<TensorView>(tasks, &TaskTensors::output);
  auto const dy = get_pieces<ConstTensorView>(tasks, &TaskTensors::output_grad);
  auto const dx = get_pieces<TensorView>(tasks, &TaskTensors::input_grad);
  return Passes{[=, &pool] { return cuda_pool_forward(pool, x, y); },
                [=, &pool] { return cuda_pool_backward(pool, x, dy, dx); }};
}

KernelResult<Passes> bind_to_device(ShardedPool const& pool, std::vector<TaskTensors>& tasks) {
  if (tasks.size() != 1) {
    return failure(ErrorCode::CANNOT_SHARD, "timing on a GPU takes an input in one piece");
  }
  Pooling const& attrs = pool.attrs();
  TaskTensors const& host = tasks[0];
  struct Resident {
    DeviceTensor input, output, output_grad, input_grad;
  };
  auto const gpu = std::make_shared<Resident>();
  SHARDWISE_ASSIGN(gpu->input, DeviceTensor::upload(host.input.view()));
  SHARDWISE_ASSIGN(gpu->output, DeviceTensor::allocate(host.output.view().shape));
  if (!host.output_grad.view().bytes.empty()) {
    SHARDWISE_ASSIGN(gpu->output_grad, DeviceTensor::upload(host.output_grad.view()));
    SHARDWISE_ASSIGN(gpu->input_grad, DeviceTensor::allocate(host.input.view().shape));
  }
  auto const finish = [](KernelStatus const& queued) { return queued ? cuda_synchronize() : queued; };
  return Passes{[=] { return finish(cuda_pool_forward(attrs, gpu->input.view(), gpu->output.view())); },
                [=] {
                  return finish(cuda_pool_backward(attrs, gpu->input.view(), gpu->output_grad.view(),
                                                   gpu->input_grad.view()));
                }};
}

}  // namespace

KernelResult<Runner> get_cuda_runner() {
  SHARDWISE_TRY(get_cuda_device_name());
  return Runner{bind_to_host, bind_to_device};
}

}  // namespace shardwise::kernels
