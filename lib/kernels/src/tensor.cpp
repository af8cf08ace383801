#include <shardwise/kernels/tensor.h>

#include <fmt/core.h>
#include <unistd.h>

#include <new>

#include "elements.h"

namespace shardwise::kernels {
namespace {

constexpr std::align_val_t CACHE_LINE{64};

}  // namespace

void Tensor::Free::operator()(std::byte* memory) const {
  ::operator delete(memory, CACHE_LINE);
}

KernelResult<Tensor> Tensor::allocate(TensorShape const& shape) {
  SHARDWISE_TRY(check_fits_in_memory({&shape, 1}));
  auto const bytes = static_cast<std::size_t>(*get_size_in_bytes(shape));
  Tensor tensor;
  tensor.memory_.reset(static_cast<std::byte*>(::operator new(bytes, CACHE_LINE, std::nothrow)));
  if (!tensor.memory_) {
    return kernel_failure(fmt::format("out of memory for {}, which takes {} bytes", to_string(shape), bytes));
  }
  tensor.view_ = {shape, {tensor.memory_.get(), bytes}};
  return tensor;
}

KernelStatus check_fits_in_memory(std::span<TensorShape const> shapes) {
  constexpr double GIB = 1 << 30;
  static double const memory =
      static_cast<double>(sysconf(_SC_PHYS_PAGES)) * static_cast<double>(sysconf(_SC_PAGESIZE));
  double total = 0;
  for (TensorShape const& shape : shapes) {
    SHARDWISE_TRY(validate(shape));
    total += static_cast<double>(get_num_elements(shape)) * static_cast<double>(size_of(shape.dtype));
  }
  if (total > memory) {
    return kernel_failure(fmt::format("the tensors need {:.1f} GiB of memory, and this machine has {:.1f} GiB",
                                      total / GIB, memory / GIB));
  }
  return {};
}

double get_element(ConstTensorView const& view, int64_t index) {
  return visit_type(view.shape.dtype, [&]<typename T>(T) {
    return static_cast<double>(reinterpret_cast<T const*>(view.bytes.data())[index]);
  });
}

void set_element(TensorView const& view, int64_t index, double value) {
  visit_type(view.shape.dtype,
             [&]<typename T>(T) { reinterpret_cast<T*>(view.bytes.data())[index] = narrow<T>(value); });
}

void fill_with_random(TensorView const& view, std::uint64_t seed) {
  visit_type(view.shape.dtype, [&]<typename T>(T) {
    for (T& element : std::span{reinterpret_cast<T*>(view.bytes.data()), view.bytes.size() / sizeof(T)}) {
      seed = seed * 6364136223846793005U + 1442695040888963407U;  // Knuth's generator
      auto const bits = static_cast<std::int32_t>(seed >> 32);
      element = std::is_integral_v<T> ? narrow<T>(bits >> 16) : narrow<T>(bits * 0x1p-31);
    }
  });
}

}  // namespace shardwise::kernels
