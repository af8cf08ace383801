#include <shardwise/op-attrs/ops/slice.h>

#include <shardwise/op-attrs/describing.h>

namespace shardwise {

Status describe(SliceAttrs const& attrs, InputShapes inputs, Signature& signature) {
  InputShape const x = inputs[0];
  SHARDWISE_TRY(require_inputs(inputs, 1));
  SHARDWISE_TRY(require_at_least("step", attrs.step, 1));
  SHARDWISE_ASSIGN(int const sliced, resolve_dim("dim", attrs.dim, x.rank()));
  std::int64_t const size = x.size(sliced);
  if (size > MAX_WINDOW_SPAN) {
    return refuse(Problem::OVER_LIMIT, "a windowed axis", MAX_WINDOW_SPAN);
  }
  auto const clamp = [&](std::int64_t bound) {
    return std::clamp<std::int64_t>(bound < 0 ? bound + size : bound, 0, size);
  };
  Range const kept{clamp(attrs.start), clamp(attrs.stop)};
  if (kept.empty()) {
    return refuse_at({"x", 0, sliced}, Problem::EMPTY_RESULT, {}, size);
  }

  // A slice is a window of one tap, whose negative padding crops.
  Window const window{.stride = std::min(attrs.step, size), .padding = {-kept.begin, kept.end - size}};
  Axes& from = signature.input("x", x.dtype());
  Axes& to = signature.output("y", x.dtype());
  for (int dim = 0; dim < x.rank(); ++dim) {
    WindowedAxes const axes =
        dim == sliced ? signature.windowed(DIM_NAMES[dim], window, size, ceil_div(kept.size(), attrs.step))
                      : on_both_sides(signature.carried(DIM_NAMES[dim], x.size(dim)));
    from.push_back(axes.input);
    to.push_back(axes.output);
  }
  signature.linear_in({0});
  signature.inputs[0].reading = Reading::SAMPLE;
  return {};
}

SliceAttrs get_local_operator(SliceAttrs const& attrs, InputShapes whole, TaskPieces const& task) {
  int const dim = *resolve_dim("dim", attrs.dim, whole[0].rank());
  if (task.inputs[0].box[dim].size() == whole[0].size(dim)) {
    return attrs;
  }
  return {.dim = attrs.dim, .start = 0, .stop = task.reads[0][dim].size(), .step = attrs.step};
}

}  // namespace shardwise
