#pragma once

#include <shardwise/op-attrs/attrs.h>

namespace shardwise {

// The four operators that communicate. They change degrees and leave the tensor as it is.

/// Multiplies a dimension's shard degree.
struct RepartitionAttrs {
  static constexpr Label TYPE = "repartition";

  std::int64_t dim = 0;
  std::int64_t degree = 1;

  auto operator<=>(RepartitionAttrs const&) const = default;
  static constexpr auto fields() {
    return std::tuple{required("dim", &RepartitionAttrs::dim), required("degree", &RepartitionAttrs::degree)};
  }
};

Status describe(RepartitionAttrs const& attrs, InputShapes inputs, Signature& signature);

/// Divides a dimension's shard degree: a gather.
struct CombineAttrs {
  static constexpr Label TYPE = "combine";

  std::int64_t dim = 0;
  std::int64_t degree = 1;

  auto operator<=>(CombineAttrs const&) const = default;
  static constexpr auto fields() {
    return std::tuple{required("dim", &CombineAttrs::dim), required("degree", &CombineAttrs::degree)};
  }
};

Status describe(CombineAttrs const& attrs, InputShapes inputs, Signature& signature);

/// Multiplies the discard-copy degree.
struct ReplicateAttrs {
  static constexpr Label TYPE = "replicate";

  std::int64_t degree = 1;

  auto operator<=>(ReplicateAttrs const&) const = default;
  static constexpr auto fields() { return std::tuple{required("degree", &ReplicateAttrs::degree)}; }
};

Status describe(ReplicateAttrs const& attrs, InputShapes inputs, Signature& signature);

/// Divides the sum degree: a reduce.
struct ReductionAttrs {
  static constexpr Label TYPE = "reduction";

  std::int64_t degree = 1;

  auto operator<=>(ReductionAttrs const&) const = default;
  static constexpr auto fields() { return std::tuple{required("degree", &ReductionAttrs::degree)}; }
};

Status describe(ReductionAttrs const& attrs, InputShapes inputs, Signature& signature);

}  // namespace shardwise
