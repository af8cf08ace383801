#include <shardwise/op-attrs/ops/transpose.h>

#include <shardwise/op-attrs/describing.h>

namespace shardwise {

Status describe(TransposeAttrs const& attrs, InputShapes inputs, Signature& signature) {
  InputShape const x = inputs[0];
  SHARDWISE_TRY(require_inputs(inputs, 1));
  SHARDWISE_TRY(require_one_for_each_dim("permutation", attrs.permutation, x));
  SHARDWISE_TRY(resolve_dims("permutation", attrs.permutation, x.rank()));

  Axes const& axes = signature.input("x", x.dtype()).append(add_factors(signature, x));
  Axes& permuted = signature.output("y", x.dtype());
  for (std::int64_t const dim : attrs.permutation) {
    permuted.push_back(axes[*resolve_dim("permutation", dim, x.rank())]);
  }
  signature.linear_in({0});
  signature.is_view = true;
  return {};
}

}  // namespace shardwise
