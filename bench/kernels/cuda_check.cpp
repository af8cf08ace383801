#include <cuda_runtime_api.h>

#include <cmath>
#include <cstdio>
#include <random>

#include "cuda_bench.h"

namespace shardwise::bench {
namespace {

using namespace kernels;

bool matches(Tensor const& actual, Tensor const& expected) {
  TensorShape const shape = expected.view().shape;
  double const tolerance = !is_floating(shape.dtype) ? 0 : (size_of(shape.dtype) == 2 ? 0x1p-6 : 1e-5);
  for (std::int64_t index = get_num_elements(shape) - 1; index >= 0; --index) {
    double const a = get_element(actual.view(), index);
    double const b = get_element(expected.view(), index);
    bool const is_close = std::isfinite(b) && std::abs(a - b) <= tolerance * std::max(1.0, std::abs(b));
    if (!is_close && a != b && !(std::isnan(a) && std::isnan(b))) {
      return false;
    }
  }
  return true;
}

bool matches(DeviceTensor const& device, Tensor const& expected) {
  if (expected.view().bytes.empty()) {
    return true;
  }
  Tensor actual = take(Tensor::allocate(expected.view().shape));
  take(device.download(actual.view()));
  return matches(actual, expected);
}

bool check_pool(Pooling const& attrs, TensorShape const& shape, TensorShape const& pooled,
                CudaStream stream) {
  Tensor input = make_random(shape, 1);
  if (is_floating(shape.dtype)) {
    set_element(input.view(), 5, NAN);
    set_element(input.view(), get_num_elements(shape) - 9, -HUGE_VAL);
  }
  KernelResult<TensorShape> const winners = get_winners_shape(attrs, shape);
  TaskTensors host;
  host.input = std::move(input);
  host.output = make_random(pooled, 2);
  host.output_grad = make_random(pooled, 3);
  host.input_grad = make_random(shape, 4);
  host.indices = attrs.returns_indices() ? make_random({pooled.dims, DataType::I64}, 5) : Tensor{};
  host.winners = winners ? make_random(*winners, 6) : Tensor{};
  auto const upload = [&](Tensor const& tensor) {
    return tensor.view().bytes.empty() ? DeviceTensor{} : take(DeviceTensor::upload(tensor.view(), stream));
  };
  std::array const device{upload(host.input),       upload(host.output),     upload(host.indices),
                          upload(host.output_grad), upload(host.input_grad), upload(host.winners)};
  auto const& [x, y, indices, dy, dx, saved] = device;
  bool const has_gradient = is_floating(shape.dtype);
  take(reference_pool_forward(attrs, host.views()));
  if (has_gradient) {
    take(reference_pool_backward(attrs, host.views()));
  }
  bool is_right = true;
  for (bool const saves : {true, false}) {
    PoolViews const views{
        x.view(), {}, y.view(), indices.view(), dy.view(), dx.view(), saves ? saved.view() : TensorView{}};
    take(cuda_pool_forward(attrs, views, stream));
    is_right =
        is_right && matches(y, host.output) && matches(indices, host.indices) && matches(saved, host.winners);
    if (has_gradient) {
      cudaMemsetAsync(dx.view().bytes.data(), 0x5a, dx.view().bytes.size(), stream);
      take(cuda_pool_backward(attrs, views, stream));
      is_right = is_right && matches(dx, host.input_grad);
    }
  }
  return is_right;
}

/// Each task's pieces are random, and the CPU's results on them are the truth.
bool check_tasks(ShardedPool const& pool) {
  std::array<std::vector<TaskTensors>, 2> runs;
  for (std::vector<TaskTensors>& tasks : runs) {
    for (std::int64_t task = 0; task < pool.task_count(); ++task) {
      TaskTensors& own = tasks.emplace_back();
      own.input = make_random(pool.input_piece(task), task + 1);
      own.output = make_random(pool.output_piece(task), 0);
      own.output_grad = make_random(pool.output_piece(task), task + 2);
      own.input_grad = make_random(pool.input_piece(task), 0);
    }
  }
  for (Passes const& passes :
       {take(get_cpu_runner().bind(pool, runs[0])), take(take(get_cuda_runner()).bind(pool, runs[1]))}) {
    take(passes.forward());
    take(passes.backward());
  }
  return std::equal(runs[1].begin(), runs[1].end(), runs[0].begin(), [](auto const& gpu, auto const& cpu) {
    return matches(gpu.output, cpu.output) && matches(gpu.input_grad, cpu.input_grad);
  });
}

constexpr int FLAT_POOLS = 1500;

/// Of the kind that has kernels for speed: many small planes or a few large ones, odd sizes, global windows.
std::pair<Pool2DAttrs, TensorShape> draw_flat_pool(std::mt19937& generator) {
  auto const draw = [&](std::int64_t least, std::int64_t most) {
    return std::uniform_int_distribution<std::int64_t>{least, most}(generator);
  };
  bool const is_large = draw(0, 7) == 0;
  bool const is_global = draw(0, 9) == 0;
  std::int64_t const side = draw(0, 3) == 0 ? draw(4, 9) : draw(2, 3);
  std::int64_t const stride = draw(0, 9) == 0 ? 3 : draw(1, 2);
  Pool2DAttrs attrs{.pool_type = std::array{PoolOp::MAX, PoolOp::MIN, PoolOp::AVG, PoolOp::AVG}[draw(0, 3)],
                    .ceil_mode = draw(0, 1) == 0,
                    .count_include_pad = draw(0, 1) == 0,
                    .layout = draw(0, 2) == 0 ? Layout::CHANNELS_LAST : Layout::CHANNELS_FIRST};
  Dims dims{2, is_large ? draw(1, 3) : draw(1, 5) * (draw(0, 1) == 0 ? 8 : 7)};
  for (int const axis : {0, 1}) {
    dims.push_back(side + draw(0, is_large ? 150 : 20));
    attrs.kernel[axis] = is_global ? dims[2 + axis] : side;
    attrs.stride[axis] = stride;
    attrs.padding[axis] = is_global ? Padding{} : Padding{draw(0, side - 1), draw(0, side - 1)};
  }
  if (attrs.layout == Layout::CHANNELS_LAST) {
    std::rotate(dims.begin() + 1, dims.begin() + 2, dims.end());
  }
  return {attrs, {dims, std::array{DataType::F32, DataType::F16, DataType::BF16}[draw(0, 2)]}};
}

}  // namespace

/// Every reduction, type and layout, with windows of every kind.
int check_cuda_kernels() {
  std::array<Pool3DAttrs, 8> const windows{{
      {.kernel = {2, 2, 2}, .stride = {1, 2, 2}},
      {.kernel = {1, 3, 2}, .stride = {1, 2, 2}, .return_indices = true},
      {.kernel = {1, 3, 3}, .stride = {1, 2, 2}, .padding = {{{0, 0}, {1, 1}, {1, 1}}}},
      {.kernel = {2, 3, 2},
       .stride = {1, 2, 3},
       .padding = {{{1, 0}, {2, 1}, {0, 1}}},
       .dilation = {1, 3, 2},
       .ceil_mode = true,
       .count_include_pad = true},
      {.kernel = {3, 11, 13}, .stride = {1, 1, 1}},
      {.kernel = {1, 2, 2}, .stride = {1, 1, 1}, .activation = Activation::relu()},
      {.kernel = {1, 1, 3},
       .stride = {1, 1, 2},
       .activation = Activation::gelu(),
       .output_dtype = DataType::F64},
      {.kernel = {2, 2, 2}, .stride = {2, 2, 2}, .output_dtype = DataType::I64},
  }};
  CudaStream stream = nullptr;
  cudaStreamCreate(&stream);
  int checked = 0;
  int failed = 0;
  auto const report = [&](bool is_right, std::string const& name) {
    ++checked;
    if (!is_right) {
      std::printf("MISMATCH: %s\n", name.c_str());
      ++failed;
    }
  };
  auto const check = [&](Pooling const& attrs, TensorShape const& shape) {
    if (KernelResult<TensorShape> const pooled = get_pooled_shape(attrs, shape)) {
      report(check_pool(attrs, shape, *pooled, stream), to_string(attrs) + " on " + to_string(shape));
    }
  };
  using enum DataType;
  for (DataType const type : {I8, U8, I16, U16, I32, U32, I64, U64, F16, BF16, F32, F64}) {
    for (PoolOp const op : {PoolOp::MAX, PoolOp::MIN, PoolOp::AVG, PoolOp::SUM, PoolOp::LP}) {
      for (Dims const& dims :
           {Dims{2, 5, 3, 11, 13}, Dims{2, 5, 3, 12, 16}, Dims{2, 3, 11, 13, 5}, Dims{2, 3, 11, 13, 24}}) {
        Layout const layout = dims[1] == 5 ? Layout::CHANNELS_FIRST : Layout::CHANNELS_LAST;
        for (Pool3DAttrs attrs : windows) {
          attrs.pool_type = op;
          attrs.layout = layout;
          check(attrs, {dims, type});
        }
        check(AdaptivePool3DAttrs{op, {4, 1, 5}, layout}, {dims, type});
      }
    }
  }
  std::mt19937 generator{1};
  for (int count = 0; count < FLAT_POOLS; ++count) {
    auto const [attrs, shape] = draw_flat_pool(generator);
    check(attrs, shape);
    ParallelTensorShape tiles = lift_to_parallel(shape);
    set_cut(tiles, 2, {{2}});
    if (auto const pool = ShardedPool::create(attrs, tiles, Halos::ALLOW);
        pool && count % 3 == 0 && shape.dtype == F32) {
      report(check_tasks(*pool), to_string(*pool));
    }
  }
  cudaStreamDestroy(stream);
  std::printf("%d of %d pools match the reference.\n\n", checked - failed, checked);
  return failed;
}

}  // namespace shardwise::bench
