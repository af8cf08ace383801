#include <shardwise/op-attrs/ops/pad.h>

#include <shardwise/op-attrs/describing.h>

namespace shardwise {

Status describe(PadAttrs const& attrs, InputShapes inputs, Signature& signature) {
  InputShape const x = inputs[0];
  SHARDWISE_TRY(require_inputs(inputs, 1));
  SHARDWISE_TRY(require_one_for_each_dim("padding", attrs.padding, x));
  SHARDWISE_TRY(require_representable("value", attrs.value, x.dtype()));

  Axes& from = signature.input("x", x.dtype());
  Axes& to = signature.output("y", x.dtype());
  for (int dim = 0; dim < x.rank(); ++dim) {
    WindowedAxes axes;
    if (Window const window{.padding = attrs.padding[dim]}; window.padding == Padding{}) {
      axes = on_both_sides(signature.carried(DIM_NAMES[dim], x.size(dim)));
    } else {
      SHARDWISE_ASSIGN(std::int64_t const size, get_output_size(window, x.size(dim), DIM_NAMES[dim]));
      axes = signature.windowed(DIM_NAMES[dim], window, x.size(dim), size);
    }
    from.push_back(axes.input);
    to.push_back(axes.output);
  }
  signature.linear_in({0});
  if (attrs.value != 0 && !signature.windows.empty()) {
    signature.nonlinearity = "a value other than 0";
  }
  return {};
}

PadAttrs get_local_operator(PadAttrs const& attrs, InputShapes whole, TaskPieces const& task) {
  PadAttrs local = attrs;
  for (int dim = 0; dim < whole[0].rank(); ++dim) {
    local.padding[dim] = get_local_window({.padding = attrs.padding[dim]}, whole[0].size(dim),
                                          task.outputs[0].box[dim], task.reads[0][dim])
                             .padding;
  }
  return local;
}

}  // namespace shardwise
