#include <shardwise/op-attrs/ops/parallel.h>

#include <shardwise/op-attrs/describing.h>

namespace shardwise {
namespace {

using Target = DegreeChange::Target;

Status describe_change(DegreeChange change, std::int64_t dim, InputShapes inputs, Signature& signature) {
  SHARDWISE_TRY(require_inputs(inputs, 1));
  SHARDWISE_TRY(require_at_least("degree", std::min(change.times, change.divided_by), 1));
  if (change.target == Target::SHARD) {
    SHARDWISE_ASSIGN(change.dim, resolve_dim("dim", dim, inputs[0].rank()));
  }
  add_same_shaped_operands(signature, inputs[0], inputs[0].dtype());
  signature.linear_in({0});
  signature.degree_change = change;
  return {};
}

}  // namespace

Status describe(RepartitionAttrs const& attrs, InputShapes inputs, Signature& signature) {
  return describe_change({.target = Target::SHARD, .times = attrs.degree}, attrs.dim, inputs, signature);
}

Status describe(CombineAttrs const& attrs, InputShapes inputs, Signature& signature) {
  return describe_change({.target = Target::SHARD, .divided_by = attrs.degree}, attrs.dim, inputs, signature);
}

Status describe(ReplicateAttrs const& attrs, InputShapes inputs, Signature& signature) {
  return describe_change({.target = Target::COPY, .times = attrs.degree}, 0, inputs, signature);
}

Status describe(ReductionAttrs const& attrs, InputShapes inputs, Signature& signature) {
  SHARDWISE_TRY(describe_change({.target = Target::SUM, .divided_by = attrs.degree}, 0, inputs, signature));
  signature.operations_per_point = static_cast<double>(attrs.degree - 1);
  return {};
}

}  // namespace shardwise
