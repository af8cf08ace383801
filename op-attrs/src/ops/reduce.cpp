#include <shardwise/op-attrs/ops/reduce.h>

#include <shardwise/op-attrs/describing.h>

namespace shardwise {

namespace {

/// How tasks combine what they make of their pieces, if that is not by leaving partial sums.
std::optional<Combination> get_combination(ReduceOp function) {
  using enum ReduceOp;
  switch (function) {
    case MAX:
    case ARG_MAX:
      return Combination::LARGEST;
    case MIN:
    case ARG_MIN:
      return Combination::SMALLEST;
    case PROD:
      return Combination::PRODUCT;
    case VARIANCE:
      return Combination::MOMENTS;
    case SUM:
    case MEAN:
      break;
  }
  return std::nullopt;
}

}  // namespace

Status describe(ReduceAttrs const& attrs, InputShapes inputs, Signature& signature) {
  using enum ReduceOp;
  InputShape const x = inputs[0];
  SHARDWISE_TRY(require_inputs(inputs, 1));
  SHARDWISE_TRY(require_known("function", attrs.function));
  if (attrs.function != MAX && attrs.function != MIN) {
    SHARDWISE_TRY(require_numeric(x, "x"));
  }
  SHARDWISE_TRY(attrs.function == VARIANCE ? require_floating(x, "x") : Status{});
  SHARDWISE_TRY(require_applicable("correction", attrs.correction.has_value(), attrs.function == VARIANCE));
  SHARDWISE_TRY(require_at_least("correction", attrs.correction.value_or(0), 0));
  SHARDWISE_TRY(check_divisor("divisor", attrs.divisor, attrs.function == MEAN));
  SHARDWISE_ASSIGN(IndexSet const reduced, resolve_dims("dims", attrs.dims, x.rank()));

  std::optional<Combination> const combination = get_combination(attrs.function);
  bool const gives_positions = attrs.function == ARG_MAX || attrs.function == ARG_MIN;
  Axes const& axes = signature.input("x", x.dtype())
                         .append(add_factors(signature, x, reduced,
                                             combination ? FactorKind::EXCHANGED : FactorKind::SUMMED));
  Axes& kept = signature.output("y", gives_positions ? DataType::I64 : x.dtype());
  for (int dim = 0; dim < x.rank(); ++dim) {
    if (!reduced.contains(dim)) {
      kept.push_back(axes[dim]);
    } else if (attrs.keep_dims) {
      kept.push_back(UNIT_AXIS);
    }
  }

  signature.linear_in({0});
  if (combination) {
    signature.nonlinearity = Label{to_string(attrs.function)};
    exchange_along(signature, signature.nonlinearity, *combination, x.dtype(), axes).has_gradient &=
        !gives_positions;
  } else if (attrs.function == MEAN && is_integer(x.dtype())) {
    signature.nonlinearity = "integer rounding";
  }
  signature.inputs[0].domain = attrs.function == PROD ? Domain::NEAR_ONE : Domain::ANY;
  signature.operations_per_point = attrs.function == VARIANCE ? 4 : 1;
  return {};
}

ReduceAttrs get_local_operator(ReduceAttrs const& attrs, InputShapes whole, TaskPieces const& task) {
  ReduceAttrs local = attrs;
  if (attrs.function == ReduceOp::MEAN) {
    std::int64_t local_count = 1;
    std::int64_t whole_count = 1;
    for (std::int64_t const given : attrs.dims) {
      int const dim = *resolve_dim("dims", given, whole[0].rank());
      local_count *= task.reads[0][dim].size();
      whole_count *= whole[0].size(dim);
    }
    local.divisor = get_local_divisor(attrs.divisor, local_count, whole_count);
  }
  return local;
}

}  // namespace shardwise
