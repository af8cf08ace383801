#include <shardwise/op-attrs/ops/embedding.h>

#include <shardwise/op-attrs/describing.h>

namespace shardwise {

Status describe(EmbeddingAttrs const& attrs, InputShapes inputs, Signature& signature) {
  enum { INDICES, TABLE };
  InputShape const indices = inputs[INDICES];
  DataType const dtype = attrs.dtype.value_or(inputs.size() > TABLE ? inputs[TABLE].dtype() : DataType::F32);
  SHARDWISE_TRY(require_inputs(inputs, 1, 1));
  SHARDWISE_TRY(require_integer(indices, "indices"));
  SHARDWISE_TRY(require_rank_at_least(indices, "indices", attrs.aggr ? 1 : 0));
  SHARDWISE_TRY(require_at_least("num_entries", attrs.num_entries, 1));
  SHARDWISE_TRY(require_at_least("out_channels", attrs.out_channels, 1));
  SHARDWISE_TRY(require_at_least("first_entry", attrs.first_entry.value_or(0), 0));
  SHARDWISE_TRY(require_known("aggr", attrs.aggr.value_or(AggregateOp::SUM)));
  SHARDWISE_TRY(require_known("dtype", dtype));
  SHARDWISE_TRY(check_divisor("divisor", attrs.divisor, attrs.aggr == AggregateOp::AVG));
  if (dtype == DataType::BOOL) {
    return refuse_at({"table", TABLE}, Problem::UNSUITABLE_TYPE, "a numeric type", dtype);
  }

  Axes const rows =
      add_factors(signature, indices, {}, FactorKind::CARRIED, indices.rank() - (attrs.aggr ? 1 : 0));
  Axes& looked_up = signature.input("indices", indices.dtype()).append(rows);
  Axis const channels = signature.carried("out_channels", attrs.out_channels);
  if (attrs.aggr) {
    looked_up.push_back(signature.summed("features", indices.size(indices.rank() - 1)));
    signature.count_work(1, looked_up, {channels});
  }
  // A lookup is a product with a one-hot matrix, so the entries are summed away.
  signature.weight("table", dtype).append({signature.summed("entries", attrs.num_entries), channels});
  signature.output("y", dtype).append(rows).append({channels});

  signature.linear_in({TABLE});
  signature.holds_indices(INDICES, attrs.num_entries, attrs.first_entry.has_value());
  signature.inputs[TABLE].reading = attrs.aggr ? Reading::ALL : Reading::SAMPLE;
  signature.copies_become = channels.factor;
  if (attrs.aggr == AggregateOp::AVG && is_integer(dtype)) {
    signature.nonlinearity = "integer rounding";
  }
  return {};
}

EmbeddingAttrs get_local_operator(EmbeddingAttrs const& attrs, InputShapes whole, TaskPieces const& task) {
  Range const entries = task.reads[1][0];
  EmbeddingAttrs local = attrs;
  local.num_entries = entries.size();
  local.out_channels = task.reads[1][1].size();
  local.first_entry = get_local_offset(attrs.first_entry, entries, attrs.num_entries);
  if (attrs.aggr == AggregateOp::AVG) {
    local.divisor =
        get_local_divisor(attrs.divisor, task.reads[0].back().size(), whole[0].size(whole[0].rank() - 1));
  }
  return local;
}

}  // namespace shardwise
