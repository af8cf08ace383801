#pragma once

#include <cmath>

#include "ops/spatial.h"
#include "window_inline.h"

namespace shardwise {

// What ordinary pools share with adaptive ones, and with their shortcut in src/tuned.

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

/// Gives the output's type.
template <int Rank>
Result<DataType> check_ordinary_pool(PoolAttrs<Rank> const& attrs, InputShapes inputs) {
  SHARDWISE_TRY(check_pool<Rank>(attrs, inputs));
  SHARDWISE_TRY(check_divisor("divisor_override", attrs.divisor_override, attrs.pool_type == PoolOp::AVG));
  DataType const input = inputs[0].dtype();
  DataType const by_default = get_default_output_dtype(attrs.pool_type, input);
  if (attrs.output_dtype == input && by_default != input) {
    return refuse(Problem::NOT_A_WIDENING, "output_dtype", input, input);
  }
  return attrs.output_dtype ? get_widened_dtype(input, attrs.output_dtype) : by_default;
}

/// Each window must read an element.
template <int Rank>
Result<std::int64_t> count_pool_windows(PoolAttrs<Rank> const& attrs, int axis, std::int64_t size) {
  Label const& name = get_spatial_name(Rank, axis);
  Window const window = attrs.window(axis);
  SHARDWISE_ASSIGN(std::int64_t const outputs, count_windows(window, size, name));
  if (any_window_is_empty(window, size, outputs)) {
    return refuse_at({"x", 0, get_first_spatial_dim(attrs.layout) + axis}, Problem::EMPTY_WINDOW, name, size,
                     window.padding.before, window.padding.after, window.extent());
  }
  return outputs;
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
      signature.exchange("sum", Combination::SUM,
                         is_floating(y.dtype) || y.dtype == DataType::U64 ? y.dtype : DataType::I64, over,
                         per);
    }
  }
  if (attrs.return_indices) {
    signature.output("indices", DataType::I64).append(y.axes);
  }
}

}  // namespace shardwise
