#include "cuda/launch.h"
#include "steps/launching.h"

// Neighbouring threads take neighbouring items, so their accesses coalesce.

namespace shardwise::kernels {
namespace {

constexpr int WARP_SIZE = 32;
constexpr int WARPS_IN_TEAM = 16;
constexpr int64_t MAX_SMALL_PLANE = 256;
/// Beyond this many blocks, a thread takes several items.
constexpr int64_t MAX_BLOCKS = 1 << 20;

__device__ int64_t get_thread_index() {
  return int64_t{blockIdx.x} * BLOCK_SIZE + threadIdx.x;
}

__device__ int64_t get_thread_count() {
  return int64_t{gridDim.x} * BLOCK_SIZE;
}

int64_t count_blocks(int64_t threads) {
  return std::min(ceil_div(threads, BLOCK_SIZE), MAX_BLOCKS);
}

template <typename Step>
__global__ void __launch_bounds__(BLOCK_SIZE) run_items(int64_t count, __grid_constant__ Step const step) {
  for (int64_t item = get_thread_index(); item < count; item += get_thread_count()) {
    step(item);
  }
}

template <typename Step>
__global__ void __launch_bounds__(BLOCK_SIZE) run_narrow_items(int count, __grid_constant__ Step const step) {
  if (int const item = static_cast<int>(blockIdx.x * BLOCK_SIZE + threadIdx.x); item < count) {
    step(item);
  }
}

template <typename Tiles>
__global__ void __launch_bounds__(BLOCK_SIZE) run_tiles(__grid_constant__ Tiles const tiles) {
  extern __shared__ __align__(TileTeam::ALIGNMENT) std::byte scratch[];
  tiles(static_cast<int>(blockIdx.x), scratch, {static_cast<int>(threadIdx.x), BLOCK_SIZE});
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

/// A team of neighbouring threads takes each plane. All threads of a warp must take part in its shuffles.
template <typename Step>
__global__ void __launch_bounds__(BLOCK_SIZE)
    run_planes(int64_t count, int team_bits, __grid_constant__ Step const step) {
  int const team_size = 1 << team_bits;
  int const member = static_cast<int>(threadIdx.x) & (team_size - 1);
  for (int64_t thread = get_thread_index(); (thread & -WARP_SIZE) >> team_bits < count;
       thread += get_thread_count()) {
    int64_t const plane = thread >> team_bits;
    auto value = plane < count ? step.reduce_share(plane, member, team_size) : step.reduction.identity();
    for (int distance = team_size / 2; distance > 0; distance /= 2) {
      value = step.reduction.combine(value, shuffle_down(value, distance));
    }
    if (member == 0 && plane < count) {
      step.store(plane, value);
    }
  }
}

/// With channels last a warp's threads take neighbouring outputs, and a team has a thread of each warp.
template <typename Step>
__global__ void __launch_bounds__(WARPS_IN_TEAM* WARP_SIZE)
    run_pixels(int64_t count, __grid_constant__ Step const step) {
  __shared__ typename Step::Value shares[WARPS_IN_TEAM][WARP_SIZE];
  int const member = static_cast<int>(threadIdx.x) / WARP_SIZE;
  int const lane = static_cast<int>(threadIdx.x) % WARP_SIZE;
  int const team_size = static_cast<int>(blockDim.x) / WARP_SIZE;
  for (int64_t first = int64_t{blockIdx.x} * WARP_SIZE; first < count;
       first += int64_t{gridDim.x} * WARP_SIZE) {
    bool const is_real = first + lane < count;
    auto value = is_real ? step.reduce_share(first + lane, member, team_size) : step.reduction.identity();
    shares[member][lane] = value;
    __syncthreads();
    if (member == 0 && is_real) {
      for (int other = 1; other < team_size; ++other) {
        value = step.reduction.combine(value, shares[other][lane]);
      }
      step.store(first + lane, value);
    }
    __syncthreads();
  }
}

struct LaunchSize {
  int64_t blocks = 1;
  int threads = BLOCK_SIZE;
  int64_t scratch_bytes = 0;
};

class DeviceLauncher {
 public:
  explicit DeviceLauncher(CudaStream stream) : stream_(stream) {}

  template <typename Step>
  KernelStatus operator()(int count, Step const& step) const {
    return launch(&run_narrow_items<Step>, {ceil_div(count, BLOCK_SIZE)}, count, step);
  }

  template <typename Step>
  KernelStatus operator()(int64_t count, Step const& step) const {
    return launch(&run_items<Step>, {count_blocks(count)}, count, step);
  }

  template <typename T, typename Reduction>
  KernelStatus operator()(int64_t count, PoolPlanes<T, Reduction> const& step) const {
    // A large team would spend longer on combining a small plane than on reading it.
    bool const is_small = step.problem.input_count() / count <= MAX_SMALL_PLANE;
    if (step.problem.channels > 1) {
      LaunchSize const size{std::min(ceil_div(count, WARP_SIZE), MAX_BLOCKS),
                            is_small ? BLOCK_SIZE : WARPS_IN_TEAM * WARP_SIZE};
      return launch(&run_pixels<PoolPlanes<T, Reduction>>, size, count, step);
    }
    int const team_bits = is_small ? 3 : 5;
    return launch(&run_planes<PoolPlanes<T, Reduction>>, {count_blocks(count << team_bits)}, count, team_bits,
                  step);
  }

  template <typename Patch>
  KernelStatus operator()(TiledPatches<Patch> const& tiles) const {
    return launch(&run_tiles<TiledPatches<Patch>>,
                  {tiles.count_tiles(), BLOCK_SIZE, tiles.get_scratch_bytes()}, tiles);
  }

  KernelResult<void*> allocate(int64_t count, DataType type) {
    SHARDWISE_ASSIGN(allocated_.emplace_back(), DeviceTensor::allocate({{count}, type}, stream_));
    return allocated_.back().view().bytes.data();
  }

 private:
  /// Unlike `<<<>>>`, this returns its own error, and not one that the caller's earlier work left.
  template <typename... Parameters>
  KernelStatus launch(void (*kernel)(Parameters...), LaunchSize size,
                      std::type_identity_t<Parameters>... arguments) const {
    void* addresses[] = {&arguments...};
    return check_cuda(cudaLaunchKernel(reinterpret_cast<void const*>(kernel),
                                       static_cast<unsigned>(size.blocks), size.threads, addresses,
                                       size.scratch_bytes, stream_));
  }

  CudaStream stream_;
  std::vector<DeviceTensor> allocated_;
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

KernelStatus queue_forward(PoolProblem const& problem, Operands const& operands, CudaStream stream) {
  DeviceLauncher launch{stream};
  SHARDWISE_TRY(launch_forward(problem, operands, launch));
  if (!problem.activation) {
    return {};
  }
  return launch(problem.output_count(), ActivateOutputs{problem, *problem.activation, operands.output});
}

KernelStatus queue_backward(PoolProblem const& problem, Operands operands, CudaStream stream) {
  DeviceLauncher launch{stream};
  if (problem.activation) {
    SHARDWISE_ASSIGN(void* const pooled, launch.allocate(problem.output_extent(), problem.output_type));
    SHARDWISE_TRY(launch_forward(problem, {.input = operands.input, .output = pooled}, launch));
    SHARDWISE_TRY(launch(problem.output_count(),
                         ActivateOutputs{problem, *problem.activation, pooled, operands.output_grad}));
    operands.output_grad = pooled;
  }
  return launch_backward(problem, operands, launch);
}

}  // namespace shardwise::kernels
