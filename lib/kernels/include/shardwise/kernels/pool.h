#pragma once

#include <shardwise/kernels/pooling.h>
#include <shardwise/kernels/tensor.h>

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

/// The tensors of one pool, or of one task. A pass ignores those of the other pass.
struct PoolViews {
  ConstTensorView input{};
  ConstTensorView input_indices{};  ///< Only for unpooling, in both passes.

  TensorView output{};
  TensorView indices{};  ///< Only with `return_indices`.

  ConstTensorView output_grad{};
  TensorView input_grad{};  ///< It is overwritten. Only floating-point inputs have a gradient.
};

KernelStatus pool_forward(Pooling const& attrs, PoolViews const& views, CpuOptions const& options = {});
KernelStatus pool_backward(Pooling const& attrs, PoolViews const& views, CpuOptions const& options = {});

/// The same functions, one element at a time: the definition that the other paths are tested against.
KernelStatus reference_pool_forward(Pooling const& attrs, PoolViews const& views);
KernelStatus reference_pool_backward(Pooling const& attrs, PoolViews const& views);

/// The output's shape, for allocating it. Indices are `i64`, with the sizes of the tensor that they go with.
KernelResult<TensorShape> get_pooled_shape(Pooling const& attrs, TensorShape const& input);

// Shorter calls for a pool without indices.

inline KernelStatus pool_forward(Pooling const& attrs, ConstTensorView const& input, TensorView const& output,
                                 CpuOptions const& options = {}) {
  return pool_forward(attrs, PoolViews{.input = input, .output = output}, options);
}

inline KernelStatus pool_backward(Pooling const& attrs, ConstTensorView const& input,
                                  ConstTensorView const& output_grad, TensorView const& input_grad,
                                  CpuOptions const& options = {}) {
  return pool_backward(attrs, PoolViews{.input = input, .output_grad = output_grad, .input_grad = input_grad},
                       options);
}

inline KernelStatus reference_pool_forward(Pooling const& attrs, ConstTensorView const& input,
                                           TensorView const& output) {
  return reference_pool_forward(attrs, {.input = input, .output = output});
}

inline KernelStatus reference_pool_backward(Pooling const& attrs, ConstTensorView const& input,
                                            ConstTensorView const& output_grad,
                                            TensorView const& input_grad) {
  return reference_pool_backward(attrs,
                                 {.input = input, .output_grad = output_grad, .input_grad = input_grad});
}

}  // namespace shardwise::kernels
