#pragma once

#include <shardwise/op-attrs/attrs.h>

namespace shardwise {

enum class AggregateOp : std::uint8_t { SUM, AVG };

constexpr auto enum_names(AggregateOp) {
  return make_names("sum", "avg");
}

/// Looks `indices` up in `table[num_entries, out_channels]`.
struct EmbeddingAttrs {
  static constexpr Label TYPE = "embedding";

  std::int64_t num_entries = 0;
  std::int64_t out_channels = 0;
  std::optional<AggregateOp> aggr{};  ///< Over the indices' last dimension.
  std::optional<DataType> dtype{};    ///< The table's; f32 if neither this nor a table is given.
  /// Set in a task that holds only the entries from this one on. Other indices then read zero.
  std::optional<std::int64_t> first_entry{};
  /// Replaces the count in an average. A task's local operator has the whole's.
  std::optional<std::int64_t> divisor{};

  auto operator<=>(EmbeddingAttrs const&) const = default;
  static constexpr auto fields() {
    using A = EmbeddingAttrs;
    return std::tuple{required("num_entries", &A::num_entries),
                      required("out_channels", &A::out_channels),
                      defaulted("aggr", &A::aggr),
                      defaulted("dtype", &A::dtype),
                      defaulted("first_entry", &A::first_entry),
                      defaulted("divisor", &A::divisor)};
  }
};

Status describe(EmbeddingAttrs const& attrs, InputShapes inputs, Signature& signature);
EmbeddingAttrs get_local_operator(EmbeddingAttrs const& attrs, InputShapes whole, TaskPieces const& task);

}  // namespace shardwise
