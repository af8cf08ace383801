#include "pools.h"

#include <cmath>

#include <shardwise/op-attrs/operator.h>

namespace shardwise::kernels::test {
namespace {

DataType draw_type(bool is_floating) {
  using enum DataType;
  return is_floating || draw_chance() ? draw_from({F32, F32, F32, F64, F16, BF16})
                                      : draw_from({I8, U8, I8, U8, I16, I32, I64});
}

template <int Rank>
PoolCase draw_ranked_pool(PoolRanges const& ranges) {
  PoolAttrs<Rank> attrs{.pool_type = draw_from({PoolOp::MAX, PoolOp::MIN, PoolOp::AVG, PoolOp::SUM}),
                        .ceil_mode = draw_chance(3),
                        .count_include_pad = draw_chance(),
                        .layout = draw_from({Layout::CHANNELS_FIRST, Layout::CHANNELS_LAST})};
  int64_t const batch = draw(1, 2);
  int64_t const channels = draw_chance() ? draw(1, 4) : draw_from({8, 19, 32, 70, 132});
  TensorShape input{{batch}, draw_type(ranges.is_floating)};
  if (attrs.layout == Layout::CHANNELS_FIRST) {
    input.dims.push_back(std::min<int64_t>(channels, 3));
  }
  int64_t const pixels = ranges.elements / (attrs.layout == Layout::CHANNELS_FIRST ? 1 : channels);
  auto const longest = static_cast<int64_t>(std::pow(pixels, 1.0 / Rank)) + 3;
  bool const is_global = draw_chance(10);
  for (int axis = 0; axis < Rank; ++axis) {
    int64_t const size = draw(1, longest);
    input.dims.push_back(size);
    attrs.kernel[axis] =
        is_global ? size : draw(1, draw_chance(4) ? std::min<int64_t>(size + 2, 45 / Rank / Rank + 3) : 4);
    attrs.stride[axis] = draw_chance() ? 1 : draw(1, draw_chance(4) ? 10 : 3);
    attrs.dilation[axis] = !is_global && draw_chance(4) ? draw(2, 6) : 1;
    if (!is_global && draw_chance()) {
      int64_t const most = attrs.window(axis).extent() - 1;
      attrs.padding[axis] = {draw(0, most), draw(0, most)};
    }
  }
  if (attrs.layout == Layout::CHANNELS_LAST) {
    input.dims.push_back(channels);
  }
  if (attrs.pool_type == PoolOp::AVG && draw_chance(5)) {
    attrs.divisor_override = draw(1, 12);
  }
  if (draw_chance(5)) {
    using enum DataType;
    attrs.output_dtype = draw_from({I16, I32, I64, F16, F32, F64});
  }
  if (ranges.has_activations && draw_chance(5)) {
    attrs.activation = draw_from({Activation::relu(), Activation::clip(-1, 3), Activation::sigmoid(),
                                  Activation::tanh(), Activation::gelu()});
  }
  KernelResult<TensorShape> const output = get_pooled_shape(attrs, input);
  if (!output) {
    return draw_ranked_pool<Rank>(ranges);
  }
  note(to_string(Operator{attrs}) + " on " + to_string(input));
  return {attrs, input, *output};
}

double get_epsilon(DataType dtype) {
  switch (dtype) {
    case DataType::F16:
      return 0x1p-10;
    case DataType::BF16:
      return 0x1p-7;
    case DataType::F32:
      return 0x1p-23;
    case DataType::F64:
      return 0x1p-44;  // Sums in f64 have no wider type to hide their order in.
    default:
      return 0;
  }
}

}  // namespace

PoolCase draw_pool(PoolRanges const& ranges) {
  int const rank = draw_from({1, 2, 2, 3});
  return rank == 1 ? draw_ranked_pool<1>(ranges)
                   : (rank == 2 ? draw_ranked_pool<2>(ranges) : draw_ranked_pool<3>(ranges));
}

Tensor make_tensor(TensorShape const& shape, Values values, std::uint64_t seed) {
  Tensor tensor = Tensor::allocate(shape).value();
  TensorView const view = tensor.view();
  fill_with_random(view, seed);
  int64_t const count = get_num_elements(shape);
  for (int64_t index = 0; values != Values::DISTINCT && is_floating(shape.dtype) && index < count; ++index) {
    set_element(view, index, std::round(3 * get_element(view, index)));
  }
  if (values == Values::SPECIAL && is_floating(shape.dtype)) {
    for (double const special : {INFINITY, -INFINITY, -INFINITY, NAN, -NAN}) {
      seed = hash_combine(seed, 1);
      set_element(view, static_cast<int64_t>(seed % count), special);
    }
  }
  return tensor;
}

Tensor make_blank(TensorShape const& shape) {
  Tensor tensor = Tensor::allocate(shape).value();
  std::memset(tensor.view().bytes.data(), 0x5a, tensor.view().bytes.size());
  return tensor;
}

std::string compare(ConstTensorView const& actual, ConstTensorView const& expected, double tolerance,
                    double scale) {
  if (actual.shape != expected.shape) {
    return to_string(actual.shape) + " is not " + to_string(expected.shape);
  }
  if (std::memcmp(actual.bytes.data(), expected.bytes.data(), expected.bytes.size()) == 0) {
    return "";
  }
  int64_t const count = get_num_elements(expected.shape);
  for (int64_t index = 0; index < count; ++index) {
    double const a = get_element(actual, index);
    double const b = get_element(expected, index);
    bool const is_close =
        tolerance > 0 && std::isfinite(b) &&
        std::abs(a - b) <= tolerance * get_epsilon(expected.shape.dtype) * std::max(scale, std::abs(b));
    if (!is_close && !(a == b && std::signbit(a) == std::signbit(b)) && !(std::isnan(a) && std::isnan(b))) {
      return "element " + std::to_string(index) + " is " + std::to_string(a) + ", not " + std::to_string(b);
    }
  }
  return "";
}

double get_greatest_finite(ConstTensorView const& view) {
  double greatest = 0;
  for (int64_t index = get_num_elements(view.shape) - 1; index >= 0; --index) {
    double const size = std::abs(get_element(view, index));
    greatest = std::isfinite(size) ? std::max(greatest, size) : greatest;
  }
  return greatest;
}

Tensor cut(ConstTensorView const& whole, Box const& box) {
  Tensor piece = make_blank({get_dims(box), whole.shape.dtype});
  int64_t const size = size_of(whole.shape.dtype);
  for_each_run(box, get_whole_box(whole.shape.dims), box, [&](int64_t from, int64_t to, int64_t count) {
    std::memcpy(piece.view().bytes.data() + to * size, whole.bytes.data() + from * size, count * size);
  });
  return piece;
}

}  // namespace shardwise::kernels::test
