#include "cuda/launch.h"
#include "per_element.h"

// Neighbouring threads take neighbouring items, so their accesses coalesce.

namespace shardwise::kernels {
namespace {

constexpr int BLOCK_SIZE = 256;
constexpr int WARP_SIZE = 32;
/// Beyond this many blocks, a thread takes several items.
constexpr int64_t MAX_BLOCKS = 1 << 20;

__device__ int64_t get_thread_index() {
  return int64_t{blockIdx.x} * BLOCK_SIZE + threadIdx.x;
}

__device__ int64_t get_thread_count() {
  return int64_t{gridDim.x} * BLOCK_SIZE;
}

unsigned count_blocks(int64_t threads) {
  return static_cast<unsigned>(std::min(ceil_div(threads, BLOCK_SIZE), MAX_BLOCKS));
}

template <typename Step>
__global__ void __launch_bounds__(BLOCK_SIZE) run_items(int64_t count, __grid_constant__ Step const step) {
  for (int64_t item = get_thread_index(); item < count; item += get_thread_count()) {
    step(item);
  }
}

/// The value of the thread `distance` further on in the warp, for a type of any size.
template <typename Value>
__device__ Value shuffle_down(Value value, int distance) {
  unsigned words[(sizeof(Value) + 3) / 4] = {};
  memcpy(words, &value, sizeof value);
  for (unsigned& word : words) {
    word = __shfl_down_sync(~0U, word, distance);
  }
  memcpy(&value, words, sizeof value);
  return value;
}

/// A warp takes each plane.
template <typename Step>
__global__ void __launch_bounds__(BLOCK_SIZE) run_planes(int64_t count, __grid_constant__ Step const step) {
  int const member = static_cast<int>(threadIdx.x % WARP_SIZE);
  for (int64_t plane = get_thread_index() / WARP_SIZE; plane < count;
       plane += get_thread_count() / WARP_SIZE) {
    auto value = step.reduce_share(plane, member, WARP_SIZE);
    for (int distance = WARP_SIZE / 2; distance > 0; distance /= 2) {
      value = step.reduction.combine(value, shuffle_down(value, distance));
    }
    if (member == 0) {
      step.store(plane, value);
    }
  }
}

struct DeviceLauncher {
  CudaStream stream;

  template <typename Step>
  KernelStatus operator()(int64_t count, Step const& step) const {
    run_items<<<count_blocks(count), BLOCK_SIZE, 0, stream>>>(count, step);
    return check_cuda(cudaGetLastError());
  }

  template <typename T, typename Reduction>
  KernelStatus operator()(int64_t count, PoolPlanes<T, Reduction> const& step) const {
    run_planes<<<count_blocks(count * WARP_SIZE), BLOCK_SIZE, 0, stream>>>(count, step);
    return check_cuda(cudaGetLastError());
  }
};

/// Applies the activation to `pooled`, or given `gradients` leaves there the gradient before it.
struct ActivateOutputs {
  PoolProblem problem;
  Activation activation;
  void* pooled;
  void const* gradients = nullptr;

  __device__ void operator()(int64_t item) const {
    int64_t const offset = problem.output_offset(problem.get_site(item, problem.output_sizes()));
    if (gradients == nullptr) {
      visit_type(problem.output_type, [&](auto type) {
        auto& value = static_cast<decltype(type)*>(pooled)[offset];
        value = activate(activation, value);
      });
      return;
    }
    visit_floating(problem.output_type, [&](auto type) {
      using T = decltype(type);
      T& value = static_cast<T*>(pooled)[offset];
      value = narrow<T>(get_gradient_before(activation, value, static_cast<T const*>(gradients)[offset]));
    });
  }
};

}  // namespace

KernelStatus queue_forward(PoolProblem const& problem, void const* input, void* output, CudaStream stream) {
  DeviceLauncher const launch{stream};
  SHARDWISE_TRY(launch_forward(problem, input, output, launch));
  if (!problem.activation) {
    return {};
  }
  return launch(problem.output_count(), ActivateOutputs{problem, *problem.activation, output});
}

KernelStatus queue_backward(PoolProblem const& problem, void const* input, void const* output_grad,
                            void* input_grad, CudaStream stream) {
  DeviceLauncher const launch{stream};
  DeviceTensor before_activation;
  if (problem.activation) {
    SHARDWISE_ASSIGN(before_activation,
                     DeviceTensor::allocate({{problem.output_extent()}, problem.output_type}, stream));
    void* const pooled = before_activation.view().bytes.data();
    SHARDWISE_TRY(launch_forward(problem, input, pooled, launch));
    SHARDWISE_TRY(
        launch(problem.output_count(), ActivateOutputs{problem, *problem.activation, pooled, output_grad}));
    output_grad = pooled;
  }
  DeviceTensor notes;
  if (problem.takes_notes()) {
    SHARDWISE_ASSIGN(notes, DeviceTensor::allocate({{problem.output_count()}, DataType::I64}, stream));
  }
  return launch_backward(problem, input, output_grad, input_grad, notes.view().bytes.data(), launch);
}

}  // namespace shardwise::kernels
