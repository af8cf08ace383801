#include <shardwise/op-attrs/ops/along_dim.h>

#include <cmath>

#include <shardwise/op-attrs/describing.h>

namespace shardwise {
namespace {

/// For an operator that keeps its input's shape and works along one dimension.
Result<int> describe_along(std::int64_t given_dim, FactorKind kind, InputShapes inputs,
                           Signature& signature) {
  SHARDWISE_TRY(require_inputs(inputs, 1));
  SHARDWISE_ASSIGN(int const dim, resolve_dim("dim", given_dim, inputs[0].rank()));
  add_same_shaped_operands(signature, inputs[0], inputs[0].dtype(), {dim}, kind);
  return dim;
}

/// Makes the output `values`, beside their `indices`, which are all that the gradient needs.
void add_indices(Signature& signature, double comparisons) {
  signature.outputs[0].name = "values";
  signature.output("indices", DataType::I64).append(signature.outputs[0].axes);
  signature.count_work(comparisons, signature.inputs[0].axes);
  signature.gradient_source = GradientSource::OUTPUT;
}

}  // namespace

Status describe(ReverseAttrs const& attrs, InputShapes inputs, Signature& signature) {
  SHARDWISE_TRY(describe_along(attrs.dim, FactorKind::WHOLE, inputs, signature));
  signature.linear_in({0});
  return {};
}

Status describe(CumulativeSumAttrs const& attrs, InputShapes inputs, Signature& signature) {
  SHARDWISE_ASSIGN(int const dim, describe_along(attrs.dim, FactorKind::EXCHANGED, inputs, signature));
  exchange_along(signature, "total", attrs.reverse ? Combination::SUFFIX : Combination::PREFIX,
                 inputs[0].dtype(), signature.inputs[0].axes);
  signature.unbroken.insert(dim);
  signature.linear_in({0});
  signature.operations_per_point = 1;
  return require_numeric(inputs[0], "x");
}

Status describe(TopKAttrs const& attrs, InputShapes inputs, Signature& signature) {
  SHARDWISE_ASSIGN(int const dim, describe_along(attrs.dim, FactorKind::EXCHANGED, inputs, signature));
  SHARDWISE_TRY(require_numeric(inputs[0], "x"));
  SHARDWISE_TRY(require_at_least("k", attrs.k, 1));
  if (inputs[0].size(dim) < attrs.k) {
    return refuse_at({"x", 0, dim}, Problem::SIZE_TOO_SMALL, "k", inputs[0].size(dim), attrs.k);
  }
  exchange_along(signature, "winners", attrs.largest ? Combination::LARGEST : Combination::SMALLEST,
                 inputs[0].dtype(), signature.inputs[0].axes)
      .width = attrs.k;
  signature.outputs[0].axes[dim] = signature.whole("k", attrs.k);
  add_indices(signature, 1);
  return {};
}

Status describe(SortAttrs const& attrs, InputShapes inputs, Signature& signature) {
  SHARDWISE_ASSIGN(int const dim, describe_along(attrs.dim, FactorKind::WHOLE, inputs, signature));
  add_indices(signature, std::log2(static_cast<double>(inputs[0].size(dim))));
  return require_numeric(inputs[0], "x");
}

}  // namespace shardwise
