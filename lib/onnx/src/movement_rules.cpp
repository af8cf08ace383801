#include <fmt/format.h>

#include "rules.h"

namespace shardwise::onnx_reader {
namespace {

Values identity(Call const& call) {
  return {call.any_input(0)};
}

Values reshape(Call const& call) {
  Value const& x = call.input(0);
  Integers dims = call.input_integers(1);
  for (int dim = 0; dim < std::min<std::int64_t>(x.rank(), std::ssize(dims)); ++dim) {
    dims[dim] = dims[dim] == 0 && call.integer("allowzero", 0) == 0 ? x.size(dim) : dims[dim];
  }
  if (auto const inferred = std::find(dims.begin(), dims.end(), -1); inferred != dims.end()) {
    *inferred = 1;
    *inferred = get_num_elements(x.shape()) /
                std::max<std::int64_t>(1, get_num_elements(make_shape(dims, x.dtype())));
  }
  return {call.builder.reshape(x, dims)};
}

Values flatten(Call const& call) {
  Value const& x = call.input(0);
  std::int64_t const axis = call.integer("axis", 1);
  int const first_column = axis == x.rank() ? x.rank() : resolve_axis(axis, x.rank());
  Integers dims{1, 1};
  for (int dim = 0; dim < x.rank(); ++dim) {
    dims[dim < first_column ? 0 : 1] *= x.size(dim);
  }
  return {call.builder.reshape(x, dims)};
}

Values squeeze(Call const& call) {
  Value const& x = call.input(0);
  IndexSet const axes = call.has_input(1) ? resolve_axes(call.input_integers(1), x.rank()) : IndexSet{};
  Integers dims;
  for (int dim = 0; dim < x.rank(); ++dim) {
    if (call.has_input(1) ? !axes.contains(dim) : x.size(dim) != 1) {
      dims.push_back(x.size(dim));
    }
  }
  return {call.builder.reshape(x, dims)};
}

Values unsqueeze(Call const& call) {
  Value const& x = call.input(0);
  Integers const added = call.input_integers(1);
  int const rank = make_shape(Integers(x.rank() + added.size(), 1), x.dtype()).rank();
  IndexSet const axes = resolve_axes(added, rank);
  Integers dims;
  for (int dim = 0, next = 0; dim < rank; ++dim) {
    dims.push_back(axes.contains(dim) ? 1 : x.size(next++));
  }
  return {call.builder.reshape(x, dims)};
}

Values transpose(Call const& call) {
  Integers const axes = get_all_axes(call.input(0).rank());
  Integers const permutation = call.integers("perm", Integers(axes.rbegin(), axes.rend()));
  return {call.builder.transpose(call.input(0), {permutation.begin(), permutation.end()})};
}

Values expand(Call const& call) {
  Value const& x = call.input(0);
  Integers dims = call.input_integers(1);
  dims.insert(dims.begin(), std::max<std::int64_t>(0, x.rank() - std::ssize(dims)), 1);
  for (int dim = 0; dim < x.rank(); ++dim) {
    std::int64_t& size = dims[dims.size() - x.rank() + dim];
    size = size == 1 ? x.size(dim) : size;
  }
  return {broadcast(call.builder, x, dims)};
}

Values tile(Call const& call) {
  return {repeat(call.builder, call.input(0), call.input_integers(1), true)};
}

Values move_blocks(Call const& call) {
  Builder& builder = call.builder;
  Value const& x = call.input(0);
  std::int64_t const block = call.integer("blocksize");
  if (x.rank() != 4 || x.is_empty() || block < 1 ||
      block > std::min(get_num_elements(x.shape()), std::int64_t{1} << 31)) {
    reject_shape(fmt::format("{} has no blocks of size {}", to_string(x.shape()), block));
  }
  auto const [n, c, h, w] = std::array{x.size(0), x.size(1), x.size(2), x.size(3)};
  bool const has_blocks_first = call.text("mode", "DCR") == "DCR";
  if (call.type() == "SpaceToDepth") {
    Value const y = builder.transpose(builder.reshape(x, {n, c, h / block, block, w / block, block}),
                                      has_blocks_first ? Dims{0, 3, 5, 1, 2, 4} : Dims{0, 1, 3, 5, 2, 4});
    return {builder.reshape(y, {n, c * block * block, h / block, w / block})};
  }
  std::int64_t const depth = c / block / block;
  Value const y =
      has_blocks_first
          ? builder.transpose(builder.reshape(x, {n, block, block, depth, h, w}), {0, 3, 4, 1, 5, 2})
          : builder.transpose(builder.reshape(x, {n, depth, block, block, h, w}), {0, 1, 4, 2, 5, 3});
  return {builder.reshape(y, {n, depth, h * block, w * block})};
}

Values slice(Call const& call) {
  Value x = call.input(0);
  Integers const starts = call.input_integers(1);
  Integers const stops = call.input_integers(2);
  Integers const axes = call.has_input(3) ? call.input_integers(3) : get_all_axes(starts.size());
  Integers const steps = call.has_input(4) ? call.input_integers(4) : Integers(starts.size(), 1);
  if (stops.size() != starts.size() || axes.size() != starts.size() || steps.size() != starts.size()) {
    reject_attribute("starts, ends, axes and steps differ in length");
  }
  resolve_axes(axes, x.rank());
  for (std::size_t index = 0; index < axes.size(); ++index) {
    x = slice_dim(call.builder, x, resolve_axis(axes[index], x.rank()), starts[index], stops[index],
                  steps[index]);
  }
  return {x};
}

Values concat(Call const& call) {
  return {join(call.builder, call.inputs(), resolve_axis(call.integer("axis"), call.input(0).rank()))};
}

Values split(Call const& call) {
  Value const& x = call.input(0);
  int const dim = resolve_axis(call.integer("axis", 0), x.rank());
  Integers sizes = call.has_input(1) ? call.input_integers(1) : Integers{};
  for (int part = 0; part < call.output_count() && !call.has_input(1); ++part) {
    sizes.push_back(get_piece_range(x.size(dim), call.output_count(), part).size());
  }
  if (std::ssize(sizes) != call.output_count() ||
      call.integer("num_outputs", call.output_count()) != call.output_count()) {
    reject_attribute(
        fmt::format("the number of parts differs from that of its {} outputs", call.output_count()));
  }
  return split_into(call.builder, x, dim, sizes);
}

/// Negative padding crops. ONNX does that first, so that a border mirrors what is left.
Value pad_axes(Builder& builder, Value x, PadAttrs attrs, Integers const& axes, Integers const& pads) {
  if (pads.size() != 2 * axes.size()) {
    reject_attribute(fmt::format("pads must have {} values, but has {}", 2 * axes.size(), pads.size()));
  }
  resolve_axes(axes, x.rank());
  attrs.padding.assign(x.rank(), {});
  Integers padded = to_integers(x.shape().dims);
  bool grows = false;
  for (std::size_t index = 0; index < axes.size(); ++index) {
    int const dim = resolve_axis(axes[index], x.rank());
    Padding const given{pads[index], pads[axes.size() + index]};
    Padding const added{std::max<std::int64_t>(given.before, 0), std::max<std::int64_t>(given.after, 0)};
    x = slice_dim(builder, x, dim, added.before - given.before,
                  std::max<std::int64_t>(0, x.size(dim) + given.after - added.after));
    padded[dim] =
        to_integer(static_cast<double>(padded[dim] + given.before) + static_cast<double>(given.after));
    attrs.padding[dim] = added;
    grows = grows || added != Padding{};
  }
  if (x.is_empty() && attrs.mode == PadMode::CONSTANT) {
    return builder.make_filled(make_shape(padded, x.dtype()), attrs.value);
  }
  return grows ? builder.apply(attrs, {x}) : x;
}

Values pad(Call const& call) {
  Value const& x = call.input(0);
  PadAttrs attrs{.mode = parse_enum<PadMode>(call.text("mode", "constant")).value_or(PadMode::CONSTANT)};
  if (call.has_input(2) && !call.input(2).is_empty() && attrs.mode == PadMode::CONSTANT) {
    attrs.value = call.input_number(2);
  }
  return {pad_axes(call.builder, x, attrs,
                   call.has_input(3) ? call.input_integers(3) : get_all_axes(x.rank()),
                   call.input_integers(1))};
}

Values crop_or_pad(Call const& call) {
  Value const& x = call.input(0);
  Integers const axes = call.integers("axes", get_all_axes(x.rank()));
  Dims const sizes = make_shape(call.input_integers(1), x.dtype()).dims;
  if (sizes.size() != std::ssize(axes)) {
    reject_shape(fmt::format("{} sizes do not fit {} axes", sizes.size(), axes.size()));
  }
  Integers pads(2 * axes.size());
  for (int index = 0; index < sizes.size(); ++index) {
    std::int64_t const growth = sizes[index] - x.size(resolve_axis(axes[index], x.rank()));
    pads[index] = growth / 2;
    pads[axes.size() + index] = growth - growth / 2;
  }
  return {pad_axes(call.builder, x, {}, axes, pads)};
}

constexpr std::array MOVEMENT_RULES{
    Rule{"CenterCropPad", "axes", crop_or_pad},
    Rule{"Concat", "axis", concat},
    Rule{"DepthToSpace", "blocksize mode=DCR|CRD", move_blocks},
    Rule{"Expand", "", expand},
    Rule{"Flatten", "axis", flatten},
    Rule{"Identity", "", identity},
    Rule{"Pad", "mode=constant|reflect|edge|wrap", pad},
    Rule{"Reshape", "allowzero", reshape},
    Rule{"Slice", "", slice},
    Rule{"SpaceToDepth", "blocksize mode=DCR|CRD", move_blocks},
    Rule{"Split", "axis num_outputs", split},
    Rule{"Squeeze", "", squeeze},
    Rule{"Tile", "", tile},
    Rule{"Transpose", "perm", transpose},
    Rule{"Unsqueeze", "", unsqueeze},
};

}  // namespace

std::span<Rule const> get_movement_rules() {
  return MOVEMENT_RULES;
}

}  // namespace shardwise::onnx_reader
