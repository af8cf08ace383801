#include <shardwise/op-attrs/ops/pad.h>

#include <shardwise/op-attrs/describing.h>

namespace shardwise {
namespace {

Result<WindowedAxes> describe_padded_axis(PadMode mode, Padding padding, std::int64_t size, Label const& name,
                                          Signature& signature) {
  Window const window{.padding = padding};
  if (padding == Padding{}) {
    return on_both_sides(signature.carried(name, size));
  }
  if (mode == PadMode::CONSTANT) {
    SHARDWISE_ASSIGN(std::int64_t const outputs, get_output_size(window, size, name));
    return signature.windowed(name, window, size, outputs);
  }
  auto const [least, most] = std::minmax(padding.before, padding.after);
  if (std::max(size, most) >= MAX_WINDOW_SPAN || least <= -MAX_WINDOW_SPAN) {
    return refuse(Problem::OVER_LIMIT, "a windowed axis", MAX_WINDOW_SPAN);
  }
  if (std::int64_t const limit = mode == PadMode::REFLECT ? size - 1 : size;
      mode != PadMode::EDGE && most > limit) {
    return refuse_at({name}, Problem::ATTRIBUTE_TOO_BIG, "padding", most, limit);
  }
  SHARDWISE_TRY(require_at_least("the total padding", least + most, 1 - size));
  Mapping const mapping =
      mode == PadMode::REFLECT ? Mapping::REFLECT : (mode == PadMode::EDGE ? Mapping::EDGE : Mapping::WRAP);
  return signature.windowed(name, window, size, size + least + most, mapping);
}

/// For an operator that moves elements along the dimensions that `describe_axis` gives windows.
template <typename DescribeAxis>
Status describe_moves(InputShape x, Signature& signature, DescribeAxis const& describe_axis) {
  Axes& from = signature.input("x", x.dtype());
  Axes& to = signature.output("y", x.dtype());
  for (int dim = 0; dim < x.rank(); ++dim) {
    SHARDWISE_ASSIGN(WindowedAxes const axes, describe_axis(dim));
    from.push_back(axes.input);
    to.push_back(axes.output);
  }
  signature.linear_in({0});
  return {};
}

}  // namespace

Status describe(PadAttrs const& attrs, InputShapes inputs, Signature& signature) {
  InputShape const x = inputs[0];
  SHARDWISE_TRY(require_inputs(inputs, 1));
  SHARDWISE_TRY(require_one_for_each_dim("padding", attrs.padding, x));
  SHARDWISE_TRY(require_representable("value", attrs.value, x.dtype()));
  SHARDWISE_TRY(require_known("mode", attrs.mode));
  SHARDWISE_TRY(require_applicable("value", attrs.value != 0, attrs.mode == PadMode::CONSTANT));

  SHARDWISE_TRY(describe_moves(x, signature, [&](int dim) {
    return describe_padded_axis(attrs.mode, attrs.padding[dim], x.size(dim), DIM_NAMES[dim], signature);
  }));
  if (attrs.value != 0 && !signature.windows.empty()) {
    signature.nonlinearity = "a value other than 0";
    signature.gradient_source = GradientSource::NOTHING;
  }
  return {};
}

PadAttrs get_local_operator(PadAttrs const& attrs, InputShapes whole, TaskPieces const& task) {
  PadAttrs local = attrs;
  for (int dim = 0; dim < whole[0].rank(); ++dim) {
    Padding const padding = attrs.padding[dim];
    Range const outputs = task.outputs[0].box[dim];
    Range const reads = task.reads[0][dim];
    bool const is_split = task.inputs[0].box[dim].size() < whole[0].size(dim) ||
                          outputs.size() < whole[0].size(dim) + padding.before + padding.after;
    if (is_split) {
      // A task reads what wraps around in the order of its output.
      local.padding[dim] = attrs.mode == PadMode::WRAP
                               ? Padding{}
                               : Padding{reads.begin - (outputs.begin - padding.before),
                                         outputs.end - padding.before - reads.end};
    }
  }
  return local;
}

Status describe(RollAttrs const& attrs, InputShapes inputs, Signature& signature) {
  InputShape const x = inputs[0];
  SHARDWISE_TRY(require_inputs(inputs, 1));
  SHARDWISE_ASSIGN(int const rolled, resolve_dim("dim", attrs.dim, x.rank()));
  return describe_moves(x, signature, [&](int dim) {
    std::int64_t const shift = dim == rolled ? attrs.shift % x.size(dim) : 0;
    return describe_padded_axis(PadMode::WRAP, {shift, -shift}, x.size(dim), DIM_NAMES[dim], signature);
  });
}

RollAttrs get_local_operator(RollAttrs const& attrs, InputShapes whole, TaskPieces const& task) {
  int const dim = *resolve_dim("dim", attrs.dim, whole[0].rank());
  return {attrs.dim, task.inputs[0].box[dim].size() < whole[0].size(dim) ? 0 : attrs.shift};
}

}  // namespace shardwise
