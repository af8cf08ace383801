// Writing a signature and reading it back takes twice as long as a pool's own checks. With one input under
// plain cuts and no exchange, the output only inherits its degrees, so this makes the same checks in the
// engine's order without a signature, and leaves every other query to the engine. A property holds the two
// equal, down to each field of an error.

#include <shardwise/op-attrs/ops/pool.h>

#include "engine/window_split.h"
#include "ops/pooling.h"
#include "shape_checks.h"
#include "tuned/results.h"

namespace shardwise {
namespace {

template <int Rank>
[[gnu::noinline]] void ask_the_engine(PoolAttrs<Rank> const& attrs, ParallelShapes inputs,
                                      Allowances allowances, Result<ParallelTensorShape>& result) {
  detail::infer_output(attrs, inputs, allowances, 0, result);
}

/// Whether `result` now holds the answer. If not, it is as it was.
template <int Rank>
bool take_shortcut(PoolAttrs<Rank> const& attrs, ParallelTensorShape const& input, Allowances allowances,
                   Result<ParallelTensorShape>& result) {
  ShapeError& error = result.error();
  auto const refused = [&] {
    error.op = PoolAttrs<Rank>::TYPE;
    return true;
  };
  if (!check_shape(input, 0, allowances, error)) {
    return refused();
  }
  Result<DataType> const dtype = check_ordinary_pool(attrs, ParallelShapes{&input, 1});
  if (!dtype || *dtype != input.dtype || (attrs.activation && !validate(*attrs.activation, *dtype))) {
    return false;
  }

  int const first_spatial = get_first_spatial_dim(attrs.layout);
  PerAxis<Rank> outputs;
  std::int64_t elements = input.dims[0].size * input.dims[get_channels_dim(attrs.layout, Rank)].size;
#pragma GCC unroll 3
  for (int axis = 0; axis < Rank; ++axis) {
    auto const [size, degree] = input.dims[first_spatial + axis];
    Result<std::int64_t> const count = count_pool_windows(attrs, axis, size);
    if (!count || (*count == 1 && degree > 1) || !multiply(elements, *count)) {
      return false;
    }
    outputs[axis] = *count;
  }
#pragma GCC unroll 3
  for (int axis = 0; axis < Rank; ++axis) {
    int const dim = first_spatial + axis;
    if (auto const [size, degree] = input.dims[dim]; degree > 1) {
      SlidingWindow const sliding{attrs.window(axis), {{size}, {outputs[axis]}}};
      auto const locate = [&] {
        return rules::WindowPlace{get_spatial_name(Rank, axis), {"x", 0, dim}, dim};
      };
      if (!rules::check_window_reads(rules::examine_plain_cut(sliding, degree), sliding.axes, degree,
                                     allowances, error, locate)) {
        return refused();
      }
    }
  }
  if (std::int64_t const terms = input.sum_degree.value; terms > 1) {
    if (Label const cause =
            attrs.activation ? ACTIVATION_NONLINEARITY : get_pool_nonlinearity(attrs.pool_type, *dtype);
        !cause.empty()) {
      refuse_into(error, {"x", 0}, Problem::PARTIAL_INPUT, cause, terms);
      return refused();
    }
  }

  ParallelTensorShape& output = tuned::start_shape(result);
  std::copy_n(input.dims.begin(), Rank + 2, output.dims.begin());
  output.dims.resize_for_overwrite(Rank + 2);
  for (int axis = 0; axis < Rank; ++axis) {
    output.dims[first_spatial + axis].size = outputs[axis];
  }
  output.dtype = input.dtype;
  output.sum_degree = input.sum_degree;
  output.discard_copy_degree = input.discard_copy_degree;
  return true;
}

template <int Rank>
Result<ParallelTensorShape> infer_pool(PoolAttrs<Rank> const& attrs, ParallelShapes inputs,
                                       Allowances allowances) {
  Result<ParallelTensorShape> result{tl::unexpect, detail::NEW_ERROR};
  bool const is_ordinary = inputs.size() == 1 && inputs[0].rank() == Rank + 2 && inputs[0].levels.empty() &&
                           !attrs.part && !attrs.counted_taps;
  if (!is_ordinary || !take_shortcut(attrs, inputs[0], allowances, result)) {
    ask_the_engine(attrs, inputs, allowances, result);
  }
  return result;
}

}  // namespace

[[gnu::flatten, gnu::hot]] Result<ParallelTensorShape> detail::infer_quickly(Pool1DAttrs const& attrs,
                                                                             ParallelShapes inputs,
                                                                             Allowances allowances) {
  return infer_pool(attrs, inputs, allowances);
}

[[gnu::flatten, gnu::hot]] Result<ParallelTensorShape> detail::infer_quickly(Pool2DAttrs const& attrs,
                                                                             ParallelShapes inputs,
                                                                             Allowances allowances) {
  return infer_pool(attrs, inputs, allowances);
}

[[gnu::flatten, gnu::hot]] Result<ParallelTensorShape> detail::infer_quickly(Pool3DAttrs const& attrs,
                                                                             ParallelShapes inputs,
                                                                             Allowances allowances) {
  return infer_pool(attrs, inputs, allowances);
}

}  // namespace shardwise
