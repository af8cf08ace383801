#pragma once

#include <variant>

#include <shardwise/kernels/tensor.h>
#include <shardwise/op-attrs/ops/pool.h>

// Pooling on the CPU. A call that refuses its arguments writes nothing.

namespace shardwise::kernels {

inline constexpr int MAX_THREADS = 1024;

/// With none, every pool takes the generic path.
enum class Vectors : std::uint8_t { NONE, UP_TO_256_BITS, WIDEST };

constexpr auto enum_names(Vectors) {
  return make_names("none", "up_to_256_bits", "widest");
}

struct CpuOptions {
  int threads = 0;                    ///< 0 is OpenMP's default. Results do not depend on it.
  Vectors vectors = Vectors::WIDEST;  ///< Among those that the CPU has.

  auto operator<=>(CpuOptions const&) const = default;
  static constexpr auto fields() {
    return std::tuple{defaulted("threads", &CpuOptions::threads), defaulted("vectors", &CpuOptions::vectors)};
  }
};

KernelStatus pool_forward(AnyPoolAttrs const& attrs, ConstTensorView const& input, TensorView const& output,
                          CpuOptions const& options = {});

/// Overwrites `input_grad`. Only floating-point inputs have a gradient.
KernelStatus pool_backward(AnyPoolAttrs const& attrs, ConstTensorView const& input,
                           ConstTensorView const& output_grad, TensorView const& input_grad,
                           CpuOptions const& options = {});

/// The same functions, one element at a time: the definition that the other paths are tested against.
KernelStatus reference_pool_forward(AnyPoolAttrs const& attrs, ConstTensorView const& input,
                                    TensorView const& output);
KernelStatus reference_pool_backward(AnyPoolAttrs const& attrs, ConstTensorView const& input,
                                     ConstTensorView const& output_grad, TensorView const& input_grad);

/// The output's shape, for allocating it.
KernelResult<TensorShape> get_pooled_shape(AnyPoolAttrs const& attrs, TensorShape const& input);

}  // namespace shardwise::kernels
