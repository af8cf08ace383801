#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include <shardwise/kernels/error.h>
#include <shardwise/op-attrs/tensor_shape.h>

namespace shardwise::kernels {

/// The caller's memory: dense, row-major, aligned to its element type, and exactly as long as the shape.
struct ConstTensorView {
  TensorShape shape{};
  std::span<std::byte const> bytes{};
};

struct TensorView {
  TensorShape shape{};
  std::span<std::byte> bytes{};

  operator ConstTensorView() const { return {shape, bytes}; }
};

/// Views a vector, array or span. The elements of f16 and bf16 may be of any two-byte type.
template <typename Elements>
auto make_view(TensorShape const& shape, Elements&& elements) {
  std::span const span{elements};
  if constexpr (std::is_const_v<typename decltype(span)::element_type>) {
    return ConstTensorView{shape, std::as_bytes(span)};
  } else {
    return TensorView{shape, std::as_writable_bytes(span)};
  }
}

/// A tensor that owns its host memory, which starts on a cache line and is not cleared.
class Tensor {
 public:
  Tensor() = default;

  /// A size may be 0, as in an empty piece.
  static KernelResult<Tensor> allocate(TensorShape const& shape);

  TensorView view() { return view_; }
  ConstTensorView view() const { return view_; }

 private:
  struct Free {
    void operator()(std::byte* memory) const;
  };

  std::unique_ptr<std::byte, Free> memory_;
  TensorView view_;
};

/// Refuses more memory than is available, which the system might grant and then end the process for.
KernelStatus check_fits_in_memory(double bytes);

/// Element `index` of a view that is known to be valid, and of a type that has kernels.
double get_element(ConstTensorView const& view, std::int64_t index);
/// Rounds to the view's type. An integer type must be able to hold the value.
void set_element(TensorView const& view, std::int64_t index, double value);

/// Whole numbers for an integer type, else numbers between -1 and 1. A seed gives the same on any machine.
void fill_with_random(TensorView const& view, std::uint64_t seed);

}  // namespace shardwise::kernels
