#include <shardwise/op-attrs/ops/dropout.h>

#include <shardwise/op-attrs/describing.h>

namespace shardwise {

Status describe(DropoutAttrs const& attrs, InputShapes inputs, Signature& signature) {
  InputShape const x = inputs[0];
  SHARDWISE_TRY(require_inputs(inputs, 1));
  SHARDWISE_TRY(require_floating(x, "x"));
  SHARDWISE_TRY(require_rate("rate", attrs.rate));
  if (!attrs.origin.empty()) {
    SHARDWISE_TRY(require_one_for_each_dim("origin", attrs.origin, x));
  }
  for (std::int64_t const position : attrs.origin) {
    SHARDWISE_TRY(require_at_least("origin", position, 0));
  }

  SHARDWISE_TRY(check_region(attrs.region, add_same_shaped_operands(signature, x, x.dtype())));
  signature.linear_in({0});
  signature.is_random = true;
  signature.operations_per_point = 2;
  return {};
}

DropoutAttrs get_local_operator(DropoutAttrs const& attrs, InputShapes /*whole*/, TaskPieces const& task) {
  DropoutAttrs local = attrs;
  if (!attrs.region.empty() || !task.reads[0].is_box()) {
    local.region = get_local_region(attrs.region, task.reads[0]);
    return local;
  }
  local.origin = task.reads[0].map([](Range range) { return range.begin; });
  for (int dim = 0; dim < attrs.origin.size(); ++dim) {
    local.origin[dim] = saturating_add(local.origin[dim], attrs.origin[dim]);
  }
  return local;
}

Status describe(RandomAttrs const& attrs, InputShapes inputs, Signature& signature) {
  InputShape const x = inputs[0];
  SHARDWISE_TRY(require_inputs(inputs, 1));
  SHARDWISE_TRY(require_floating(x, "x"));
  SHARDWISE_TRY(require_known("distribution", attrs.distribution));

  SHARDWISE_TRY(check_region(attrs.region, add_same_shaped_operands(signature, x, x.dtype())));
  signature.inputs[0].reading = Reading::NOTHING;
  signature.is_random = true;
  signature.gradient_source = GradientSource::NOTHING;
  signature.operations_per_point = 2;
  return {};
}

RandomAttrs get_local_operator(RandomAttrs const& attrs, InputShapes /*whole*/, TaskPieces const& task) {
  RandomAttrs local = attrs;
  local.region = get_local_region(attrs.region, task.reads[0]);
  return local;
}

}  // namespace shardwise
