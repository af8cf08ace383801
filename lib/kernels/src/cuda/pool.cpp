#include "arguments.h"
#include "cuda/launch.h"

namespace shardwise::kernels {
namespace {

/// A kernel that touched ordinary host memory would end every stream of the process.
KernelStatus check_reachable(std::initializer_list<ConstTensorView> views) {
  for (ConstTensorView const& view : views) {
    cudaPointerAttributes attributes{};
    SHARDWISE_TRY(check_cuda(cudaPointerGetAttributes(&attributes, view.bytes.data())));
    if (attributes.devicePointer != view.bytes.data()) {
      return failure(ErrorCode::INVALID_SHAPE,
                     "the view of " + to_string(view.shape) + " is not of memory that the GPU can reach");
    }
  }
  return {};
}

}  // namespace

KernelStatus check_cuda(cudaError_t code) {
  if (code == cudaSuccess) {
    return {};
  }
  cudaGetLastError();  // Clears it, or the next launch would report it again.
  return failure(ErrorCode::FAILED, std::string{"CUDA failed: "} + cudaGetErrorString(code));
}

KernelStatus check_has_no_indices(Pooling const& attrs) {
  if (attrs.unpools() || attrs.returns_indices()) {
    return failure(ErrorCode::INVALID_ATTRS,
                   "CUDA has no kernel for indices or unpooling; run it on the CPU");
  }
  return {};
}

KernelResult<std::string> get_cuda_device_name() {
  int driver_version = 0;
  cudaDriverGetVersion(&driver_version);
  if (driver_version == 0) {
    return failure(ErrorCode::FAILED, "this machine has no CUDA driver");
  }
  int device = 0;
  cudaDeviceProp properties{};
  SHARDWISE_TRY(check_cuda(cudaGetDevice(&device)));
  SHARDWISE_TRY(check_cuda(cudaGetDeviceProperties(&properties, device)));
  return std::string{properties.name};
}

KernelStatus cuda_pool_forward(Pooling const& attrs, ConstTensorView const& input, TensorView const& output,
                               CudaStream stream) {
  SHARDWISE_TRY(check_has_no_indices(attrs));
  SHARDWISE_ASSIGN(PoolProblem const problem,
                   check_call(attrs, {.input = input, .output = output}, Pass::FORWARD));
  SHARDWISE_TRY(check_reachable({input, output}));
  return queue_forward(problem, input.bytes.data(), output.bytes.data(), stream);
}

KernelStatus cuda_pool_backward(Pooling const& attrs, ConstTensorView const& input,
                                ConstTensorView const& output_grad, TensorView const& input_grad,
                                CudaStream stream) {
  SHARDWISE_TRY(check_has_no_indices(attrs));
  PoolViews const views{.input = input, .output_grad = output_grad, .input_grad = input_grad};
  SHARDWISE_ASSIGN(PoolProblem const problem, check_call(attrs, views, Pass::BACKWARD));
  SHARDWISE_TRY(check_reachable({input, output_grad, input_grad}));
  return queue_backward(problem, input.bytes.data(), output_grad.bytes.data(), input_grad.bytes.data(),
                        stream);
}

KernelStatus cuda_synchronize(CudaStream stream) {
  return check_cuda(cudaStreamSynchronize(stream));
}

void DeviceTensor::Free::operator()(std::byte* memory) const {
  cudaFreeAsync(memory, stream);
}

KernelResult<DeviceTensor> DeviceTensor::allocate(TensorShape const& shape, CudaStream stream) {
  SHARDWISE_TRY(validate(shape));
  SHARDWISE_ASSIGN(int64_t const bytes, get_size_in_bytes(shape));
  void* memory = nullptr;
  SHARDWISE_TRY(check_cuda(cudaMallocAsync(&memory, bytes, stream)));
  DeviceTensor tensor;
  tensor.memory_ = {static_cast<std::byte*>(memory), Free{stream}};
  tensor.view_ = {shape, {tensor.memory_.get(), static_cast<std::size_t>(bytes)}};
  return tensor;
}

KernelResult<DeviceTensor> DeviceTensor::upload(ConstTensorView const& host, CudaStream stream) {
  SHARDWISE_TRY(check_view("the host's tensor", host, host.shape));
  SHARDWISE_ASSIGN(DeviceTensor tensor, allocate(host.shape, stream));
  SHARDWISE_TRY(check_cuda(cudaMemcpyAsync(tensor.memory_.get(), host.bytes.data(), host.bytes.size(),
                                           cudaMemcpyHostToDevice, stream)));
  return tensor;
}

KernelStatus DeviceTensor::download(TensorView const& host) const {
  SHARDWISE_TRY(check_view("the host's tensor", host, view_.shape));
  CudaStream const stream = memory_.get_deleter().stream;
  SHARDWISE_TRY(check_cuda(
      cudaMemcpyAsync(host.bytes.data(), memory_.get(), host.bytes.size(), cudaMemcpyDeviceToHost, stream)));
  return cuda_synchronize(stream);
}

}  // namespace shardwise::kernels
