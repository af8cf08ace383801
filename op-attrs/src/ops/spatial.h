#pragma once

#include <shardwise/op-attrs/describing.h>
#include <shardwise/op-attrs/ops/pool.h>

namespace shardwise {

// What the operators on `[batch, channels, spatial...]` share.

/// Gives `x` and `y` their batch and channels, and around them the axes that `describe_axis` makes of each
/// spatial dimension, given its number among those and its size.
template <typename DescribeAxis>
Status add_spatial_operands(Signature& signature, InputShape x, DataType output_dtype, Layout layout,
                            DescribeAxis const& describe_axis) {
  int const rank = x.rank() - 2;
  Axes& in = signature.input("x", x.dtype());
  Axes& out = signature.output("y", output_dtype);
  auto const add = [&](WindowedAxes const& axes) {
    in.push_back(axes.input);
    out.push_back(axes.output);
  };
  add(on_both_sides(signature.carried("batch", x.size(0))));
  if (layout == Layout::CHANNELS_FIRST) {
    add(on_both_sides(signature.carried("channels", x.size(1))));
  }
  for (int axis = 0; axis < rank; ++axis) {
    SHARDWISE_ASSIGN(WindowedAxes const axes,
                     describe_axis(axis, x.size(get_first_spatial_dim(layout) + axis)));
    add(axes);
  }
  if (layout != Layout::CHANNELS_FIRST) {
    add(on_both_sides(signature.carried("channels", x.size(rank + 1))));
  }
  return {};
}

/// One axis of a `Part`, or of an operator without one.
struct AxisPart {
  std::int64_t input_size;
  Range held;
  std::int64_t output_size;
  Range made;
};

/// For an operator with these sizes along the axis.
template <typename List>
Result<AxisPart> get_axis_part(std::optional<Part<List>> const& part, int axis, std::int64_t inputs,
                               std::int64_t outputs, std::int64_t limit) {
  std::int64_t const input_size = part ? part->input_size[axis] : inputs;
  std::int64_t const output_size = part ? part->output_size[axis] : outputs;
  std::int64_t const input_begin = part ? part->input_begin[axis] : 0;
  std::int64_t const output_begin = part ? part->output_begin[axis] : 0;
  SHARDWISE_TRY(require_at_least("the output size", outputs, 1));
  if (std::max(input_size, output_size) > limit) {
    return refuse(Problem::OVER_LIMIT, "a windowed axis", limit);
  }
  if (std::min({input_size, output_size, input_begin, output_begin}) < 0 ||
      input_begin > input_size - inputs || output_begin > output_size - outputs) {
    return refuse(Problem::PART_DOES_NOT_FIT, "part");
  }
  return AxisPart{
      input_size, {input_begin, input_begin + inputs}, output_size, {output_begin, output_begin + outputs}};
}

/// Indices into a whole plane of these sizes must fit in 63 bits.
Status check_plane(std::span<std::int64_t const> sizes);

/// The `part` of a task of an operator whose output has `output_sizes`. Empty if the task has everything.
template <typename List>
std::optional<Part<List>> get_local_part(std::optional<Part<List>> const& part, List const& output_sizes,
                                         Layout layout, InputShape whole, TaskPieces const& task) {
  Part<List> local{output_sizes, output_sizes, output_sizes, output_sizes};
  bool is_partial = part.has_value();
  for (int axis = 0; axis < whole.rank() - 2; ++axis) {
    int const dim = get_first_spatial_dim(layout) + axis;
    AxisPart const outer = *get_axis_part(part, axis, whole.size(dim), output_sizes[axis], MAX_WINDOW_SPAN);
    Range const reads = task.reads[0][dim];
    Range const makes = task.outputs[0].box[dim];
    local.input_size[axis] = outer.input_size;
    local.input_begin[axis] = outer.held.begin + reads.begin;
    local.output_size[axis] = outer.output_size;
    local.output_begin[axis] = outer.made.begin + makes.begin;
    is_partial = is_partial || reads.size() != whole.size(dim) || makes.size() != output_sizes[axis];
  }
  return is_partial ? std::optional{local} : std::nullopt;
}

/// The spatial sizes of a task's output, in a list like `sizes`.
template <typename List>
List get_local_sizes(List sizes, Layout layout, TaskPieces const& task) {
  for (int axis = 0; axis < task.outputs[0].box.size() - 2; ++axis) {
    sizes[axis] = task.outputs[0].box[get_first_spatial_dim(layout) + axis].size();
  }
  return sizes;
}

/// A task's local operator is not split again along the axes of its part.
inline WindowedAxes add_whole_axis(Signature& signature, Label const& name, AxisPart const& part) {
  Axis const axis = signature.whole(name, part.held.size());
  return {axis, axis.resized(part.made.size())};
}

}  // namespace shardwise
