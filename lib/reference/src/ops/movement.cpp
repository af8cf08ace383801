#include "evaluation.h"

namespace shardwise::reference {
namespace {

std::int64_t modulo(std::int64_t index, std::int64_t size) {
  std::int64_t const rest = index % size;
  return rest < 0 ? rest + size : rest;
}

/// Where padding at `index` takes its value from. Constant padding stays outside.
std::int64_t find_pad_source(PadMode mode, std::int64_t index, std::int64_t size) {
  switch (size == 0 ? PadMode::CONSTANT : mode) {
    case PadMode::REFLECT:
      return size - 1 - std::abs(size - 1 - std::abs(index));
    case PadMode::EDGE:
      return std::clamp<std::int64_t>(index, 0, size - 1);
    case PadMode::WRAP:
      return modulo(index, size);
    case PadMode::CONSTANT:
      break;
  }
  return index;
}

}  // namespace

Tensor compute(TransposeAttrs const& attrs, Inputs inputs, TensorShape const& shape) {
  return Tensor::generate(shape, [&](Dims const& at) {
    Dims source = at;
    for (int dim = 0; dim < at.size(); ++dim) {
      source[resolve(attrs.permutation[dim], at.size())] = at[dim];
    }
    return inputs[0][source];
  });
}

Tensor compute(BroadcastAttrs const& /*attrs*/, Inputs inputs, TensorShape const& shape) {
  return Tensor::generate(shape, [&](Dims const& at) { return read_broadcast(inputs[0], at); });
}

Tensor compute(SliceAttrs const& attrs, Inputs inputs, TensorShape const& shape) {
  int const dim = resolve(attrs.dim, shape.rank());
  std::int64_t const start =
      attrs.start < 0 ? std::max<std::int64_t>(attrs.start + inputs[0].size(dim), 0) : attrs.start;
  return Tensor::generate(
      shape, [&](Dims const& at) { return inputs[0][with(at, dim, start + at[dim] * attrs.step)]; });
}

Tensor compute(PadAttrs const& attrs, Inputs inputs, TensorShape const& shape) {
  return Tensor::generate(shape, [&](Dims at) {
    for (int dim = 0; dim < at.size(); ++dim) {
      at[dim] = find_pad_source(attrs.mode, at[dim] - attrs.padding[dim].before, inputs[0].size(dim));
    }
    return is_inside(at, inputs[0].shape.dims) ? inputs[0][at] : attrs.value;
  });
}

Tensor compute(RollAttrs const& attrs, Inputs inputs, TensorShape const& shape) {
  int const dim = resolve(attrs.dim, shape.rank());
  std::int64_t const size = shape.dims[dim];
  return Tensor::generate(shape, [&](Dims const& at) {
    return inputs[0][with(at, dim, modulo(at[dim] - attrs.shift % size, size))];
  });
}

Tensor compute(ConcatAttrs const& attrs, Inputs inputs, TensorShape const& shape) {
  int const dim = resolve(attrs.dim, shape.rank());
  Tensor y = Tensor::filled(shape);
  Box part = y.box();
  part[dim] = {};
  for (Tensor const& input : inputs) {
    part[dim] = {part[dim].end, part[dim].end + input.size(dim)};
    copy_overlap(input, part, y, y.box());
  }
  return y;
}

Tensors compute(SplitAttrs const& attrs, Inputs inputs, TensorShape const& shape) {
  int const dim = resolve(attrs.dim, shape.rank());
  Tensors outputs;
  Box part = inputs[0].box();
  part[dim] = {};
  for (std::int64_t const size : attrs.sizes) {
    part[dim] = {part[dim].end, part[dim].end + size};
    outputs.push_back(crop(inputs[0], inputs[0].box(), part));
  }
  return outputs;
}

Tensor compute(ReverseAttrs const& attrs, Inputs inputs, TensorShape const& shape) {
  int const dim = resolve(attrs.dim, shape.rank());
  return Tensor::generate(
      shape, [&](Dims const& at) { return inputs[0][with(at, dim, shape.dims[dim] - 1 - at[dim])]; });
}

}  // namespace shardwise::reference
