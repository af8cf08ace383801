#include <shardwise/op-attrs/ops/resize.h>

#include "ops/spatial.h"

namespace shardwise {

Mapping ResizeAttrs::mapping() const {
  switch (mode) {
    case ResizeMode::LINEAR:
      return align_corners ? Mapping::LINEAR_CORNERS : Mapping::LINEAR;
    case ResizeMode::CUBIC:
      return align_corners ? Mapping::CUBIC_CORNERS : Mapping::CUBIC;
    case ResizeMode::NEAREST_EXACT:
      return Mapping::NEAREST_EXACT;
    case ResizeMode::NEAREST:
      break;
  }
  return Mapping::NEAREST;
}

Status describe(ResizeAttrs const& attrs, InputShapes inputs, Signature& signature) {
  InputShape const x = inputs[0];
  int const rank = attrs.sizes.size();
  bool const interpolates = attrs.mode == ResizeMode::LINEAR || attrs.mode == ResizeMode::CUBIC;
  SHARDWISE_TRY(require_inputs(inputs, 1));
  SHARDWISE_TRY(require_known("mode", attrs.mode));
  SHARDWISE_TRY(require_known("layout", attrs.layout));
  SHARDWISE_TRY(require_at_least("the length of sizes", rank, 1));
  SHARDWISE_TRY(require_rank(x, "x", rank + 2));
  SHARDWISE_TRY(require_applicable("align_corners", attrs.align_corners, interpolates));
  SHARDWISE_TRY(interpolates ? require_floating(x, "x") : Status{});
  if (auto const& part = attrs.part;
      part && (part->input_size.size() != rank || part->input_begin.size() != rank ||
               part->output_size.size() != rank || part->output_begin.size() != rank)) {
    return refuse(Problem::PART_DOES_NOT_FIT, "part");
  }

  double taps = 1;
  SHARDWISE_TRY(add_spatial_operands(
      signature, x, x.dtype(), attrs.layout, [&](int axis, std::int64_t size) -> Result<WindowedAxes> {
        Label const& name = get_spatial_name(rank, axis);
        std::int64_t const outputs = attrs.sizes[axis];
        SHARDWISE_ASSIGN(AxisPart const part,
                         get_axis_part(attrs.part, axis, size, outputs, MAX_RESAMPLED_SIZE));
        bool const is_copied = part.input_size == part.output_size;
        if (attrs.part && (is_copied ? part.held != part.made
                                     : !part.held.contains(get_mapped_range(attrs.mapping(), part.input_size,
                                                                            part.output_size, part.made)))) {
          return refuse(Problem::PART_DOES_NOT_FIT, "part");
        }
        if (is_copied) {
          return on_both_sides(signature.carried(name, size));
        }
        taps *= attrs.mode == ResizeMode::CUBIC ? 4 : 2;
        if (attrs.part) {
          taps *= static_cast<double>(outputs) / static_cast<double>(size);
          return add_whole_axis(signature, name, part);
        }
        return signature.windowed(name, {}, size, outputs, attrs.mapping());
      }));
  signature.linear_in({0});
  signature.operations_per_point = interpolates ? 2 * taps : 0;
  return {};
}

ResizeAttrs get_local_operator(ResizeAttrs const& attrs, InputShapes whole, TaskPieces const& task) {
  ResizeAttrs local = attrs;
  local.sizes = get_local_sizes(attrs.sizes, attrs.layout, task);
  local.part = get_local_part(attrs.part, attrs.sizes, attrs.layout, whole[0], task);
  return local;
}

}  // namespace shardwise
