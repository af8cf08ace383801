#pragma once

#include <shardwise/reference/task_context.h>

#include "numbers.h"

// Each operator's evaluation, on inputs that its rule accepted. `shape` is that of its first output.
// Those that take a task do so only where it has exchanges. In any task an input may be empty.

namespace shardwise::reference {

using Inputs = std::span<Tensor const>;

template <typename T, typename... Types>
constexpr bool IS_ONE_OF = (std::is_same_v<T, Types> || ...);

/// Against `MAX_ELEMENTS` and `MAX_OPERATIONS`.
Status check_work(double elements, double operations);

/// At most what the busiest task takes here, which may be more than a real kernel's work.
double count_operations(Inference inference);

Status check_index(Label const& name, double index, std::int64_t count);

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

inline bool is_inside(Dims const& position, Dims const& dims) {
  return std::equal(position.begin(), position.end(), dims.begin(),
                    [](std::int64_t index, std::int64_t size) { return index >= 0 && index < size; });
}

/// Where a position lies in the whole, by an operator's `region`, which need not be set.
inline Dims place(Region const& region, Dims const& position) {
  return region.empty() ? position : region.get_position(position);
}

/// The part of a pair of bounds that lies among `count` elements from `first` on, counted from there.
inline Range read_bounds(Tensor const& bounds, std::int64_t pair, std::int64_t first, std::int64_t count) {
  auto const read = [&](std::int64_t side) {
    return static_cast<std::int64_t>(std::fmin(
        std::fmax(bounds[{pair, side}] - static_cast<double>(first), 0), static_cast<double>(count)));
  };
  return {read(0), read(1)};
}

/// The operator's only statistic.
inline Rows combine_if_split(TaskContext* task, Rows rows) {
  return task != nullptr ? task->combine(0, std::move(rows)) : std::move(rows);
}

inline bool is_ignored(CrossEntropyAttrs const& attrs, double label, std::int64_t classes) {
  return !(label >= 0 && label < static_cast<double>(classes)) ||
         attrs.ignore_index == static_cast<std::int64_t>(label);
}

/// `draw` is uniform, from 0 to below 1.
inline double drop(double value, double rate, double draw) {
  return draw < rate ? 0 : value / (1 - rate);
}

// pools.cpp
template <int Rank>
Tensors compute(PoolAttrs<Rank> const& attrs, Inputs inputs, TensorShape const& shape, TaskContext* task);
template <int Rank>
Tensors compute(AdaptivePoolAttrs<Rank> const& attrs, Inputs inputs, TensorShape const& shape,
                TaskContext* task);
template <int Rank>
Result<Tensor> compute(MaxUnpoolAttrs<Rank> const& attrs, Inputs inputs, TensorShape const& shape);

// convolutions.cpp
template <int Rank>
Tensor compute(ConvAttrs<Rank> const& attrs, Inputs inputs, TensorShape const& shape);
template <int Rank>
Tensor compute(ConvTransposeAttrs<Rank> const& attrs, Inputs inputs, TensorShape const& shape);

// resize.cpp
Tensor compute(ResizeAttrs const& attrs, Inputs inputs, TensorShape const& shape);

// products.cpp and einsum.cpp
Tensor compute(LinearAttrs const& attrs, Inputs inputs, TensorShape const& shape);
Tensor compute(BatchMatmulAttrs const& attrs, Inputs inputs, TensorShape const& shape);
Tensor compute(GroupedMatmulAttrs const& attrs, Inputs inputs, TensorShape const& shape);
Tensor compute(EinsumAttrs const& attrs, Inputs inputs, TensorShape const& shape);

// attention.cpp
Tensor compute(AttentionAttrs const& attrs, Inputs inputs, TensorShape const& shape, TaskContext* task);
Tensor compute(MultiHeadAttentionAttrs const& attrs, Inputs inputs, TensorShape const& shape,
               TaskContext* task);

// norms.cpp
Tensor compute(LayerNormAttrs const& attrs, Inputs inputs, TensorShape const& shape, TaskContext* task);
Tensor compute(RmsNormAttrs const& attrs, Inputs inputs, TensorShape const& shape, TaskContext* task);
Tensors compute(BatchNormAttrs const& attrs, Inputs inputs, TensorShape const& shape, TaskContext* task);
Tensor compute(GroupNormAttrs const& attrs, Inputs inputs, TensorShape const& shape, TaskContext* task);

// statistics.cpp
Tensor compute(SoftmaxAttrs const& attrs, Inputs inputs, TensorShape const& shape);
Tensor compute(CrossEntropyAttrs const& attrs, Inputs inputs, TensorShape const& shape);
Tensor compute(ReduceAttrs const& attrs, Inputs inputs, TensorShape const& shape);
Tensor compute(CumulativeSumAttrs const& attrs, Inputs inputs, TensorShape const& shape);
Tensors compute(TopKAttrs const& attrs, Inputs inputs, TensorShape const& shape);
Tensors compute(SortAttrs const& attrs, Inputs inputs, TensorShape const& shape);
/// `count` is what a mean divides by, unless the attributes say.
Tensor reduce_losses(CrossEntropyAttrs const& attrs, std::vector<double> losses, double count,
                     TensorShape const& shape);

// exchanging.cpp
Tensor compute(SoftmaxAttrs const& attrs, Inputs inputs, TensorShape const& shape, TaskContext& task);
Tensor compute(CrossEntropyAttrs const& attrs, Inputs inputs, TensorShape const& shape, TaskContext& task);
Tensor compute(ReduceAttrs const& attrs, Inputs inputs, TensorShape const& shape, TaskContext& task);
Tensor compute(CumulativeSumAttrs const& attrs, Inputs inputs, TensorShape const& shape, TaskContext& task);
Tensors compute(TopKAttrs const& attrs, Inputs inputs, TensorShape const& shape, TaskContext& task);

// random.cpp
/// From 0 to below 1. Each stream is a separate number for the same position.
double draw_uniform(std::int64_t seed, std::int64_t step, Dims const& position, int stream = 0);
Tensor compute(DropoutAttrs const& attrs, Inputs inputs, TensorShape const& shape);
Tensor compute(RandomAttrs const& attrs, Inputs inputs, TensorShape const& shape);

// elementwise.cpp
Tensor compute(ElementUnaryAttrs const& attrs, Inputs inputs, TensorShape const& shape);
Tensor compute(ActivationAttrs const& attrs, Inputs inputs, TensorShape const& shape);
Tensor compute(ScaleAttrs const& attrs, Inputs inputs, TensorShape const& shape);
Tensor compute(CastAttrs const& attrs, Inputs inputs, TensorShape const& shape);
Tensor compute(ElementBinaryAttrs const& attrs, Inputs inputs, TensorShape const& shape);
Tensor compute(ElementScalarAttrs const& attrs, Inputs inputs, TensorShape const& shape);
Tensor compute(WhereAttrs const& attrs, Inputs inputs, TensorShape const& shape);

// movement.cpp
Tensor compute(TransposeAttrs const& attrs, Inputs inputs, TensorShape const& shape);
Tensor compute(BroadcastAttrs const& attrs, Inputs inputs, TensorShape const& shape);
Tensor compute(SliceAttrs const& attrs, Inputs inputs, TensorShape const& shape);
Tensor compute(PadAttrs const& attrs, Inputs inputs, TensorShape const& shape);
Tensor compute(RollAttrs const& attrs, Inputs inputs, TensorShape const& shape);
Tensor compute(ConcatAttrs const& attrs, Inputs inputs, TensorShape const& shape);
Tensors compute(SplitAttrs const& attrs, Inputs inputs, TensorShape const& shape);
Tensor compute(ReverseAttrs const& attrs, Inputs inputs, TensorShape const& shape);

// lookup.cpp
Tensor compute(EmbeddingAttrs const& attrs, Inputs inputs, TensorShape const& shape);
Tensor compute(EmbeddingBagAttrs const& attrs, Inputs inputs, TensorShape const& shape);
Tensor compute(ScatterAttrs const& attrs, Inputs inputs, TensorShape const& shape);
Tensor compute(GatherAttrs const& attrs, Inputs inputs, TensorShape const& shape);
Tensor compute(GatherElementsAttrs const& attrs, Inputs inputs, TensorShape const& shape);

}  // namespace shardwise::reference
