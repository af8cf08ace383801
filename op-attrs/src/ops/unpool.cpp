#include <shardwise/op-attrs/ops/unpool.h>

#include "ops/spatial.h"

namespace shardwise {
namespace {

/// The transposed window that makes the `wanted` outputs, or the least, which the pool must turn into `size`
/// again.
Result<Window> fit_window(Window window, std::int64_t size, std::int64_t const* wanted, Label const& name) {
  SHARDWISE_TRY(require_at_least("padding", std::min(window.padding.before, window.padding.after), 0));
  SHARDWISE_ASSIGN(std::int64_t const least, get_output_size(window, size, name));
  std::int64_t const outputs = wanted != nullptr ? *wanted : least;
  // In ceil mode the last window may overhang.
  SHARDWISE_TRY(
      require_at_least("output_size", outputs, std::max<std::int64_t>(least - window.stride + 1, 1)));
  if (outputs >= least + window.stride) {
    return refuse_at({name}, Problem::ATTRIBUTE_TOO_BIG, "output_size", outputs, least + window.stride - 1);
  }
  if (has_empty_window(window, outputs, size)) {
    return refuse(Problem::EMPTY_WINDOW, name, outputs, window.padding.before, window.padding.after,
                  window.extent());
  }
  window.padding.after += least - outputs;
  return window;
}

template <int Rank>
Result<WindowedAxes> describe_unpooled_axis(MaxUnpoolAttrs<Rank> const& attrs, int axis, std::int64_t size,
                                            Signature& signature) {
  Label const& name = get_spatial_name(Rank, axis);
  if (attrs.part) {
    SHARDWISE_ASSIGN(
        AxisPart const part,
        get_axis_part(attrs.part, axis, size, attrs.output_size.value_or(0)[axis], MAX_WINDOW_SPAN));
    SHARDWISE_TRY(fit_window(attrs.window(axis), part.input_size, &part.output_size, name));
    return add_whole_axis(signature, name, part);
  }
  std::int64_t const* const wanted = attrs.output_size ? &(*attrs.output_size)[axis] : nullptr;
  SHARDWISE_ASSIGN(Window const window, fit_window(attrs.window(axis), size, wanted, name));
  SHARDWISE_ASSIGN(std::int64_t const outputs, get_output_size(window, size, name));
  return signature.windowed(name, window, size, outputs);
}

}  // namespace

template <int Rank>
Status describe(MaxUnpoolAttrs<Rank> const& attrs, InputShapes inputs, Signature& signature) {
  InputShape const x = inputs[0];
  SHARDWISE_TRY(require_inputs(inputs, 2));
  SHARDWISE_TRY(require_rank(x, "x", Rank + 2));
  SHARDWISE_TRY(require_numeric(x, "x"));
  SHARDWISE_TRY(require_known("layout", attrs.layout));

  SHARDWISE_TRY(add_spatial_operands(signature, x, x.dtype(), attrs.layout, [&](int axis, std::int64_t size) {
    return describe_unpooled_axis(attrs, axis, size, signature);
  }));
  signature.input("indices", DataType::I64).append(signature.inputs[0].axes);
  signature.inputs[1].domain = Domain::WINNER;
  signature.linear_in({0});
  return attrs.part ? check_plane(attrs.part->output_size) : Status{};
}

template <int Rank>
MaxUnpoolAttrs<Rank> get_local_operator(MaxUnpoolAttrs<Rank> const& attrs, InputShapes whole,
                                        TaskPieces const& task) {
  PerAxis<Rank> sizes = attrs.output_size.value_or(0);
  for (int axis = 0; axis < Rank && !attrs.output_size; ++axis) {
    sizes[axis] =
        *get_output_size(attrs.window(axis), whole[0].size(get_first_spatial_dim(attrs.layout) + axis));
  }
  MaxUnpoolAttrs<Rank> local = attrs;
  local.part = get_local_part(attrs.part, sizes, attrs.layout, whole[0], task);
  if (local.part) {
    local.output_size = get_local_sizes(sizes, attrs.layout, task);
  }
  return local;
}

#define SHARDWISE_INSTANTIATE(Attrs)                               \
  template Status describe(Attrs const&, InputShapes, Signature&); \
  template Attrs get_local_operator(Attrs const&, InputShapes, TaskPieces const&)

SHARDWISE_INSTANTIATE(MaxUnpool1DAttrs);
SHARDWISE_INSTANTIATE(MaxUnpool2DAttrs);
SHARDWISE_INSTANTIATE(MaxUnpool3DAttrs);
#undef SHARDWISE_INSTANTIATE

}  // namespace shardwise
