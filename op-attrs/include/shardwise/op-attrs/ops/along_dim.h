#pragma once

#include <shardwise/op-attrs/attrs.h>

namespace shardwise {

struct ReverseAttrs {
  static constexpr Label TYPE = "reverse";

  std::int64_t dim = 0;

  auto operator<=>(ReverseAttrs const&) const = default;
  static constexpr auto fields() { return std::tuple{required("dim", &ReverseAttrs::dim)}; }
};

Status describe(ReverseAttrs const& attrs, InputShapes inputs, Signature& signature);

struct CumulativeSumAttrs {
  static constexpr Label TYPE = "cumsum";

  std::int64_t dim = 0;
  bool exclusive = false;  ///< Leaves each element out of its own sum.
  bool reverse = false;

  auto operator<=>(CumulativeSumAttrs const&) const = default;
  static constexpr auto fields() {
    using A = CumulativeSumAttrs;
    return std::tuple{required("dim", &A::dim), defaulted("exclusive", &A::exclusive),
                      defaulted("reverse", &A::reverse)};
  }
};

Status describe(CumulativeSumAttrs const& attrs, InputShapes inputs, Signature& signature);

/// Gives the values in order, and their i64 indices. Ties keep their order.
struct TopKAttrs {
  static constexpr Label TYPE = "topk";

  std::int64_t k = 0;
  std::int64_t dim = -1;
  bool largest = true;

  auto operator<=>(TopKAttrs const&) const = default;
  static constexpr auto fields() {
    using A = TopKAttrs;
    return std::tuple{required("k", &A::k), required("dim", &A::dim), defaulted("largest", &A::largest)};
  }
};

Status describe(TopKAttrs const& attrs, InputShapes inputs, Signature& signature);

/// Gives the values in order, and their i64 indices. Ties keep their order, and NaN is the largest.
struct SortAttrs {
  static constexpr Label TYPE = "sort";

  std::int64_t dim = -1;
  bool descending = false;

  auto operator<=>(SortAttrs const&) const = default;
  static constexpr auto fields() {
    return std::tuple{required("dim", &SortAttrs::dim), defaulted("descending", &SortAttrs::descending)};
  }
};

Status describe(SortAttrs const& attrs, InputShapes inputs, Signature& signature);

}  // namespace shardwise
