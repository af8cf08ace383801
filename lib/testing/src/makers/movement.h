#pragma once

#include <numeric>

#include "makers/maker.h"

namespace shardwise::testing {

class MovementMaker : public Maker {
 public:
  using Maker::Maker;

  Shapes make(NoopAttrs& /*attrs*/) { return {tensor(0, 3)}; }
  Shapes make(InputAttrs& attrs) { return {attrs.shape = tensor(0, 3)}; }

  Shapes make(WeightAttrs& attrs) { return {attrs.shape = tensor(0, 3)}; }

  Shapes make(ReshapeAttrs& attrs) {
    // Two groupings of the same factors, each in an order of its own.
    Dims factors;
    for (int count = draws_.int_between(is_generic_ ? 3 : 1, 5); count > 0; --count) {
      factors.push_back(draws_.among({is_generic_ ? 2 : 1, 2, 2, 3, 3, 5}));
    }
    TensorShape const x{group(factors), dtype_};
    if (draws_.chance()) {
      int const first = draws_.int_between(0, factors.size() - 1);
      std::swap(factors[first], factors[draws_.int_between(0, factors.size() - 1)]);
    }
    attrs.dims = group(factors);
    return {x};
  }

  Shapes make(FlatAttrs& attrs) {
    TensorShape const x = tensor(1, is_generic_ ? 3 : 4);
    attrs = {draws_.between(0, x.rank() - 1), draws_.between(-x.rank(), -1)};
    return {x};
  }

  Shapes make(TransposeAttrs& attrs) {
    TensorShape const x = tensor(0, 3);
    for (int dim = 0; dim < x.rank(); ++dim) {
      attrs.permutation.push_back(dim);
      std::swap(attrs.permutation[dim], attrs.permutation[draws_.int_between(0, dim)]);
    }
    return {x};
  }

  Shapes make(BroadcastAttrs& attrs) {
    TensorShape const result = tensor(0, 3);
    attrs.dims = result.dims;
    return {broadcast_source(result)};
  }

  Shapes make(SliceAttrs& attrs) {
    attrs = {.start = draws_.between(-3, 3),
             .stop = draws_.chance() ? 99 : draws_.between(-2, 8),
             .step = draws_.between(1, 3)};
    return along(attrs.dim);
  }

  Shapes make(ConcatAttrs& attrs) {
    TensorShape part = along(attrs.dim)[0];
    Shapes inputs;
    for (std::int64_t const length : part_sizes()) {
      part.dims[resolved(attrs.dim, part)] = length;
      inputs.push_back(part);
    }
    return inputs;
  }

  Shapes make(SplitAttrs& attrs) {
    TensorShape x = along(attrs.dim)[0];
    attrs.sizes = part_sizes();
    x.dims[resolved(attrs.dim, x)] = std::reduce(attrs.sizes.begin(), attrs.sizes.end());
    return {x};
  }

  Shapes make(ReverseAttrs& attrs) { return along(attrs.dim); }

 private:
  /// Often with a common factor, as the parts of a packed weight have.
  std::vector<std::int64_t> part_sizes() const {
    std::int64_t const unit = draws_.among({1, 1, 2, 4});
    std::vector<std::int64_t> sizes(draws_.between(is_generic_ ? 2 : 1, 3));
    for (std::int64_t& part : sizes) {
      part = unit > 1 ? unit * draws_.between(is_generic_ && unit == 2 ? 2 : 1, 3) : size();
    }
    return sizes;
  }

  Dims group(Dims const& factors) const {
    Dims dims;
    for (std::int64_t const factor : factors) {
      if (dims.empty() || draws_.chance()) {
        dims.push_back(1);
      }
      dims.back() *= factor;
    }
    return dims;
  }
};

}  // namespace shardwise::testing
