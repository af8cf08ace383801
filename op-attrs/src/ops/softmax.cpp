#include <shardwise/op-attrs/ops/softmax.h>

#include <shardwise/op-attrs/describing.h>

namespace shardwise {

Status describe(SoftmaxAttrs const& attrs, InputShapes inputs, Signature& signature) {
  SHARDWISE_TRY(require_inputs(inputs, 1));
  SHARDWISE_TRY(require_floating(inputs[0], "x"));
  SHARDWISE_ASSIGN(int const dim, resolve_dim("dim", attrs.dim, inputs[0].rank()));
  Axes const& axes =
      add_same_shaped_operands(signature, inputs[0], inputs[0].dtype(), {dim}, FactorKind::EXCHANGED);
  exchange_along(signature, "log_sum_exp", Combination::LOG_SUM_EXP, inputs[0].dtype(), axes);
  signature.gradient_source = GradientSource::OUTPUT;
  signature.operations_per_point = 5;
  return {};
}

}  // namespace shardwise
