#pragma once

#include <shardwise/reference/evaluate.h>

#include "numbers.h"

// Each operator's evaluation, on inputs that its rule accepted. `shape` is that of its first output.

namespace shardwise::reference {

using Inputs = std::span<Tensor const>;

template <typename T, typename... Types>
constexpr bool IS_ONE_OF = (std::is_same_v<T, Types> || ...);

/// Against `MAX_ELEMENTS` and `MAX_OPERATIONS`.
Status check_work(double elements, double operations);

inline int resolve(std::int64_t dim, int rank) {
  return static_cast<int>(dim < 0 ? dim + rank : dim);
}

inline Dims with(Dims position, int dim, std::int64_t index) {
  position[dim] = index;
  return position;
}

inline double activate(std::optional<Activation> const& activation, double value) {
  return activation ? apply(*activation, value) : value;
}

/// Where `position` of a broadcast result falls in an operand of these `dims`.
inline Dims broadcast_position(Dims const& position, Dims const& dims) {
  Dims own = dims;
  for (int dim = 0; dim < dims.size(); ++dim) {
    own[dim] = dims[dim] == 1 ? 0 : position[position.size() - dims.size() + dim];
  }
  return own;
}

inline double read_broadcast(Tensor const& x, Dims const& position) {
  return x[broadcast_position(position, x.shape.dims)];
}

// windows.cpp
template <int Rank>
Tensor compute(PoolAttrs<Rank> const& attrs, Inputs inputs, TensorShape const& shape);
template <int Rank>
Tensor compute(ConvAttrs<Rank> const& attrs, Inputs inputs, TensorShape const& shape);
template <int Rank>
Tensor compute(ConvTransposeAttrs<Rank> const& attrs, Inputs inputs, TensorShape const& shape);

// products.cpp
Tensor compute(LinearAttrs const& attrs, Inputs inputs, TensorShape const& shape);
Tensor compute(BatchMatmulAttrs const& attrs, Inputs inputs, TensorShape const& shape);
Tensor compute(AttentionAttrs const& attrs, Inputs inputs, TensorShape const& shape);
Tensor compute(MultiHeadAttentionAttrs const& attrs, Inputs inputs, TensorShape const& shape);

// statistics.cpp
Tensor compute(SoftmaxAttrs const& attrs, Inputs inputs, TensorShape const& shape);
Tensor compute(LayerNormAttrs const& attrs, Inputs inputs, TensorShape const& shape);
Tensor compute(RmsNormAttrs const& attrs, Inputs inputs, TensorShape const& shape);
Tensor compute(BatchNormAttrs const& attrs, Inputs inputs, TensorShape const& shape);
Tensor compute(CrossEntropyAttrs const& attrs, Inputs inputs, TensorShape const& shape);
Tensor compute(ReduceAttrs const& attrs, Inputs inputs, TensorShape const& shape);
Tensor compute(CumulativeSumAttrs const& attrs, Inputs inputs, TensorShape const& shape);
Tensors compute(TopKAttrs const& attrs, Inputs inputs, TensorShape const& shape);

// elementwise.cpp
Tensor compute(ElementUnaryAttrs const& attrs, Inputs inputs, TensorShape const& shape);
Tensor compute(ActivationAttrs const& attrs, Inputs inputs, TensorShape const& shape);
Tensor compute(ScaleAttrs const& attrs, Inputs inputs, TensorShape const& shape);
Tensor compute(CastAttrs const& attrs, Inputs inputs, TensorShape const& shape);
Tensor compute(ElementBinaryAttrs const& attrs, Inputs inputs, TensorShape const& shape);
Tensor compute(ElementScalarAttrs const& attrs, Inputs inputs, TensorShape const& shape);
Tensor compute(WhereAttrs const& attrs, Inputs inputs, TensorShape const& shape);
Tensor compute(DropoutAttrs const& attrs, Inputs inputs, TensorShape const& shape);

// movement.cpp
Tensor compute(TransposeAttrs const& attrs, Inputs inputs, TensorShape const& shape);
Tensor compute(BroadcastAttrs const& attrs, Inputs inputs, TensorShape const& shape);
Tensor compute(SliceAttrs const& attrs, Inputs inputs, TensorShape const& shape);
Tensor compute(PadAttrs const& attrs, Inputs inputs, TensorShape const& shape);
Tensor compute(ConcatAttrs const& attrs, Inputs inputs, TensorShape const& shape);
Tensors compute(SplitAttrs const& attrs, Inputs inputs, TensorShape const& shape);
Tensor compute(ReverseAttrs const& attrs, Inputs inputs, TensorShape const& shape);

// lookup.cpp
Tensor compute(EmbeddingAttrs const& attrs, Inputs inputs, TensorShape const& shape);
Tensor compute(GatherAttrs const& attrs, Inputs inputs, TensorShape const& shape);
Tensor compute(GatherElementsAttrs const& attrs, Inputs inputs, TensorShape const& shape);

}  // namespace shardwise::reference
