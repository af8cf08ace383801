#include <shardwise/op-attrs/ops/along_dim.h>

#include <shardwise/op-attrs/describing.h>

namespace shardwise {
namespace {

/// For an operator that keeps its input's shape and needs one dimension whole.
Result<int> describe_along(std::int64_t given_dim, InputShapes inputs, Signature& signature) {
  SHARDWISE_TRY(require_inputs(inputs, 1));
  SHARDWISE_ASSIGN(int const dim, resolve_dim("dim", given_dim, inputs[0].rank()));
  add_same_shaped_operands(signature, inputs[0], inputs[0].dtype(), {dim});
  return dim;
}

}  // namespace

Status describe(ReverseAttrs const& attrs, InputShapes inputs, Signature& signature) {
  SHARDWISE_TRY(describe_along(attrs.dim, inputs, signature));
  signature.linear_in({0});
  return {};
}

Status describe(CumulativeSumAttrs const& attrs, InputShapes inputs, Signature& signature) {
  SHARDWISE_TRY(describe_along(attrs.dim, inputs, signature));
  signature.linear_in({0});
  signature.operations_per_point = 1;
  return require_numeric(inputs[0], "x");
}

Status describe(TopKAttrs const& attrs, InputShapes inputs, Signature& signature) {
  SHARDWISE_ASSIGN(int const dim, describe_along(attrs.dim, inputs, signature));
  SHARDWISE_TRY(require_numeric(inputs[0], "x"));
  SHARDWISE_TRY(require_at_least("k", attrs.k, 1));
  if (inputs[0].size(dim) < attrs.k) {
    return refuse_at({"x", 0, dim}, Problem::SIZE_TOO_SMALL, "k", inputs[0].size(dim), attrs.k);
  }
  Operand& values = signature.outputs[0];
  values.name = "values";
  values.axes[dim].size = attrs.k;
  signature.output("indices", DataType::I64).append(values.axes);
  signature.operations_per_point = 1;
  return {};
}

}  // namespace shardwise
