#include <shardwise/op-attrs/ops/pool.h>

#include "ops/pooling.h"
#include "shape_checks.h"

namespace shardwise {
namespace {

template <int Rank>
PerAxis<Rank> get_output_sizes(PoolAttrs<Rank> const& attrs, InputShape x) {
  PerAxis<Rank> sizes;
  for (int axis = 0; axis < Rank; ++axis) {
    sizes[axis] =
        get_output_size(attrs.window(axis), x.size(get_first_spatial_dim(attrs.layout) + axis)).value_or(1);
  }
  return sizes;
}

/// The attributes that only a task has.
template <int Rank>
Status check_task_attributes(PoolAttrs<Rank> const& attrs, InputShape x) {
  SHARDWISE_TRY(require_applicable("part", attrs.part.has_value(), attrs.return_indices));
  SHARDWISE_TRY(require_applicable("counted_taps", attrs.counted_taps.has_value(),
                                   attrs.pool_type == PoolOp::AVG && !attrs.divisor_override));
  PerAxis<Rank> const outputs = get_output_sizes(attrs, x);
  for (int axis = 0; axis < Rank; ++axis) {
    SHARDWISE_TRY(require_at_least("counted_taps", attrs.counted_taps.value_or(0)[axis], 0));
    SHARDWISE_TRY(get_axis_part(attrs.part, axis, x.size(get_first_spatial_dim(attrs.layout) + axis),
                                outputs[axis], MAX_WINDOW_SPAN));
  }
  return attrs.part ? check_plane(attrs.part->input_size) : Status{};
}

/// Makes a task that averages part of a window divide as the whole does.
template <int Rank>
void keep_divisor(PoolAttrs<Rank> const& attrs, InputShape whole, PoolAttrs<Rank>& local) {
  PerAxis<Rank> const outputs = get_output_sizes(attrs, whole);
  PerAxis<Rank> counted = attrs.counted_taps.value_or(0);
  std::int64_t divisor = 1;
  bool is_uniform = true;
  for (int axis = 0; axis < Rank; ++axis) {
    Window const window = attrs.window(axis);
    Padding const padding = attrs.count_include_pad ? window.padding : Padding{};
    Range const counts{-padding.before,
                       whole.size(get_first_spatial_dim(attrs.layout) + axis) + padding.after};
    if (counted[axis] == 0 && (outputs[axis] == 1 || counts.contains(window.reach({0, outputs[axis]})))) {
      counted[axis] = get_taps_within(window, 0, counts).size();
    }
    is_uniform = is_uniform && counted[axis] > 0 && multiply(divisor, counted[axis]);
  }
  local.divisor_override = is_uniform ? std::optional{divisor} : std::nullopt;
  local.counted_taps = is_uniform ? std::nullopt : std::optional{counted};
}

}  // namespace

template <int Rank>
Status describe(PoolAttrs<Rank> const& attrs, InputShapes inputs, Signature& signature) {
  InputShape const x = inputs[0];
  SHARDWISE_ASSIGN(DataType const dtype, check_ordinary_pool(attrs, inputs));
  if (attrs.part || attrs.counted_taps) {
    SHARDWISE_TRY(check_task_attributes(attrs, x));
  }

  signature.nonlinearity = get_pool_nonlinearity(attrs.pool_type, dtype);
  SHARDWISE_TRY(fuse_activation(signature, attrs.activation, dtype));
  signature.operations_per_point = 1;
  SHARDWISE_TRY(add_spatial_operands(
      signature, x, dtype, attrs.layout, [&](int axis, std::int64_t size) -> Result<WindowedAxes> {
        Label const& name = get_spatial_name(Rank, axis);
        Window const window = attrs.window(axis);
        SHARDWISE_ASSIGN(std::int64_t const outputs, count_pool_windows(attrs, axis, size));
        signature.operations_per_point *=
            static_cast<double>(window.kernel) / static_cast<double>(outputs == 1 ? size : 1);
        return outputs == 1 ? add_spanned_axis(signature, name, window, size)
                            : signature.windowed(name, window, size, outputs);
      }));
  finish_pool(attrs, signature);
  return {};
}

template <int Rank>
PoolAttrs<Rank> get_local_operator(PoolAttrs<Rank> const& attrs, InputShapes whole, TaskPieces const& task) {
  PerAxis<Rank> const outputs = get_output_sizes(attrs, whole[0]);
  PoolAttrs<Rank> local = attrs;
  local.ceil_mode = false;
  bool shares_window = false;
  for (int axis = 0; axis < Rank; ++axis) {
    int const dim = get_first_spatial_dim(attrs.layout) + axis;
    Range const reads = task.reads[0][dim];
    if (outputs[axis] == 1 && task.inputs[0].box[dim].size() < whole[0].size(dim)) {
      shares_window = true;
      local.kernel[axis] = reads.empty() ? 0 : ceil_div(reads.size(), attrs.dilation[axis]);
      local.stride[axis] = 1;
      local.padding[axis] = {};
      continue;
    }
    // A split axis fits its windows exactly or keeps its overhang, so another axis's ceil mode leaves it as
    // is.
    Window const window =
        get_local_window(attrs.window(axis), whole[0].size(dim), task.outputs[0].box[dim], reads);
    local.padding[axis] = window.padding;
    local.ceil_mode = local.ceil_mode || window.ceil_mode;
  }
  if (shares_window && attrs.pool_type == PoolOp::AVG && !attrs.divisor_override) {
    keep_divisor(attrs, whole[0], local);
  }
  if (attrs.return_indices) {
    local.part = get_local_part(attrs.part, outputs, attrs.layout, whole[0], task);
  }
  return local;
}

#define SHARDWISE_INSTANTIATE(Attrs)                               \
  template Status describe(Attrs const&, InputShapes, Signature&); \
  template Attrs get_local_operator(Attrs const&, InputShapes, TaskPieces const&)

SHARDWISE_INSTANTIATE(Pool1DAttrs);
SHARDWISE_INSTANTIATE(Pool2DAttrs);
SHARDWISE_INSTANTIATE(Pool3DAttrs);
#undef SHARDWISE_INSTANTIATE

}  // namespace shardwise
