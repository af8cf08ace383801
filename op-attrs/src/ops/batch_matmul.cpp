#include <shardwise/op-attrs/ops/batch_matmul.h>

#include <shardwise/op-attrs/describing.h>

namespace shardwise {

Status describe(BatchMatmulAttrs const& attrs, InputShapes inputs, Signature& signature) {
  InputShape const a = inputs[0];
  InputShape const b = inputs[1];
  SHARDWISE_TRY(require_inputs(inputs, 2));
  SHARDWISE_TRY(require_rank_at_least(a, "a", 1));
  SHARDWISE_TRY(require_rank_at_least(b, "b", 1));
  SHARDWISE_TRY(require_numeric(a, "a"));
  SHARDWISE_ASSIGN(DataType const dtype, get_widened_dtype(a.dtype(), attrs.output_dtype));

  Axes const batch = add_broadcast_factors(signature, inputs, 2);
  Axes& left = signature.input("a", a.dtype()).append(get_broadcast_axes(batch, a, 2));
  Axes& right = signature.input("b", a.dtype()).append(get_broadcast_axes(batch, b, 2));
  Axes& product = signature.output("y", dtype).append(batch);
  if (a.rank() > 1) {
    Axis const rows = signature.carried("rows", a.size(a.rank() - 2));
    left.push_back(rows);
    product.push_back(rows);
  }
  Axis const inner = signature.summed("inner", a.size(a.rank() - 1));
  left.push_back(inner);
  right.push_back(inner);
  if (b.rank() > 1) {
    Axis const columns = signature.carried("columns", b.size(b.rank() - 1));
    right.push_back(columns);
    product.push_back(columns);
  }

  signature.linear_in({0});
  signature.linear_in({1});
  signature.operations_per_point = 2;
  return {};
}

}  // namespace shardwise
