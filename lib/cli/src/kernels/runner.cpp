#include "kernels/runner.h"

#ifdef SHARDWISE_HAS_CUDA
#include <shardwise/kernels/cuda.h>
#endif

namespace shardwise::cli {
namespace {

using namespace kernels;

template <typename View>
std::vector<View> get_views(std::vector<TaskTensors>& tasks, Tensor TaskTensors::*piece) {
  std::vector<View> views;
  views.reserve(tasks.size());
  for (TaskTensors& task : tasks) {
    views.push_back((task.*piece).view());
  }
  return views;
}

#ifdef SHARDWISE_HAS_CUDA
KernelResult<Runner::Passes> bind_on_gpu(AnyPoolAttrs const& attrs, TaskTensors const& host) {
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
  return Runner::Passes{
      [=] { return finish(cuda_pool_forward(attrs, gpu->input.view(), gpu->output.view())); },
      [=] {
        return finish(
            cuda_pool_backward(attrs, gpu->input.view(), gpu->output_grad.view(), gpu->input_grad.view()));
      }};
}
#endif

}  // namespace

KernelResult<Runner> Runner::create(std::string const& device, CpuOptions const& options) {
  if (device != "cpu" && device != "cuda") {
    return kernel_failure("--device: expected cpu or cuda, but got " + device);
  }
  Runner runner;
  runner.uses_cuda_ = device == "cuda";
  runner.options_ = options;
  if (runner.uses_cuda_) {
#ifdef SHARDWISE_HAS_CUDA
    if (KernelResult<std::string> const name = get_cuda_device_name(); !name) {
      return kernel_failure("--device cuda: " + name.error().message);
    }
#else
    return kernel_failure("--device cuda: this program was built without CUDA");
#endif
  }
  return runner;
}

Runner::Passes Runner::bind(ShardedPool const& pool, std::vector<TaskTensors>& tasks) const {
  auto const x = get_views<ConstTensorView>(tasks, &TaskTensors::input);
  auto const y = get_views<TensorView>(tasks, &TaskTensors::output);
  auto const dy = get_views<ConstTensorView>(tasks, &TaskTensors::output_grad);
  auto const dx = get_views<TensorView>(tasks, &TaskTensors::input_grad);
#ifdef SHARDWISE_HAS_CUDA
  if (uses_cuda_) {
    return {[=, &pool] { return cuda_pool_forward(pool, x, y); },
            [=, &pool] { return cuda_pool_backward(pool, x, dy, dx); }};
  }
#endif
  return {[=, &pool, options = options_] { return pool_forward(pool, x, y, options); },
          [=, &pool, options = options_] { return pool_backward(pool, x, dy, dx, options); }};
}

KernelResult<Runner::Passes> Runner::bind_resident(ShardedPool const& pool,
                                                   std::vector<TaskTensors>& tasks) const {
#ifdef SHARDWISE_HAS_CUDA
  if (uses_cuda_) {
    return tasks.size() == 1 ? bind_on_gpu(pool.attrs(), tasks[0])
                             : kernel_failure("--time on a GPU takes an input in one piece");
  }
#endif
  return bind(pool, tasks);
}

}  // namespace shardwise::cli
