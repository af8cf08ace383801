#include <cuda_runtime_api.h>

#include <algorithm>
#include <cmath>
#include <cstdio>

#include "cuda_bench.h"
#include "cudnn_peer.h"

namespace shardwise::bench {
namespace {

using namespace kernels;

/// A GPU takes larger batches than a CPU, and these are too large for its cache.
constexpr std::int64_t BATCH_FACTOR = 8;

/// Detection, segmentation and classification networks that the kernels were not tuned on.
constexpr std::array<SquarePool, 6> OTHER_POOLS{{
    {1, 64, 417, 1, 3, 2, 1},
    {32, 192, 28, 1, 3, 1, 1},
    {16, 512, 13, 1, 9, 1, 4},
    {32, 768, 17, 0, 5, 3, 0},
    {32, 96, 71, 0, 3, 2, 0},
    {16, 240, 28, 0, 28, 1, 0},
}};

/// The median in ms, or NaN if `queue` fails. Several calls are queued at once, which hides their launches.
double measure(std::function<bool()> const& queue) {
  constexpr int CALLS = 3;
  std::array<float, 7> times{};
  std::array<cudaEvent_t, 2> events{};
  for (cudaEvent_t& event : events) {
    cudaEventCreate(&event);
  }
  bool is_queued = queue != nullptr;
  for (float& time : times) {
    is_queued = is_queued && queue();
    cudaEventRecord(events[0]);
    for (int call = 0; call < CALLS; ++call) {
      is_queued = is_queued && queue();
    }
    cudaEventRecord(events[1]);
    take(cuda_synchronize());
    cudaEventElapsedTime(&time, events[0], events[1]);
  }
  for (cudaEvent_t event : events) {
    cudaEventDestroy(event);
  }
  std::sort(times.begin(), times.end());
  return is_queued ? times[times.size() / 2] / CALLS : NAN;
}

/// Repeats one run of random values, since making them all on the host would take most of the time.
DeviceTensor make_random_on_device(TensorShape const& shape, std::uint64_t seed) {
  DeviceTensor tensor = take(DeviceTensor::allocate(shape));
  DeviceTensor const run = take(DeviceTensor::upload(make_random({{1'000'003}, shape.dtype}, seed).view()));
  std::span<std::byte> const from = run.view().bytes;
  std::span<std::byte> const to = tensor.view().bytes;
  for (std::size_t done = 0; done < to.size(); done += from.size()) {
    cudaMemcpyAsync(&to[done], from.data(), std::min(from.size(), to.size() - done),
                    cudaMemcpyDeviceToDevice);
  }
  return tensor;
}

/// Prints a row, and returns its ratios: each pass over the copy, and cuDNN's over ours.
std::array<double, 4> time_pool(SquarePool const& pool, Layout layout, DataType dtype) {
  Pool2DAttrs const attrs = pool.get_attrs(layout);
  TensorShape const shape = pool.get_input(layout, dtype);
  TensorShape const pooled = take(get_pooled_shape(attrs, shape));
  DeviceTensor const x = make_random_on_device(shape, 1);
  DeviceTensor const y = take(DeviceTensor::allocate(pooled));
  DeviceTensor const dy = make_random_on_device(pooled, 2);
  DeviceTensor const dx = take(DeviceTensor::allocate(shape));
  DeviceTensor const winners =
      pool.is_max != 0 ? take(DeviceTensor::allocate(take(get_winners_shape(attrs, shape)))) : DeviceTensor{};
  DevicePointers const memory{x.view().bytes.data(), y.view().bytes.data(), dy.view().bytes.data(),
                              dx.view().bytes.data()};
  PoolViews const views{x.view(), {}, y.view(), {}, dy.view(), dx.view(), winners.view()};

  std::size_t const copied = (x.view().bytes.size() + y.view().bytes.size()) / 2;
  double const copy = measure([&] {
    return cudaMemcpyAsync(memory.input_grad, memory.input, copied, cudaMemcpyDeviceToDevice) == cudaSuccess;
  });
  double const forward = measure([&] { return cuda_pool_forward(attrs, x.view(), y.view()).has_value(); });
  double const saving = measure([&] { return cuda_pool_forward(attrs, views).has_value(); });
  double const backward = measure([&] { return cuda_pool_backward(attrs, views).has_value(); });
  double peer_forward = NAN;
  double peer_backward = NAN;
  for (CudnnPasses const& passes : prepare_cudnn(pool, layout, dtype, pooled.dims[2], memory)) {
    peer_forward = std::fmin(peer_forward, measure(passes.forward));
    peer_backward = std::fmin(peer_backward, measure(passes.backward));
  }
  std::printf("| %s %s k%d s%d | %.3f | %.3f | %.3f | %.3f | %.3f | %.3f |\n", to_string(shape).c_str(),
              pool.is_max != 0 ? "max" : "avg", static_cast<int>(pool.kernel), static_cast<int>(pool.stride),
              copy, forward, saving, peer_forward, backward, peer_backward);
  return {forward / copy, backward / copy, peer_forward / forward, peer_backward / backward};
}

void time_pools(std::span<SquarePool const> pools, Layout layout, DataType dtype) {
  std::array<double, 4> means{1, 1, 1, 1};
  for (SquarePool pool : pools) {
    pool.batch *= BATCH_FACTOR;
    std::array<double, 4> const ratios = time_pool(pool, layout, dtype);
    for (std::size_t i = 0; i < means.size(); ++i) {
      means[i] *= std::pow(ratios[i], 1.0 / static_cast<double>(pools.size()));
    }
  }
  std::printf("| over the copy; speed-up | | %.2f | | %.2f | %.2f | %.2f |\n", means[0], means[2], means[1],
              means[3]);
}

}  // namespace

void time_cuda_kernels() {
  std::printf("| Input, pool (times in ms) | copy | forward | with winners | cuDNN | backward | cuDNN |\n");
  std::printf("|---|---:|---:|---:|---:|---:|---:|\n");
  for (std::span<SquarePool const> const pools :
       {std::span<SquarePool const>{NETWORK_POOLS}, {OTHER_POOLS}}) {
    for (Layout const layout : {Layout::CHANNELS_FIRST, Layout::CHANNELS_LAST}) {
      time_pools(pools, layout, DataType::F32);
      time_pools(pools, layout, DataType::BF16);
    }
  }
}

}  // namespace shardwise::bench
