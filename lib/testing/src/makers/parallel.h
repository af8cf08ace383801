#pragma once

#include "makers/maker.h"

namespace shardwise::testing {

class ParallelMaker : public Maker {
 public:
  using Maker::Maker;

  Shapes make(RepartitionAttrs& attrs) { return on_dim(attrs); }
  Shapes make(CombineAttrs& attrs) { return on_dim(attrs); }
  Shapes make(ReplicateAttrs& attrs) { return on_whole(attrs); }
  Shapes make(ReductionAttrs& attrs) { return on_whole(attrs); }

 private:
  template <typename Attrs>
  Shapes on_dim(Attrs& attrs) const {
    attrs.degree = draws_.between(1, 4);
    return along(attrs.dim);
  }

  template <typename Attrs>
  Shapes on_whole(Attrs& attrs) const {
    attrs.degree = draws_.between(1, 4);
    return {tensor(0, 3)};
  }
};

}  // namespace shardwise::testing
