#include "bound_pool.h"

#include <utility>

namespace shardwise::targets {
namespace {

template <int Rank>
BoundPool bind_valid_pool(PoolAttrs<Rank> const& attrs, TensorShape const& input, TensorShape const& output) {
  BoundPool pool{.pool_type = attrs.pool_type,
                 .layout = attrs.layout,
                 .dtype = input.dtype,
                 .output_dtype = output.dtype,
                 .batch = input.dims[0],
                 .count_include_pad = attrs.count_include_pad,
                 .divisor_override = attrs.divisor_override,
                 .activation = attrs.activation};
  for (int axis = 0; axis < Rank; ++axis) {
    pool.axes.push_back({attrs.window(axis), input.dims[pool.dim_of(axis)], output.dims[pool.dim_of(axis)]});
  }
  pool.channels = input.dims[pool.channel_dim()];
  return pool;
}

template <int Rank>
Operator to_attrs(BoundPool const& pool) {
  PoolAttrs<Rank> attrs{.pool_type = pool.pool_type,
                        .count_include_pad = pool.count_include_pad,
                        .divisor_override = pool.divisor_override,
                        .layout = pool.layout,
                        .activation = pool.activation};
  for (int axis = 0; axis < Rank; ++axis) {
    Window const& window = pool.axes[axis].window;
    attrs.kernel[axis] = window.kernel;
    attrs.stride[axis] = window.stride;
    attrs.padding[axis] = window.padding;
    attrs.dilation[axis] = window.dilation;
    attrs.ceil_mode = attrs.ceil_mode || window.ceil_mode;
  }
  if (pool.output_dtype != pool.default_output_dtype()) {
    attrs.output_dtype = pool.output_dtype;
  }
  return attrs;
}

bool needs_ceil_mode(PoolAxis axis) {
  return std::exchange(axis.window.ceil_mode, false) &&
         get_output_size(axis.window, axis.size) != axis.outputs;
}

}  // namespace

bool BoundPool::is_padded() const {
  return std::any_of(axes.begin(), axes.end(),
                     [](PoolAxis const& axis) { return axis.window.padding != Padding{}; });
}

bool BoundPool::is_global() const {
  return !is_padded() && std::all_of(axes.begin(), axes.end(),
                                     [](PoolAxis const& axis) { return axis.window.kernel == axis.size; });
}

double BoundPool::taps() const {
  double product = 1;
  for (PoolAxis const& axis : axes) {
    product *= static_cast<double>(axis.window.kernel);
  }
  return product;
}

std::int64_t BoundPool::window_elements() const {
  std::int64_t product = 1;
  for (PoolAxis const& axis : axes) {
    product =
        saturating_product(product, std::min(axis.window.kernel, ceil_div(axis.size, axis.window.dilation)));
  }
  return product;
}

DataType BoundPool::default_output_dtype() const {
  return get_default_output_dtype(pool_type, dtype);
}

TensorShape BoundPool::input_shape() const {
  TensorShape shape{Dims::filled(rank() + 2, batch), dtype};
  shape.dims[channel_dim()] = channels;
  for (int axis = 0; axis < rank(); ++axis) {
    shape.dims[dim_of(axis)] = axes[axis].size;
  }
  return shape;
}

TensorShape BoundPool::output_shape() const {
  TensorShape shape{input_shape().dims, output_dtype};
  for (int axis = 0; axis < rank(); ++axis) {
    shape.dims[dim_of(axis)] = axes[axis].outputs;
  }
  return shape;
}

Result<BoundPool> bind_pool(AnyPoolAttrs const& pool, TensorShape const& input) {
  SHARDWISE_ASSIGN(TensorShape const output, get_output_shape(to_operator(pool), input));
  return without_idle_attributes(
      std::visit([&](auto const& attrs) { return bind_valid_pool(attrs, input, output); }, pool));
}

BoundPool without_idle_attributes(BoundPool pool) {
  bool const ceil_mode = std::any_of(pool.axes.begin(), pool.axes.end(), needs_ceil_mode);
  bool are_windows_whole = true;
  for (PoolAxis& axis : pool.axes) {
    axis.window.ceil_mode = ceil_mode;
    axis.window.dilation = axis.window.kernel == 1 ? 1 : axis.window.dilation;
    are_windows_whole = are_windows_whole && Range{0, axis.size}.contains(axis.span());
  }
  pool.count_include_pad =
      pool.count_include_pad && pool.pool_type == PoolOp::AVG && pool.is_padded() && !pool.divisor_override;
  if (are_windows_whole && pool.taps() < 0x1p53 &&
      pool.divisor_override == static_cast<std::int64_t>(pool.taps())) {
    pool.divisor_override.reset();
  }
  return pool;
}

Operator to_operator(BoundPool const& pool) {
  return std::array{to_attrs<1>, to_attrs<2>, to_attrs<3>}[pool.rank() - 1](pool);
}

Operator to_operator(AnyPoolAttrs const& pool) {
  return std::visit([](auto const& attrs) { return Operator{attrs}; }, pool);
}

}  // namespace shardwise::targets
