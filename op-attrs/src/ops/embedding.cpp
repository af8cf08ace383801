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
  Axis const entries = signature.summed("entries", attrs.num_entries);
  signature.weight("table", dtype).append({entries, channels});
  signature.unbroken.insert(entries.factor);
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

Status describe(EmbeddingBagAttrs const& attrs, InputShapes inputs, Signature& signature) {
  enum { INDICES, BOUNDS, WEIGHTS };
  int const table = attrs.use_weights ? 3 : 2;
  DataType const dtype =
      attrs.dtype.value_or(inputs.size() > WEIGHTS ? inputs[inputs.size() - 1].dtype() : DataType::F32);
  SHARDWISE_TRY(require_inputs(inputs, table, 1));
  SHARDWISE_TRY(require_integer(inputs[INDICES], "indices"));
  SHARDWISE_TRY(require_integer(inputs[BOUNDS], "bounds"));
  SHARDWISE_TRY(require_at_least("num_entries", attrs.num_entries, 1));
  SHARDWISE_TRY(require_at_least("out_channels", attrs.out_channels, 1));
  SHARDWISE_TRY(require_at_least("first_entry", attrs.first_entry.value_or(0), 0));
  SHARDWISE_TRY(require_at_least("first_position", attrs.first_position, 0));
  SHARDWISE_TRY(require_known("mode", attrs.mode));
  SHARDWISE_TRY(require_applicable("use_weights", attrs.use_weights, attrs.mode == BagMode::SUM));
  SHARDWISE_TRY(require_applicable("first_entry", attrs.first_entry.has_value(), attrs.mode != BagMode::MAX));
  if (!is_floating(dtype)) {
    return refuse_at({"table", table}, Problem::UNSUITABLE_TYPE, "a floating-point type", dtype);
  }

  FactorKind const reduced = attrs.mode == BagMode::MAX ? FactorKind::WHOLE : FactorKind::SUMMED;
  Axis const bags = signature.carried("bags", inputs[BOUNDS].size(0));
  Axis const channels = signature.carried("out_channels", attrs.out_channels);
  Axis const positions = signature.factor(reduced, "positions", inputs[INDICES].size(0));
  Axis const entries = signature.factor(reduced, "entries", attrs.num_entries);
  signature.input("indices", inputs[INDICES].dtype()).append({positions});
  signature.input("bounds", inputs[BOUNDS].dtype()).append({bags, signature.whole("ends", 2)});
  if (attrs.use_weights) {
    signature.input("weights", dtype).append({positions});
    signature.linear_in({WEIGHTS});
  }
  signature.weight("table", dtype).append({entries, channels});
  signature.output("y", dtype).append({bags, channels});

  signature.linear_in({table});
  if (attrs.mode == BagMode::MAX) {
    signature.nonlinearity = "max";
  }
  signature.unbroken = {positions.factor, entries.factor};
  signature.holds_indices(INDICES, attrs.num_entries, attrs.first_entry.has_value());
  signature.inputs[BOUNDS].domain = Domain::BOUNDS;
  signature.inputs[table].reading = Reading::SAMPLE;
  signature.copies_become = channels.factor;
  // On average, a bag has an even share of the indices.
  signature.count_work((attrs.use_weights ? 2 : 1) / static_cast<double>(bags.size),
                       {bags, positions, channels});
  return {};
}

EmbeddingBagAttrs get_local_operator(EmbeddingBagAttrs const& attrs, InputShapes /*whole*/,
                                     TaskPieces const& task) {
  Region const& table = task.reads.back();
  EmbeddingBagAttrs local = attrs;
  local.num_entries = table[0].size();
  local.out_channels = table[1].size();
  local.first_entry = get_local_offset(attrs.first_entry, table[0], attrs.num_entries);
  local.first_position = saturating_add(attrs.first_position, task.reads[0][0].begin);
  return local;
}

}  // namespace shardwise
