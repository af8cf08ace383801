#include "evaluation.h"

namespace shardwise::reference {
namespace {

/// Visits each product of a convolution from a `wide` tensor to a `narrow` one. A transposed convolution
/// has the same products, and adds them up on the wide side.
template <typename Attrs, typename Visit>
void for_each_product(Attrs const& attrs, Dims const& wide, Dims const& narrow, Tensor const& kernel,
                      Visit const& visit) {
  int const first_dim = get_first_spatial_dim(attrs.layout);
  int const channels = get_channels_dim(attrs.layout, wide.size() - 2);
  std::int64_t const wide_per_group = wide[channels] / attrs.groups;
  std::int64_t const narrow_per_group = narrow[channels] / attrs.groups;
  Box const taps = get_whole_box({attrs.kernel.begin(), attrs.kernel.end()});
  for_each_position(get_whole_box(narrow), [&](Dims const& narrow_at) {
    for_each_position(taps, [&](Dims const& tap) {
      Dims wide_at = with(narrow_at, channels, 0);
      for (int axis = 0; axis < tap.size(); ++axis) {
        wide_at[first_dim + axis] =
            attrs.window(axis).start(narrow_at[first_dim + axis]) + tap[axis] * attrs.dilation[axis];
      }
      if (!is_inside(wide_at, wide)) {
        return;
      }
      Dims kernel_at = Dims{narrow_at[channels], 0}.append(tap);
      for (; kernel_at[1] < wide_per_group; ++kernel_at[1]) {
        wide_at[channels] = narrow_at[channels] / narrow_per_group * wide_per_group + kernel_at[1];
        visit(wide_at, narrow_at, kernel[kernel_at]);
      }
    });
  });
}

template <typename Attrs>
Tensor add_bias_and_activate(Attrs const& attrs, Inputs inputs, std::vector<Sum> sums,
                             TensorShape const& shape) {
  int const channels = get_channels_dim(attrs.layout, shape.rank() - 2);
  return Tensor::generate(shape, [&](Dims const& at) {
    Sum& sum = sums[ravel(at, shape.dims)];
    sum.add(attrs.use_bias ? inputs[2][{at[channels]}] : 0);
    return activate(attrs.activation, sum.value());
  });
}

}  // namespace

template <int Rank>
Tensor compute(ConvAttrs<Rank> const& attrs, Inputs inputs, TensorShape const& shape) {
  std::vector sums(get_num_elements(shape), Sum{shape.dtype});
  for_each_product(attrs, inputs[0].shape.dims, shape.dims, inputs[1],
                   [&](Dims const& wide, Dims const& narrow, double weight) {
                     sums[ravel(narrow, shape.dims)].add(inputs[0][wide], weight);
                   });
  return add_bias_and_activate(attrs, inputs, std::move(sums), shape);
}

template <int Rank>
Tensor compute(ConvTransposeAttrs<Rank> const& attrs, Inputs inputs, TensorShape const& shape) {
  std::vector sums(get_num_elements(shape), Sum{shape.dtype});
  for_each_product(attrs, shape.dims, inputs[0].shape.dims, inputs[1],
                   [&](Dims const& wide, Dims const& narrow, double weight) {
                     sums[ravel(wide, shape.dims)].add(inputs[0][narrow], weight);
                   });
  return add_bias_and_activate(attrs, inputs, std::move(sums), shape);
}

#define SHARDWISE_INSTANTIATE_CONVOLUTIONS(Rank)                               \
  template Tensor compute(ConvAttrs<Rank> const&, Inputs, TensorShape const&); \
  template Tensor compute(ConvTransposeAttrs<Rank> const&, Inputs, TensorShape const&)

SHARDWISE_INSTANTIATE_CONVOLUTIONS(1);
SHARDWISE_INSTANTIATE_CONVOLUTIONS(2);
SHARDWISE_INSTANTIATE_CONVOLUTIONS(3);

}  // namespace shardwise::reference
