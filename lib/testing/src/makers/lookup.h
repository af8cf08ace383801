#pragma once

#include "makers/maker.h"

namespace shardwise::testing {

class LookupMaker : public Maker {
 public:
  using Maker::Maker;

  Shapes make(EmbeddingAttrs& attrs) {
    attrs = {.num_entries = size() + 2, .out_channels = size(), .dtype = dtype_};
    if (!draws_.chance(3)) {
      attrs.aggr = draws_.enumerator<AggregateOp>();
    }
    return {{tensor(1, 2).dims, DataType::I64}};
  }

  Shapes make(EmbeddingBagAttrs& attrs) {
    attrs = {.num_entries = size() + 2,
             .out_channels = size(),
             .mode = draws_.enumerator<BagMode>(),
             .dtype = dtype_};
    attrs.use_weights = attrs.mode == BagMode::SUM && draws_.chance();
    Dims const positions{size() + 2};
    Shapes inputs{{positions, index_dtype()}, {{size(), 2}, DataType::I64}};
    if (attrs.use_weights) {
      inputs.push_back({positions, dtype_});
    }
    return inputs;
  }

  Shapes make(GatherAttrs& attrs) {
    Shapes const x = along(attrs.dim, 2);
    return {x[0], {tensor(0, is_generic_ ? 1 : 2).dims, DataType::I32}};
  }

  Shapes make(GatherElementsAttrs& attrs) {
    TensorShape const x = along(attrs.dim)[0];
    TensorShape indices{x.dims.map([&](std::int64_t given) {
                          return is_generic_ || !draws_.chance(4) ? given : draws_.between(1, given);
                        }),
                        DataType::I64};
    indices.dims[resolved(attrs.dim, x)] = size();
    return {x, indices};
  }

  Shapes make(ScatterAttrs& attrs) {
    attrs.add = draws_.chance();
    TensorShape const x = along(attrs.dim)[0];
    TensorShape updates = x;
    updates.dims[resolved(attrs.dim, x)] = size();
    Dims const indices = updates.dims.map([&](std::int64_t given) { return draws_.chance(4) ? 1 : given; });
    return {x, {indices, index_dtype()}, updates};
  }
};

}  // namespace shardwise::testing
