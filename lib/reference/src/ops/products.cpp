#include "evaluation.h"

namespace shardwise::reference {

Tensor compute(LinearAttrs const& attrs, Inputs inputs, TensorShape const& shape) {
  Tensor const& x = inputs[0];
  int const last = x.rank() - 1;
  return Tensor::generate(shape, [&](Dims const& at) {
    Sum sum{shape.dtype};
    for (std::int64_t i = 0; i < x.size(last); ++i) {
      sum.add(x[with(at, last, i)], inputs[1][{at[last], i}]);
    }
    sum.add(attrs.use_bias ? inputs[2][{at[last]}] : 0);
    return activate(attrs.activation, sum.value());
  });
}

Tensor compute(BatchMatmulAttrs const& /*attrs*/, Inputs inputs, TensorShape const& shape) {
  Tensor const& a = inputs[0];
  Tensor const& b = inputs[1];
  return Tensor::generate(shape, [&](Dims batch) {
    auto const take_last = [&](bool exists) {
      std::int64_t const index = exists ? batch.back() : 0;
      if (exists) {
        batch.pop_back();
      }
      return index;
    };
    std::int64_t const column = take_last(b.rank() > 1);
    std::int64_t const row = take_last(a.rank() > 1);
    Sum sum{shape.dtype};
    for (std::int64_t i = 0; i < a.shape.dims.back(); ++i) {
      sum.add(a.rank() > 1 ? read_broadcast(a, Dims{batch}.append({row, i})) : a[{i}],
              b.rank() > 1 ? read_broadcast(b, Dims{batch}.append({i, column})) : b[{i}]);
    }
    return sum.value();
  });
}

Tensor compute(GroupedMatmulAttrs const& attrs, Inputs inputs, TensorShape const& shape) {
  Tensor const& x = inputs[0];
  Tensor const& bounds = inputs[1];
  return Tensor::generate(shape, [&](Dims const& at) {
    Sum sum{shape.dtype};
    for (std::int64_t group = 0; group < bounds.size(0); ++group) {
      bool const has_row =
          read_bounds(bounds, group, attrs.first_row, x.size(0)).contains({at[0], at[0] + 1});
      for (std::int64_t i = 0; has_row && i < x.size(1); ++i) {
        sum.add(x[{at[0], i}], inputs[2][{group, i, at[1]}]);
      }
    }
    return sum.value();
  });
}

}  // namespace shardwise::reference
