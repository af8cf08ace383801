#include <shardwise/op-attrs/ops/attention.h>

#include <cmath>

#include <shardwise/op-attrs/describing.h>

namespace shardwise {
namespace {

/// Subtracting the maximum, the exponential, the sum and the division.
constexpr double SOFTMAX_OPERATIONS = 5;

/// Which keys each query sees, by their positions.
struct Visibility {
  bool causal;
  std::int64_t query_offset;
  std::optional<std::int64_t> window;
  Region const& region;

  bool is_limited() const { return causal || window; }
};

/// Says what splitting the keys costs, and which of the scores, `[batch, heads, queries, keys]`, are
/// computed.
Status describe_scores(Visibility const& seen, Axes const& scores, DataType dtype, Signature& signature) {
  SHARDWISE_TRY(require_applicable("query_offset", seen.query_offset != 0, seen.is_limited()));
  SHARDWISE_TRY(require_at_least("query_offset", seen.query_offset, 0));
  SHARDWISE_TRY(require_at_least("window", seen.window.value_or(1), 1));
  SHARDWISE_TRY(check_region(seen.region, scores));
  IndexSet const keys{scores[3].factor};
  signature.exchange("log_sum_exp", Combination::LOG_SUM_EXP, dtype, keys, get_factors(scores) - keys);
  if (seen.is_limited() && seen.region.empty()) {
    std::int64_t const reach = seen.window.value_or(std::numeric_limits<std::int64_t>::max()) - 1;
    signature.band = {scores[2].factor, scores[3].factor, seen.window ? seen.query_offset - reach : -reach,
                      saturating_add(seen.query_offset, seen.causal ? 0 : reach)};
  }
  return {};
}

/// One dimension of what a task reads.
struct ReadDim {
  int input;
  int dim;
};

/// Places a task's scores: by `query_offset` where that is enough, and otherwise by `region`.
template <typename Attrs>
void place_scores(Attrs& local, bool is_limited, bool is_random, std::array<ReadDim, 4> const& dims,
                  InputShapes whole, TaskPieces const& task) {
  Region scores{Box::filled(4, {})};
  for (int dim = 0; dim < 4; ++dim) {
    scores.set_runs(dim, task.reads[dims[dim].input].runs(dims[dim].dim));
  }
  bool const has_all_keys = scores[3].size() == whole[dims[3].input].size(dims[3].dim);
  if (is_random || !local.region.empty() || (is_limited && (!has_all_keys || scores.is_broken(2)))) {
    local.region = get_local_region(local.region, scores);
  } else if (is_limited) {
    local.query_offset = saturating_add(local.query_offset, scores[2].begin);
  }
}

Result<std::int64_t> get_head_dim(MultiHeadAttentionAttrs const& attrs) {
  SHARDWISE_TRY(require_at_least("embed_dim", attrs.embed_dim, 1));
  SHARDWISE_TRY(require_at_least("num_heads", attrs.num_heads, 1));
  SHARDWISE_TRY(require_at_least("head_dim", attrs.head_dim.value_or(1), 1));
  SHARDWISE_TRY(require_at_least("value_head_dim", attrs.value_head_dim.value_or(1), 1));
  if (!attrs.head_dim && attrs.embed_dim % attrs.num_heads != 0) {
    return refuse(Problem::ATTRIBUTE_NOT_A_MULTIPLE, "embed_dim", attrs.embed_dim, attrs.num_heads);
  }
  return attrs.head_dim.value_or(attrs.embed_dim / attrs.num_heads);
}

}  // namespace

Status describe(AttentionAttrs const& attrs, InputShapes inputs, Signature& signature) {
  InputShape const q = inputs[0];
  InputShape const k = inputs[1];
  InputShape const v = inputs[2];
  SHARDWISE_TRY(require_inputs(inputs, attrs.use_mask ? 4 : 3));
  SHARDWISE_TRY(require_rank(q, "q", 4));
  SHARDWISE_TRY(require_rank(k, "k", 4));
  SHARDWISE_TRY(require_floating(q, "q"));
  SHARDWISE_TRY(require_rate("dropout", attrs.dropout));
  if (!std::isfinite(attrs.scale.value_or(1))) {
    return refuse(Problem::ATTRIBUTE_NOT_FINITE, "scale");
  }
  if (q.size(1) % k.size(1) != 0) {
    return refuse_at({"q", 0, 1}, Problem::SIZE_NOT_A_MULTIPLE, "the heads of k", q.size(1), k.size(1));
  }

  Axis const batch = signature.carried("batch", q.size(0));
  bool const is_grouped = k.size(1) > 1 && k.size(1) < q.size(1);
  Axis const heads =
      signature.factor(is_grouped ? FactorKind::SHARED : FactorKind::CARRIED, "heads", q.size(1));
  Axis const shared_heads = k.size(1) == 1 && q.size(1) > 1 ? UNIT_AXIS : heads.resized(k.size(1));
  Axis const queries = signature.carried("queries", q.size(2));
  Axis const keys = signature.summed("keys", k.size(2));
  Axis const features = signature.whole("features", q.size(3));
  Axis const values = signature.carried("value_features", v.size(3));
  signature.input("q", q.dtype()).append({batch, heads, queries, features});
  signature.input("k", q.dtype()).append({batch, shared_heads, keys, features});
  signature.input("v", q.dtype()).append({batch, shared_heads, keys, values});
  signature.output("y", q.dtype()).append({batch, heads, queries, values});

  Axes const scores{batch, heads, queries, keys};
  if (InputShape const mask = inputs[3]; attrs.use_mask) {
    SHARDWISE_TRY(mask.rank() > scores.size() ? require_rank(mask, "mask", scores.size()) : Status{});
    signature.input("mask", mask.dtype() == DataType::BOOL ? DataType::BOOL : q.dtype())
        .append(get_broadcast_axes(scores, mask));
  }

  signature.linear_in({2});
  signature.is_random = attrs.dropout > 0;
  signature.count_work(2, scores, {features});
  signature.count_work(SOFTMAX_OPERATIONS, scores);
  signature.count_work(2, scores, {values});
  return describe_scores({attrs.causal, attrs.query_offset, attrs.window, attrs.region}, scores, q.dtype(),
                         signature);
}

AttentionAttrs get_local_operator(AttentionAttrs const& attrs, InputShapes whole, TaskPieces const& task) {
  AttentionAttrs local = attrs;
  place_scores(local, attrs.causal || attrs.window, attrs.dropout > 0, {{{0, 0}, {0, 1}, {0, 2}, {1, 2}}},
               whole, task);
  return local;
}

Status describe(MultiHeadAttentionAttrs const& attrs, InputShapes inputs, Signature& signature) {
  enum { QUERY, KEY, VALUE, Q_WEIGHT, K_WEIGHT, V_WEIGHT, OUT_WEIGHT, Q_BIAS, K_BIAS, V_BIAS, OUT_BIAS };
  DataType const dtype = inputs[QUERY].dtype();
  SHARDWISE_TRY(require_inputs(inputs, 3, attrs.use_bias ? 8 : 4));
  SHARDWISE_TRY(require_floating(inputs[QUERY], "query"));

  SHARDWISE_ASSIGN(std::int64_t const head_size, get_head_dim(attrs));

  Axis const batch = signature.carried("batch", inputs[QUERY].size(0));
  Axis const heads = signature.summed("heads", attrs.num_heads, {OUT_BIAS});
  Axis const queries = signature.carried("queries", inputs[QUERY].size(1));
  Axis const keys = signature.summed("keys", inputs[KEY].size(1), {OUT_BIAS});
  Axis const q_in = signature.whole("q_features", inputs[QUERY].size(2));
  Axis const k_in = signature.whole("k_features", inputs[KEY].size(2));
  Axis const v_in = signature.summed("v_features", inputs[VALUE].size(2), {V_BIAS, OUT_BIAS});
  Axis const head = signature.whole("head_dim", head_size);
  Axis const v_head =
      signature.summed("value_head_dim", attrs.value_head_dim.value_or(head_size), {OUT_BIAS});
  Axis const out = signature.carried("embed_dim", attrs.embed_dim);
  signature.input("query", dtype).append({batch, queries, q_in});
  signature.input("key", dtype).append({batch, keys, k_in});
  signature.input("value", dtype).append({batch, keys, v_in});
  signature.weight("q_weight", dtype).append({heads, head, q_in});
  signature.weight("k_weight", dtype).append({heads, head, k_in});
  signature.weight("v_weight", dtype).append({heads, v_head, v_in});
  signature.weight("out_weight", dtype).append({out, heads, v_head});
  if (attrs.use_bias) {
    signature.weight("q_bias", dtype).append({heads, head});
    signature.weight("k_bias", dtype).append({heads, head});
    signature.weight("v_bias", dtype).append({heads, v_head});
    signature.weight("out_bias", dtype).append({out});
  }
  signature.output("y", dtype).append({batch, queries, out});

  signature.linear_in({VALUE, V_BIAS, OUT_BIAS});
  signature.linear_in({V_WEIGHT, V_BIAS, OUT_BIAS});
  signature.linear_in({OUT_WEIGHT, OUT_BIAS});
  signature.copies_become = heads.factor;
  Axes const per_head{batch, heads};
  signature.count_work(2, per_head, {queries, head, q_in});
  signature.count_work(2, per_head, {keys, head, k_in});
  signature.count_work(2, per_head, {keys, v_head, v_in});
  signature.count_work(2, per_head, {queries, keys, head});
  signature.count_work(SOFTMAX_OPERATIONS, per_head, {queries, keys});
  signature.count_work(2, per_head, {queries, keys, v_head});
  signature.count_work(2, per_head, {queries, v_head, out});
  return describe_scores({attrs.causal, attrs.query_offset, {}, attrs.region}, {batch, heads, queries, keys},
                         dtype, signature);
}

MultiHeadAttentionAttrs get_local_operator(MultiHeadAttentionAttrs const& attrs, InputShapes whole,
                                           TaskPieces const& task) {
  Box const& q_weight = task.reads[3];
  Box const& out_weight = task.reads[6];
  MultiHeadAttentionAttrs local = attrs;
  local.embed_dim = out_weight[0].size();
  local.num_heads = out_weight[1].size();
  local.head_dim = q_weight[1].size();
  local.value_head_dim = out_weight[2].size();
  place_scores(local, attrs.causal, false, {{{0, 0}, {3, 0}, {0, 1}, {1, 1}}}, whole, task);
  return local;
}

}  // namespace shardwise
