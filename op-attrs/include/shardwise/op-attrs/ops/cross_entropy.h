#pragma once

#include <shardwise/op-attrs/attrs.h>

namespace shardwise {

enum class LossReduction : std::uint8_t { NONE, SUM, MEAN };

constexpr auto enum_names(LossReduction) {
  return make_names("none", "sum", "mean");
}

/// Takes `logits`, and integer `labels` that have their shape without the classes' dimension.
struct CrossEntropyAttrs {
  static constexpr Label TYPE = "cross_entropy";

  std::int64_t dim = -1;  ///< The classes.
  LossReduction reduction = LossReduction::MEAN;
  /// Replaces the count in the mean. A task's local operator has the whole's.
  std::optional<std::int64_t> divisor{};

  auto operator<=>(CrossEntropyAttrs const&) const = default;
  static constexpr auto fields() {
    using A = CrossEntropyAttrs;
    return std::tuple{defaulted("dim", &A::dim), defaulted("reduction", &A::reduction),
                      defaulted("divisor", &A::divisor)};
  }
};

Status describe(CrossEntropyAttrs const& attrs, InputShapes inputs, Signature& signature);
CrossEntropyAttrs get_local_operator(CrossEntropyAttrs const& attrs, InputShapes whole,
                                     TaskPieces const& task);

}  // namespace shardwise
