#include "cudnn_peer.h"

#if __has_include(<cudnn.h>)
#include <cudnn.h>
#include <dlfcn.h>

// cuDNN is loaded at run time, so that the program also starts without it.
#define CUDNN(name) reinterpret_cast<decltype(&(name))>(dlsym(library, #name))

namespace shardwise::bench {

std::vector<CudnnPasses> prepare_cudnn(SquarePool const& pool, Layout layout, DataType dtype,
                                       std::int64_t output_size, DevicePointers const& tensors) {
  // The handle and the descriptors last until the program ends.
  static void* const library = dlopen(("libcudnn.so." + std::to_string(CUDNN_MAJOR)).c_str(), RTLD_NOW);
  static cudnnHandle_t handle = nullptr;
  if (library == nullptr || CUDNN(cudnnPoolingForward) == nullptr ||
      (handle == nullptr && CUDNN(cudnnCreate)(&handle) != CUDNN_STATUS_SUCCESS)) {
    return {};
  }
  auto const describe = [&](std::int64_t size) {
    cudnnTensorDescriptor_t tensor = nullptr;
    CUDNN(cudnnCreateTensorDescriptor)(&tensor);
    CUDNN(cudnnSetTensor4dDescriptor)
    (tensor, layout == Layout::CHANNELS_LAST ? CUDNN_TENSOR_NHWC : CUDNN_TENSOR_NCHW,
     dtype == DataType::BF16 ? CUDNN_DATA_BFLOAT16 : CUDNN_DATA_FLOAT, static_cast<int>(pool.batch),
     static_cast<int>(pool.channels), static_cast<int>(size), static_cast<int>(size));
    return tensor;
  };
  cudnnTensorDescriptor_t const x = describe(pool.size);
  cudnnTensorDescriptor_t const y = describe(output_size);
  auto const kernel = static_cast<int>(pool.kernel);
  auto const padding = static_cast<int>(pool.padding);
  auto const stride = static_cast<int>(pool.stride);
  auto const prepare = [&](cudnnPoolingMode_t mode) {
    static constexpr float ONE = 1;
    static constexpr float ZERO = 0;
    cudnnPoolingDescriptor_t window = nullptr;
    CUDNN(cudnnCreatePoolingDescriptor)(&window);
    CUDNN(cudnnSetPooling2dDescriptor)
    (window, mode, CUDNN_PROPAGATE_NAN, kernel, kernel, padding, padding, stride, stride);
    return CudnnPasses{[=, run = CUDNN(cudnnPoolingForward)] {
                         return run(handle, window, &ONE, x, tensors.input, &ZERO, y, tensors.output) ==
                                CUDNN_STATUS_SUCCESS;
                       },
                       [=, run = CUDNN(cudnnPoolingBackward)] {
                         return run(handle, window, &ONE, y, tensors.output, y, tensors.output_grad, x,
                                    tensors.input, &ZERO, x, tensors.input_grad) == CUDNN_STATUS_SUCCESS;
                       }};
  };
  if (pool.is_max != 0) {
    return {prepare(CUDNN_POOLING_MAX), prepare(CUDNN_POOLING_MAX_DETERMINISTIC)};
  }
  return {prepare(CUDNN_POOLING_AVERAGE_COUNT_EXCLUDE_PADDING)};
}

}  // namespace shardwise::bench

#else

std::vector<shardwise::bench::CudnnPasses> shardwise::bench::prepare_cudnn(
    SquarePool const& /*pool*/, Layout /*layout*/, DataType /*dtype*/, std::int64_t /*output_size*/,
    DevicePointers const& /*tensors*/) {
  return {};
}

#endif
