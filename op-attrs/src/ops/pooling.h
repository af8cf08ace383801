#pragma once

#include <cmath>

#include "ops/spatial.h"

namespace shardwise {

// What ordinary and adaptive pools share.

template <int Rank, typename Attrs>
Status check_pool(Attrs const& attrs, InputShapes inputs) {
  InputShape const x = inputs[0];
  SHARDWISE_TRY(require_inputs(inputs, 1));
  SHARDWISE_TRY(require_rank(x, "x", Rank + 2));
  SHARDWISE_TRY(require_numeric(x, "x"));
  SHARDWISE_TRY(require_known("pool_type", attrs.pool_type));
  SHARDWISE_TRY(require_known("layout", attrs.layout));
  SHARDWISE_TRY(require_applicable("return_indices", attrs.return_indices,
                                   attrs.pool_type == PoolOp::MAX || attrs.pool_type == PoolOp::MIN));
  if (attrs.pool_type != PoolOp::LP) {
    return require_applicable("p", attrs.p.has_value(), false);
  }
  if (attrs.p && !(*attrs.p > 0 && std::isfinite(*attrs.p))) {
    return refuse(Problem::ATTRIBUTE_NOT_POSITIVE, "p");
  }
  return require_floating(x, "x");
}

/// What keeps partial sums from passing a pool that gives `dtype`, if anything.
inline Label get_pool_nonlinearity(PoolOp pool_type, DataType dtype) {
  switch (pool_type) {
    case PoolOp::MAX:
      return "max";
    case PoolOp::MIN:
      return "min";
    case PoolOp::LP:
      return "the root";
    case PoolOp::AVG:
      return is_integer(dtype) ? Label{"integer rounding"} : Label{};
    case PoolOp::SUM:
      break;
  }
  return {};
}

/// Once the nonlinearity is known. The pieces of a linear pool's window are terms; any other's are exchanged.
inline WindowedAxes add_spanned_axis(Signature& signature, Label const& name, Window const& window,
                                     std::int64_t size) {
  return signature.spanned(signature.nonlinearity.empty() ? FactorKind::SUMMED : FactorKind::EXCHANGED, name,
                           window, size);
}

/// Once `x` and `y` are there: linearity, the indices, and the statistic of windows that span the pieces.
template <typename Attrs>
void finish_pool(Attrs const& attrs, Signature& signature) {
  Operand const& y = signature.outputs[0];
  signature.linear_in({0});
  if (IndexSet const over = signature.find_factors(FactorKind::EXCHANGED); !over.empty()) {
    IndexSet const per = get_factors(y.axes);
    if (attrs.pool_type == PoolOp::MAX || attrs.pool_type == PoolOp::MIN) {
      signature.exchange("winner",
                         attrs.pool_type == PoolOp::MAX ? Combination::LARGEST : Combination::SMALLEST,
                         signature.inputs[0].dtype, over, per);
    } else {
      signature.exchange("sum", Combination::SUM, is_floating(y.dtype) ? y.dtype : DataType::I64, over, per);
    }
  }
  if (attrs.return_indices) {
    signature.output("indices", DataType::I64).append(y.axes);
  }
}

}  // namespace shardwise
