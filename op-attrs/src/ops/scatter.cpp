#include <shardwise/op-attrs/ops/scatter.h>

#include <shardwise/op-attrs/describing.h>

namespace shardwise {

Status describe(ScatterAttrs const& attrs, InputShapes inputs, Signature& signature) {
  enum { X, INDICES, UPDATES };
  InputShape const x = inputs[X];
  InputShape const updates = inputs[UPDATES];
  SHARDWISE_TRY(require_inputs(inputs, 3));
  SHARDWISE_TRY(require_integer(inputs[INDICES], "indices"));
  SHARDWISE_TRY(require_rank(inputs[INDICES], "indices", x.rank()));
  SHARDWISE_TRY(require_rank(updates, "updates", x.rank()));
  SHARDWISE_TRY(attrs.add ? require_numeric(x, "x") : Status{});
  SHARDWISE_TRY(require_at_least("first_index", attrs.first_index.value_or(0), 0));
  SHARDWISE_ASSIGN(int const scattered, resolve_dim("dim", attrs.dim, x.rank()));

  Axes& target = signature.input("x", x.dtype());
  Axes source;
  for (int dim = 0; dim < x.rank(); ++dim) {
    if (dim != scattered && x.size(dim) < updates.size(dim)) {
      return refuse_at({"x", X, dim}, Problem::SIZE_TOO_SMALL, "the updates", x.size(dim), updates.size(dim));
    }
    bool const lines_up = dim == scattered || x.size(dim) == updates.size(dim);
    target.push_back(
        signature.factor(lines_up ? FactorKind::CARRIED : FactorKind::WHOLE, DIM_NAMES[dim], x.size(dim)));
    source.push_back(target.back().resized(updates.size(dim)));
  }
  // Which of several updates is the last, only a task that sees them all can tell.
  source[scattered] = attrs.add ? signature.summed("updates", updates.size(scattered), {X})
                                : signature.whole("updates", updates.size(scattered));
  signature.input("indices", inputs[INDICES].dtype()).append(get_broadcast_axes(source, inputs[INDICES]));
  signature.input("updates", x.dtype()).append(source);
  signature.output("y", x.dtype()).append(target);

  signature.linear_in({X, UPDATES});
  signature.unbroken.insert(target[scattered].factor);
  signature.holds_indices(INDICES, x.size(scattered), attrs.first_index.has_value());
  signature.count_work(1, source);
  return {};
}

ScatterAttrs get_local_operator(ScatterAttrs const& attrs, InputShapes whole, TaskPieces const& task) {
  int const dim = *resolve_dim("dim", attrs.dim, whole[0].rank());
  return {attrs.dim, attrs.add, get_local_offset(attrs.first_index, task.reads[0][dim], whole[0].size(dim))};
}

}  // namespace shardwise
