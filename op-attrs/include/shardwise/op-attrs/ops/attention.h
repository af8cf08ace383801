#pragma once

#include <shardwise/op-attrs/attrs.h>

namespace shardwise {

/// `softmax(q k^T / sqrt(features)) v`, on `[batch, heads, sequence, features]`. Several query heads may
/// share one head of `k` and `v`. A query that sees no key gives zeros. Tasks that split the keys exchange
/// each query's log-sum-exp, and make partial sums.
struct AttentionAttrs {
  static constexpr Label TYPE = "attention";

  bool causal = false;
  /// Under the causal mask, query `i` sees the keys up to `i + query_offset`.
  std::int64_t query_offset = 0;
  /// Takes a fourth input that broadcasts to the scores, `[batch, heads, queries, keys]`: a bool that is true
  /// where a query sees a key, or a bias of the type of `q`, which is added after scaling.
  bool use_mask = false;
  std::optional<double> scale{};  ///< Replaces `1 / sqrt(features)`.
  /// A query sees only the keys that are fewer than this many places from `i + query_offset`.
  std::optional<std::int64_t> window{};
  double dropout = 0;  ///< The rate at which weights are dropped after the softmax, as by `DropoutAttrs`.
  std::int64_t seed = 0;
  std::int64_t step = 0;
  /// Set in a task that `query_offset` alone cannot place: where its scores lie among the whole's.
  Region region{};

  auto operator<=>(AttentionAttrs const&) const = default;
  static constexpr auto fields() {
    return std::tuple{required("causal", &AttentionAttrs::causal),
                      defaulted("query_offset", &AttentionAttrs::query_offset),
                      defaulted("use_mask", &AttentionAttrs::use_mask),
                      defaulted("scale", &AttentionAttrs::scale),
                      defaulted("window", &AttentionAttrs::window),
                      defaulted("dropout", &AttentionAttrs::dropout),
                      defaulted("seed", &AttentionAttrs::seed),
                      defaulted("step", &AttentionAttrs::step),
                      defaulted("region", &AttentionAttrs::region)};
  }
};

Status describe(AttentionAttrs const& attrs, InputShapes inputs, Signature& signature);
AttentionAttrs get_local_operator(AttentionAttrs const& attrs, InputShapes whole, TaskPieces const& task);

/// Attention with its four projections, on query, key and value of `[batch, sequence, features]`.
/// The weights are `[heads, head size, features]` for each of the three, then `[embed_dim, heads, head
/// size]`; the biases follow in the same order.
struct MultiHeadAttentionAttrs {
  static constexpr Label TYPE = "multi_head_attention";

  std::int64_t embed_dim = 0;  ///< The output's features.
  std::int64_t num_heads = 0;
  std::optional<std::int64_t> head_dim{};        ///< By default `embed_dim / num_heads`.
  std::optional<std::int64_t> value_head_dim{};  ///< By default `head_dim`.
  bool use_bias = false;
  bool causal = false;
  /// Under the causal mask, query `i` sees the keys up to `i + query_offset`.
  std::int64_t query_offset = 0;
  Region region{};  ///< As in `AttentionAttrs`.

  auto operator<=>(MultiHeadAttentionAttrs const&) const = default;
  static constexpr auto fields() {
    using A = MultiHeadAttentionAttrs;
    return std::tuple{
        required("embed_dim", &A::embed_dim),        required("num_heads", &A::num_heads),
        defaulted("head_dim", &A::head_dim),         defaulted("value_head_dim", &A::value_head_dim),
        required("use_bias", &A::use_bias),          defaulted("causal", &A::causal),
        defaulted("query_offset", &A::query_offset), defaulted("region", &A::region)};
  }
};

Status describe(MultiHeadAttentionAttrs const& attrs, InputShapes inputs, Signature& signature);
MultiHeadAttentionAttrs get_local_operator(MultiHeadAttentionAttrs const& attrs, InputShapes whole,
                                           TaskPieces const& task);

}  // namespace shardwise
