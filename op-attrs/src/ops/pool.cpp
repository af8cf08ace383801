#include <shardwise/op-attrs/ops/pool.h>

#include <shardwise/op-attrs/describing.h>

#include "engine/rules.h"

namespace shardwise {
namespace {

inline Result<DataType> get_output_type(PoolOp pool_type, DataType input, std::optional<DataType> requested) {
  DataType const by_default = get_default_output_dtype(pool_type, input);
  if (!requested) {
    return by_default;
  }
  if (!is_lossless_cast(input, *requested) || (*requested == input && by_default != input)) {
    return refuse(Problem::NOT_A_WIDENING, "output_dtype", input, *requested);
  }
  return *requested;
}

/// With the layout known, every dimension has a fixed place in the signature.
template <Layout Order, int Rank>
Status describe_in(PoolAttrs<Rank> const& attrs, InputShapes inputs, Signature& signature) {
  InputShape const x = inputs[0];
  SHARDWISE_TRY(require_inputs(inputs, 1));
  SHARDWISE_TRY(require_rank(x, "x", Rank + 2));
  SHARDWISE_TRY(require_numeric(x, "x"));
  SHARDWISE_TRY(require_known("pool_type", attrs.pool_type));
  SHARDWISE_TRY(require_known("layout", attrs.layout));
  SHARDWISE_TRY(check_divisor("divisor_override", attrs.divisor_override, attrs.pool_type == PoolOp::AVG));
  SHARDWISE_ASSIGN(DataType const dtype, get_output_type(attrs.pool_type, x.dtype(), attrs.output_dtype));

  int const first_spatial = get_first_spatial_dim(Order);
  int const channels = Order == Layout::CHANNELS_FIRST ? 1 : Rank + 1;
  Axes& in = signature.input("x", x.dtype());
  Axes& out = signature.output("y", dtype);
  auto const add = [&](WindowedAxes const& axes) {
    in.emplace_back(axes.input.size, axes.input.factor);
    out.emplace_back(axes.output.size, axes.output.factor);
  };
  add(on_both_sides(signature.carried("batch", x.size(0))));
  if (channels == 1) {
    add(on_both_sides(signature.carried("channels", x.size(channels))));
  }
  double taps = 1;
#pragma GCC unroll 3
  for (int axis = 0; axis < Rank; ++axis) {
    Label const& name = get_spatial_name(Rank, axis);
    Window const window = attrs.window(axis);
    std::int64_t const size = x.size(first_spatial + axis);
    SHARDWISE_ASSIGN(std::int64_t const output_size, count_windows(window, size, name));
    if (any_window_is_empty(window, size, output_size)) {
      return refuse_at({"x", 0, first_spatial + axis}, Problem::EMPTY_WINDOW, name, size,
                       window.padding.before, window.padding.after, window.extent());
    }
    add(signature.windowed(name, window, size, output_size));
    taps *= static_cast<double>(window.kernel);
  }
  if (channels != 1) {
    add(on_both_sides(signature.carried("channels", x.size(channels))));
  }

  signature.operations_per_point = taps;
  signature.linear_in({0});
  if (attrs.pool_type == PoolOp::MAX) {
    signature.nonlinearity = "max";
  } else if (attrs.pool_type == PoolOp::MIN) {
    signature.nonlinearity = "min";
  } else if (attrs.pool_type == PoolOp::AVG && is_integer(dtype)) {
    signature.nonlinearity = "integer rounding";
  }
  return fuse_activation(signature, attrs.activation, dtype);
}

}  // namespace

template <int Rank>
Status describe(PoolAttrs<Rank> const& attrs, InputShapes inputs, Signature& signature) {
  return attrs.layout == Layout::CHANNELS_FIRST
             ? describe_in<Layout::CHANNELS_FIRST>(attrs, inputs, signature)
             : describe_in<Layout::CHANNELS_LAST>(attrs, inputs, signature);
}

template <int Rank>
Result<ParallelTensorShape> get_output_shape(PoolAttrs<Rank> const& attrs, ParallelShapes inputs,
                                             Halos halos) {
  if (inputs.size() != 1 || inputs[0].rank() != Rank + 2) [[unlikely]] {
    return rules::infer_generally(attrs, inputs, halos);
  }
  return attrs.layout == Layout::CHANNELS_FIRST
             ? rules::infer_unary<Rank + 2, describe_in<Layout::CHANNELS_FIRST, Rank>>(attrs, inputs[0],
                                                                                       halos)
             : rules::infer_unary<Rank + 2, describe_in<Layout::CHANNELS_LAST, Rank>>(attrs, inputs[0],
                                                                                      halos);
}

template <int Rank>
PoolAttrs<Rank> get_local_operator(PoolAttrs<Rank> const& attrs, InputShapes whole, TaskPieces const& task) {
  PoolAttrs<Rank> local = attrs;
  local.ceil_mode = false;
  for (int axis = 0; axis < Rank; ++axis) {
    int const dim = get_first_spatial_dim(attrs.layout) + axis;
    // A split axis fits its windows exactly or keeps its overhang, so another axis's ceil mode leaves it as
    // is.
    Window const window = get_local_window(attrs.window(axis), whole[0].size(dim), task.outputs[0].box[dim],
                                           task.reads[0][dim]);
    local.padding[axis] = window.padding;
    local.ceil_mode = local.ceil_mode || window.ceil_mode;
  }
  return local;
}

#define SHARDWISE_INSTANTIATE(Attrs)                                                          \
  template Status describe(Attrs const&, InputShapes, Signature&);                            \
  template Result<ParallelTensorShape> get_output_shape(Attrs const&, ParallelShapes, Halos); \
  template Attrs get_local_operator(Attrs const&, InputShapes, TaskPieces const&)

SHARDWISE_INSTANTIATE(Pool1DAttrs);
SHARDWISE_INSTANTIATE(Pool2DAttrs);
SHARDWISE_INSTANTIATE(Pool3DAttrs);

}  // namespace shardwise
