#pragma once

#include <stdexcept>

#include <shardwise/kernels/cuda.h>

namespace shardwise::bench {

template <typename T>
T take(kernels::KernelResult<T> result) {
  if (!result) {
    throw std::runtime_error{result.error().message};
  }
  if constexpr (!std::is_void_v<T>) {
    return std::move(*result);
  }
}

inline kernels::Tensor make_random(TensorShape const& shape, std::uint64_t seed) {
  kernels::Tensor tensor = take(kernels::Tensor::allocate(shape));
  kernels::fill_with_random(tensor.view(), seed);
  return tensor;
}

/// Compares the kernels with the reference, and returns the number of pools that differ.
int check_cuda_kernels();

/// Prints tables of their times beside cuDNN's and a copy's.
void time_cuda_kernels();

}  // namespace shardwise::bench
