#include <shardwise/op-attrs/ops/adaptive_pool.h>

#include <numeric>

#include "ops/pooling.h"

namespace shardwise {

template <int Rank>
Status describe(AdaptivePoolAttrs<Rank> const& attrs, InputShapes inputs, Signature& signature) {
  InputShape const x = inputs[0];
  SHARDWISE_TRY(check_pool<Rank>(attrs, inputs));
  DataType const dtype = get_default_output_dtype(attrs.pool_type, x.dtype());

  signature.nonlinearity = get_pool_nonlinearity(attrs.pool_type, dtype);
  signature.operations_per_point = 1;
  SHARDWISE_TRY(add_spatial_operands(
      signature, x, dtype, attrs.layout, [&](int axis, std::int64_t size) -> Result<WindowedAxes> {
        Label const& name = get_spatial_name(Rank, axis);
        std::int64_t const outputs = attrs.output_size[axis];
        SHARDWISE_ASSIGN(AxisPart const part,
                         get_axis_part(attrs.part, axis, size, outputs, MAX_RESAMPLED_SIZE));
        if (attrs.part) {
          if (part.output_size > 1 && !part.held.contains(get_mapped_range(Mapping::ADAPTIVE, part.input_size,
                                                                           part.output_size, part.made))) {
            return refuse(Problem::PART_DOES_NOT_FIT, "part");
          }
          // Counted by inputs, and by outputs where those are more.
          signature.operations_per_point *= 1 + static_cast<double>(outputs - 1) / static_cast<double>(size);
          return add_whole_axis(signature, name, part);
        }
        if (outputs == 1) {
          return add_spanned_axis(signature, name, {.kernel = size}, size);
        }
        // Two windows in a row share an element, unless a window's edge falls between two.
        signature.operations_per_point *=
            static_cast<double>(size + outputs - std::gcd(size, outputs)) / static_cast<double>(outputs);
        return signature.windowed(name, {}, size, outputs, Mapping::ADAPTIVE);
      }));
  finish_pool(attrs, signature);
  return attrs.part ? check_plane(attrs.part->input_size) : Status{};
}

template <int Rank>
AdaptivePoolAttrs<Rank> get_local_operator(AdaptivePoolAttrs<Rank> const& attrs, InputShapes whole,
                                           TaskPieces const& task) {
  AdaptivePoolAttrs<Rank> local = attrs;
  local.output_size = get_local_sizes(attrs.output_size, attrs.layout, task);
  local.part = get_local_part(attrs.part, attrs.output_size, attrs.layout, whole[0], task);
  return local;
}

#define SHARDWISE_INSTANTIATE(Attrs)                               \
  template Status describe(Attrs const&, InputShapes, Signature&); \
  template Attrs get_local_operator(Attrs const&, InputShapes, TaskPieces const&)

SHARDWISE_INSTANTIATE(AdaptivePool1DAttrs);
SHARDWISE_INSTANTIATE(AdaptivePool2DAttrs);
SHARDWISE_INSTANTIATE(AdaptivePool3DAttrs);
#undef SHARDWISE_INSTANTIATE

}  // namespace shardwise
