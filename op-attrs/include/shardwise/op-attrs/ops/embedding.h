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

enum class BagMode : std::uint8_t { SUM, MEAN, MAX };

constexpr auto enum_names(BagMode) {
  return make_names("sum", "mean", "max");
}

/// Bags of any sizes. It takes `indices[n]`, integer `bounds[bags, 2]`, with `use_weights` also `weights[n]`,
/// and `table[num_entries, out_channels]`. A bag has the indices from its first bound to below its second,
/// which are two of PyTorch's offsets in a row. A mean divides by their difference. An empty bag gives zeros.
struct EmbeddingBagAttrs {
  static constexpr Label TYPE = "embedding_bag";

  std::int64_t num_entries = 0;
  std::int64_t out_channels = 0;
  BagMode mode = BagMode::SUM;
  bool use_weights = false;  ///< Of a sum only.
  std::optional<DataType>
      dtype{};  ///< The table's, a floating-point type; f32 if neither this nor a table is given.
  /// Set in a task that holds only the entries from this one on. Other indices then read zero.
  std::optional<std::int64_t> first_entry{};
  std::int64_t first_position = 0;  ///< In a task, the number that the bounds have for its first index.

  auto operator<=>(EmbeddingBagAttrs const&) const = default;
  static constexpr auto fields() {
    using A = EmbeddingBagAttrs;
    return std::tuple{required("num_entries", &A::num_entries),
                      required("out_channels", &A::out_channels),
                      required("mode", &A::mode),
                      defaulted("use_weights", &A::use_weights),
                      defaulted("dtype", &A::dtype),
                      defaulted("first_entry", &A::first_entry),
                      defaulted("first_position", &A::first_position)};
  }
};

Status describe(EmbeddingBagAttrs const& attrs, InputShapes inputs, Signature& signature);
EmbeddingBagAttrs get_local_operator(EmbeddingBagAttrs const& attrs, InputShapes whole,
                                     TaskPieces const& task);

}  // namespace shardwise
