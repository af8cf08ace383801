#include "evaluation.h"

namespace shardwise::reference {
namespace {

template <std::size_t Rank>
Box get_kernel_box(std::array<std::int64_t, Rank> const& kernel) {
  return get_whole_box({kernel.begin(), kernel.end()});
}

/// Moves the spatial part of `position` from a window's number to where its `tap` lands.
template <typename Attrs>
Dims find_tap(Attrs const& attrs, int first_dim, Dims position, Dims const& tap) {
  for (int axis = 0; axis < tap.size(); ++axis) {
    position[first_dim + axis] =
        attrs.window(axis).start(position[first_dim + axis]) + tap[axis] * attrs.dilation[axis];
  }
  return position;
}

bool is_inside(Dims const& position, Dims const& dims) {
  return std::equal(position.begin(), position.end(), dims.begin(),
                    [](std::int64_t index, std::int64_t size) { return index >= 0 && index < size; });
}

/// Visits each product of a convolution from a `wide` tensor to a `narrow` one. A transposed convolution
/// has the same products, and adds them up on the wide side.
template <typename Attrs, typename Visit>
void for_each_product(Attrs const& attrs, Dims const& wide, Dims const& narrow, Tensor const& kernel,
                      Visit const& visit) {
  std::int64_t const wide_per_group = wide[1] / attrs.groups;
  std::int64_t const narrow_per_group = narrow[1] / attrs.groups;
  for_each_position(get_whole_box(narrow), [&](Dims const& narrow_at) {
    for_each_position(get_kernel_box(attrs.kernel), [&](Dims const& tap) {
      Dims wide_at = find_tap(attrs, 2, with(narrow_at, 1, 0), tap);
      if (!is_inside(wide_at, wide)) {
        return;
      }
      Dims kernel_at = Dims{narrow_at[1], 0}.append(tap);
      for (; kernel_at[1] < wide_per_group; ++kernel_at[1]) {
        wide_at[1] = narrow_at[1] / narrow_per_group * wide_per_group + kernel_at[1];
        visit(wide_at, narrow_at, kernel[kernel_at]);
      }
    });
  });
}

template <typename Attrs>
Tensor add_bias_and_activate(Attrs const& attrs, Inputs inputs, std::vector<Sum>& sums, TensorShape const& shape) {
  return Tensor::generate(shape, [&](Dims const& at) {
    Sum& sum = sums[ravel(at, shape.dims)];
    sum.add(attrs.use_bias ? inputs[2][{at[1]}] : 0);
    return activate(attrs.activation, sum.value());
  });
}

}  // namespace

template <int Rank>
Tensor compute(PoolAttrs<Rank> const& attrs, Inputs inputs, TensorShape const& shape) {
  Tensor const& x = inputs[0];
  int const first_dim = get_first_spatial_dim(attrs.layout);
  return Tensor::generate(shape, [&](Dims const& at) {
    double result = 0;
    Sum sum{shape.dtype};
    double elements_read = 0;
    double taps_in_padded_input = 0;
    for_each_position(get_kernel_box(attrs.kernel), [&](Dims const& tap) {
      Dims const source = find_tap(attrs, first_dim, at, tap);
      bool overhangs = false;
      for (int axis = 0; axis < Rank; ++axis) {
        overhangs =
            overhangs || source[first_dim + axis] >= x.size(first_dim + axis) + attrs.padding[axis].after;
      }
      taps_in_padded_input += overhangs ? 0 : 1;
      if (is_inside(source, x.shape.dims)) {
        double const value = x[source];
        sum.add(value);
        result = elements_read++ == 0 ? value : attrs.pool_type == PoolOp::MAX ? max_of(result, value) : min_of(result, value);
      }
    });
    if (attrs.pool_type == PoolOp::AVG) {
      double const count = attrs.count_include_pad ? taps_in_padded_input : elements_read;
      result = sum.divided_by(attrs.divisor_override ? static_cast<double>(*attrs.divisor_override) : count);
    } else if (attrs.pool_type == PoolOp::SUM) {
      result = sum.value();
    }
    return activate(attrs.activation, result);
  });
}

template <int Rank>
Tensor compute(ConvAttrs<Rank> const& attrs, Inputs inputs, TensorShape const& shape) {
  std::vector sums(get_num_elements(shape), Sum{shape.dtype});
  for_each_product(
      attrs, inputs[0].shape.dims, shape.dims, inputs[1],
      [&](Dims const& wide, Dims const& narrow, double weight) { sums[ravel(narrow, shape.dims)].add(inputs[0][wide], weight); });
  return add_bias_and_activate(attrs, inputs, sums, shape);
}

template <int Rank>
Tensor compute(ConvTransposeAttrs<Rank> const& attrs, Inputs inputs, TensorShape const& shape) {
  std::vector sums(get_num_elements(shape), Sum{shape.dtype});
  for_each_product(
      attrs, shape.dims, inputs[0].shape.dims, inputs[1],
      [&](Dims const& wide, Dims const& narrow, double weight) { sums[ravel(wide, shape.dims)].add(inputs[0][narrow], weight); });
  return add_bias_and_activate(attrs, inputs, sums, shape);
}

#define SHARDWISE_INSTANTIATE(Rank)                                            \
  template Tensor compute(PoolAttrs<Rank> const&, Inputs, TensorShape const&); \
  template Tensor compute(ConvAttrs<Rank> const&, Inputs, TensorShape const&); \
  template Tensor compute(ConvTransposeAttrs<Rank> const&, Inputs, TensorShape const&)

SHARDWISE_INSTANTIATE(1);
SHARDWISE_INSTANTIATE(2);
SHARDWISE_INSTANTIATE(3);

}  // namespace shardwise::reference
