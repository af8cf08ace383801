#include <shardwise/op-attrs/ops/linear.h>

#include <shardwise/op-attrs/describing.h>

namespace shardwise {

Status describe(LinearAttrs const& attrs, InputShapes inputs, Signature& signature) {
  enum { X, WEIGHT, BIAS };
  InputShape const x = inputs[X];
  SHARDWISE_TRY(require_inputs(inputs, 1, attrs.use_bias ? 2 : 1));
  SHARDWISE_TRY(require_rank_at_least(x, "x", 1));
  SHARDWISE_TRY(require_numeric(x, "x"));
  SHARDWISE_TRY(require_at_least("out_channels", attrs.out_channels, 1));
  SHARDWISE_ASSIGN(DataType const dtype, get_widened_dtype(x.dtype(), attrs.output_dtype));

  Axes const rows = add_factors(signature, x, {}, FactorKind::CARRIED, x.rank() - 1);
  Axis const out = signature.carried("out_channels", attrs.out_channels);
  Axis const in = signature.summed("in_channels", x.size(x.rank() - 1), {BIAS});
  signature.input("x", x.dtype()).append(rows).append({in});
  signature.weight("weight", x.dtype()).append({out, in});
  if (attrs.use_bias) {
    signature.weight("bias", dtype).append({out});
  }
  signature.output("y", dtype).append(rows).append({out});

  signature.linear_in({X, BIAS});
  signature.linear_in({WEIGHT, BIAS});
  signature.copies_become = out.factor;
  signature.operations_per_point = 2;
  return fuse_activation(signature, attrs.activation, dtype);
}

LinearAttrs get_local_operator(LinearAttrs const& attrs, InputShapes /*whole*/, TaskPieces const& task) {
  LinearAttrs local = attrs;
  local.out_channels = task.outputs[0].box.back().size();
  return local;
}

}  // namespace shardwise
