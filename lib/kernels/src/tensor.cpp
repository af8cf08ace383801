#include <shardwise/kernels/tensor.h>

#include <fmt/format.h>

#include <fstream>
#include <new>

#include "arguments.h"

namespace shardwise::kernels {
namespace {

constexpr std::align_val_t CACHE_LINE{64};
/// A smaller allocation is not worth asking the system about.
constexpr int64_t LEAST_CHECKED_BYTES = int64_t{1} << 28;

/// What Linux has available, within this container's limit. Elsewhere it is infinite.
double get_available_bytes() {
  double available = std::numeric_limits<double>::infinity();
  std::ifstream meminfo{"/proc/meminfo"};
  for (std::string word; meminfo >> word;) {
    if (double kibibytes = 0; word == "MemAvailable:" && meminfo >> kibibytes) {
      available = kibibytes * 1024;
    }
  }
  double limit = 0;
  return std::ifstream{"/sys/fs/cgroup/memory.max"} >> limit ? std::min(available, limit) : available;
}

}  // namespace

void Tensor::Free::operator()(std::byte* memory) const {
  ::operator delete(memory, CACHE_LINE);
}

KernelResult<Tensor> Tensor::allocate(TensorShape const& shape) {
  SHARDWISE_TRY(check_has_kernels(shape.dtype));
  SHARDWISE_ASSIGN(std::size_t const bytes, count_piece_bytes(shape));
  SHARDWISE_TRY(check_fits_in_memory(static_cast<double>(bytes)));
  Tensor tensor;
  tensor.memory_.reset(static_cast<std::byte*>(::operator new(bytes, CACHE_LINE, std::nothrow)));
  if (!tensor.memory_) {
    return failure(ErrorCode::FAILED,
                   fmt::format("out of memory for {}, which takes {} bytes", to_string(shape), bytes));
  }
  tensor.view_ = {shape, {tensor.memory_.get(), bytes}};
  return tensor;
}

KernelStatus check_fits_in_memory(double bytes) {
  constexpr double GIB = 1 << 30;
  if (double const available = bytes < LEAST_CHECKED_BYTES ? bytes : get_available_bytes();
      bytes > available) {
    return failure(ErrorCode::FAILED,
                   fmt::format("the tensors need {:.1f} GiB of memory, but {:.1f} GiB is available",
                               bytes / GIB, available / GIB));
  }
  return {};
}

double get_element(ConstTensorView const& view, int64_t index) {
  return read_as<double>(view.shape.dtype, view.bytes.data(), index);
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
