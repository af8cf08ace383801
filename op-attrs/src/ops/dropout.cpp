#include <shardwise/op-attrs/ops/dropout.h>

#include <shardwise/op-attrs/describing.h>

namespace shardwise {

Status describe(DropoutAttrs const& attrs, InputShapes inputs, Signature& signature) {
  InputShape const x = inputs[0];
  SHARDWISE_TRY(require_inputs(inputs, 1));
  SHARDWISE_TRY(require_floating(x, "x"));
  if (!(attrs.rate >= 0 && attrs.rate < 1)) {
    return refuse(Problem::RATE_OUT_OF_RANGE, "rate");
  }
  if (!attrs.origin.empty()) {
    SHARDWISE_TRY(require_one_for_each_dim("origin", attrs.origin, x));
  }
  for (std::int64_t const position : attrs.origin) {
    SHARDWISE_TRY(require_at_least("origin", position, 0));
  }

  add_same_shaped_operands(signature, x, x.dtype());
  signature.linear_in({0});
  signature.is_random = true;
  signature.operations_per_point = 2;
  return {};
}

DropoutAttrs get_local_operator(DropoutAttrs const& attrs, InputShapes /*whole*/, TaskPieces const& task) {
  DropoutAttrs local = attrs;
  local.origin = task.reads[0].map([](Range range) { return range.begin; });
  for (int dim = 0; dim < attrs.origin.size(); ++dim) {
    local.origin[dim] = saturating_add(local.origin[dim], attrs.origin[dim]);
  }
  return local;
}

}  // namespace shardwise
