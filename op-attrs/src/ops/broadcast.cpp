#include <shardwise/op-attrs/ops/broadcast.h>

#include <shardwise/op-attrs/describing.h>

namespace shardwise {

Status describe(BroadcastAttrs const& attrs, InputShapes inputs, Signature& signature) {
  InputShape const x = inputs[0];
  SHARDWISE_TRY(require_inputs(inputs, 1));
  if (attrs.dims.overflowed()) {
    return refuse(Problem::OVER_LIMIT, "the rank", MAX_RANK);
  }
  if (x.rank() > attrs.dims.size()) {
    return refuse_at({"the output"}, Problem::RANK_TOO_LOW, {}, attrs.dims.size(), x.rank());
  }

  Axes& axes = signature.output("y", x.dtype());
  for (std::int64_t const size : attrs.dims) {
    SHARDWISE_TRY(require_at_least("a size in dims", size, 1));
    axes.push_back(signature.carried(DIM_NAMES[axes.size()], size));
  }
  signature.input("x", x.dtype()).append(get_broadcast_axes(axes, x));
  signature.linear_in({0});
  return {};
}

BroadcastAttrs get_local_operator(BroadcastAttrs const& /*attrs*/, InputShapes /*whole*/,
                                  TaskPieces const& task) {
  return {get_dims(task.outputs[0].box)};
}

}  // namespace shardwise
