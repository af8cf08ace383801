#include <shardwise/op-attrs/ops/grouped_matmul.h>

#include <shardwise/op-attrs/describing.h>

namespace shardwise {

Status describe(GroupedMatmulAttrs const& attrs, InputShapes inputs, Signature& signature) {
  enum { X, BOUNDS, WEIGHT };
  InputShape const x = inputs[X];
  SHARDWISE_TRY(require_inputs(inputs, 2, 1));
  SHARDWISE_TRY(require_numeric(x, "x"));
  SHARDWISE_TRY(require_integer(inputs[BOUNDS], "bounds"));
  SHARDWISE_TRY(require_at_least("out_channels", attrs.out_channels, 1));
  SHARDWISE_TRY(require_at_least("first_row", attrs.first_row, 0));
  SHARDWISE_ASSIGN(DataType const dtype, get_widened_dtype(x.dtype(), attrs.output_dtype));

  Axis const rows = signature.carried("rows", x.size(0));
  Axis const out = signature.carried("out_channels", attrs.out_channels);
  // A task leaves zeros in the rows of the groups that it lacks.
  Axis const groups = signature.summed("groups", inputs[BOUNDS].size(0));
  Axis const in = signature.summed("in_channels", x.size(1));
  signature.input("x", x.dtype()).append({rows, in});
  signature.input("bounds", inputs[BOUNDS].dtype()).append({groups, signature.whole("ends", 2)});
  signature.weight("weight", x.dtype()).append({groups, in, out});
  signature.output("y", dtype).append({rows, out});

  signature.linear_in({X});
  signature.linear_in({WEIGHT});
  signature.unbroken.insert(rows.factor);
  signature.inputs[BOUNDS].domain = Domain::BOUNDS;
  signature.index_count = saturating_add(attrs.first_row, x.size(0));
  signature.copies_become = out.factor;
  // On average, a group has an even share of the rows.
  signature.count_work(2 / static_cast<double>(groups.size), {rows, out, groups, in});
  return {};
}

GroupedMatmulAttrs get_local_operator(GroupedMatmulAttrs const& attrs, InputShapes /*whole*/,
                                      TaskPieces const& task) {
  Region const& made = task.outputs[0].box;
  return {made[1].size(), attrs.output_dtype, saturating_add(attrs.first_row, made[0].begin)};
}

}  // namespace shardwise
