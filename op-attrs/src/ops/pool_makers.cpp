#include <shardwise/op-attrs/describing.h>
#include <shardwise/op-attrs/ops/pool.h>

namespace shardwise {
namespace {

Status check_pool_input(TensorShape const& input, int spatial_rank) {
  SHARDWISE_TRY(validate(input));
  return require_rank({lift_to_parallel(input), 0}, "x", spatial_rank + 2);
}

/// Adaptive window `j` is `[floor(j n / o), ceil((j + 1) n / o))`. An ordinary pool can also have shorter
/// windows at its ends, by padding, so those are matched too.
Result<Window> find_adaptive_window(std::int64_t size, std::int64_t outputs, Label const& name) {
  SHARDWISE_TRY(require_at_least("the output size", outputs, 1));
  if (size > MAX_WINDOW_SPAN || outputs > MAX_WINDOW_SPAN) {
    return refuse(Problem::OVER_LIMIT, "a windowed axis", MAX_WINDOW_SPAN);
  }
  std::int64_t const quotient = size / outputs;
  std::int64_t const remainder = size % outputs;
  if (remainder == 0) {
    return Window{.kernel = quotient, .stride = quotient};
  }
  if (size == 1) {
    return Window{.kernel = outputs, .padding = {outputs - 1, outputs - 1}};
  }
  // Starts are j q + floor(j r / o), and the last start is r - 1 past (o - 1) q. So they step evenly only
  // if r is 1, or, but for the first one, if r is o - 1.
  if (remainder == 1) {
    return Window{.kernel = quotient + 1, .stride = quotient};
  }
  if (remainder == outputs - 1) {
    return Window{.kernel = quotient + 2, .stride = quotient + 1, .padding = {1, 1}};
  }
  return refuse(Problem::NO_EQUIVALENT_POOL, name, size, outputs);
}

}  // namespace

template <int Rank>
Result<PoolAttrs<Rank>> with_same_padding(PoolAttrs<Rank> attrs, TensorShape const& input, SamePadding side) {
  SHARDWISE_TRY(check_pool_input(input, Rank));
  for (int axis = 0; axis < Rank; ++axis) {
    std::int64_t const size = input.dims[get_first_spatial_dim(attrs.layout) + axis];
    SHARDWISE_ASSIGN(attrs.padding[axis], get_same_padding(attrs.window(axis), size, side));
  }
  attrs.ceil_mode = false;
  return attrs;
}

template <int Rank>
Result<PoolAttrs<Rank>> make_adaptive_pool_attrs(TensorShape const& input, PerAxis<Rank> const& output_sizes,
                                                 PoolOp pool_type, Layout layout) {
  SHARDWISE_TRY(check_pool_input(input, Rank));
  PoolAttrs<Rank> attrs{.pool_type = pool_type, .layout = layout};
  for (int axis = 0; axis < Rank; ++axis) {
    std::int64_t const size = input.dims[get_first_spatial_dim(layout) + axis];
    SHARDWISE_ASSIGN(Window const window,
                     find_adaptive_window(size, output_sizes[axis], get_spatial_name(Rank, axis)));
    attrs.kernel[axis] = window.kernel;
    attrs.stride[axis] = window.stride;
    attrs.padding[axis] = window.padding;
  }
  return attrs;
}

template <int Rank>
Result<PoolAttrs<Rank>> make_global_pool_attrs(TensorShape const& input, PoolOp pool_type, Layout layout) {
  return make_adaptive_pool_attrs<Rank>(input, on_every_axis<Rank>(1), pool_type, layout);
}

Result<Pool2DAttrs> make_adaptive_pool2d_attrs(TensorShape const& input, std::int64_t output_height,
                                               std::int64_t output_width, PoolOp pool_type,
                                               std::optional<Activation> const& activation, Layout layout) {
  SHARDWISE_ASSIGN(Pool2DAttrs attrs,
                   make_adaptive_pool_attrs<2>(input, {output_height, output_width}, pool_type, layout));
  attrs.activation = activation;
  return attrs;
}

#define SHARDWISE_INSTANTIATE(Rank)                                                                         \
  template Result<PoolAttrs<Rank>> with_same_padding(PoolAttrs<Rank>, TensorShape const&, SamePadding);     \
  template Result<PoolAttrs<Rank>> make_global_pool_attrs<Rank>(TensorShape const&, PoolOp, Layout);        \
  template Result<PoolAttrs<Rank>> make_adaptive_pool_attrs<Rank>(TensorShape const&, PerAxis<Rank> const&, \
                                                                  PoolOp, Layout)

SHARDWISE_INSTANTIATE(1);
SHARDWISE_INSTANTIATE(2);
SHARDWISE_INSTANTIATE(3);
#undef SHARDWISE_INSTANTIATE

}  // namespace shardwise
