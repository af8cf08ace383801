#include <fmt/format.h>

#include <cmath>

#include "rules.h"

namespace shardwise::onnx_reader {
namespace {

/// An input of Attention as `[batch, heads, sequence, size]`.
Value get_heads(Call const& call, int index, std::string_view count) {
  int const rank = get_input_of_rank(call, 0, 3, 4).rank();
  Value const& x = get_input_of_rank(call, index, rank, rank);
  return rank == 4 ? x
                   : call.builder.transpose(open_heads(call.builder, x, call.integer(count)), {0, 2, 1, 3});
}

/// Query `i` sees the keys from `i + offset - before` to `i + offset + after`.
struct Reach {
  std::optional<std::int64_t> before;
  std::optional<std::int64_t> after;
};

Reach get_reach(Call const& call) {
  auto const get_side = [&](std::string_view name) {
    std::int64_t const size = call.integer(name, -1);
    if (size < -1) {
      reject_attribute(fmt::format("{} is {}, but must be at least -1", name, size));
    }
    return size == -1 || size >= MAX_BUILT_TENSOR_ELEMENTS ? std::nullopt : std::optional{size};
  };
  return {get_side("left_window_size"),
          call.integer("is_causal", 0) != 0 ? 0 : get_side("right_window_size")};
}

/// What hides keys from queries: a bool that is true where a key is seen, or a bias.
class Mask {
 public:
  Mask(Call const& call, Value const& q, Value const& k, std::int64_t past)
      : builder_(call.builder),
        queries_(q.size(2)),
        keys_(builder_.make_range(k.size(2), DataType::I64)),
        offset_(make_scalar(builder_, static_cast<double>(past), DataType::I64)) {
    if (call.has_input(3)) {
      add_given(get_input_of_rank(call, 3, 1, 4), q.dtype(), call.opset());
    }
    if (call.has_input(6)) {
      Value const lengths = builder_.reshape(call.input(6), {q.size(0), 1, 1, 1});
      offset_ = apply_scalar(builder_, BinaryOp::SUB, lengths, static_cast<double>(queries_));
      keep_only(apply_binary(builder_, BinaryOp::LESS, keys_, lengths));
    }
  }

  void limit_to(Reach const& reach) {
    Value const places = builder_.reshape(builder_.make_range(queries_, DataType::I64), {queries_, 1});
    auto const limit = [&](BinaryOp comparison, std::int64_t distance) {
      Value const edge =
          apply_scalar(builder_, BinaryOp::ADD, apply_binary(builder_, BinaryOp::ADD, places, offset_),
                       static_cast<double>(distance));
      keep_only(apply_binary(builder_, comparison, keys_, edge));
    };
    if (reach.before) {
      limit(BinaryOp::GREATER_EQUAL, -*reach.before);
    }
    if (reach.after) {
      limit(BinaryOp::LESS_EQUAL, *reach.after);
    }
  }

  Value apply_to(Value const& scores) const {
    return !value_                             ? scores
           : value_->dtype() == DataType::BOOL ? apply_where(builder_, *value_, scores, -HUGE_VAL)
                                               : apply_to_each(builder_, BinaryOp::ADD, scores, *value_);
  }

  std::optional<Value> const& value() const { return value_; }

 private:
  void add_given(Value const& given, DataType dtype, std::int64_t opset) {
    bool const is_bias = given.dtype() != DataType::BOOL;
    value_ = is_bias ? apply_cast(builder_, given, dtype) : given;
    // From opset 24 on, keys past the mask's end are hidden. Before, a mask of one column is broadcast.
    std::int64_t const columns = given.shape().dims.back();
    if (std::int64_t const missing = keys_.size(0) - columns; missing > 0 && (columns > 1 || opset >= 24)) {
      PadAttrs attrs{.value = is_bias ? -HUGE_VAL : 0};
      attrs.padding.assign(given.rank(), {});
      attrs.padding.back().after = missing;
      value_ = builder_.apply(attrs, {*value_});
    }
  }

  void keep_only(Value const& is_seen) {
    value_ = !value_                             ? is_seen
             : value_->dtype() == DataType::BOOL ? apply_binary(builder_, BinaryOp::AND, *value_, is_seen)
                                                 : apply_where(builder_, is_seen, *value_, -HUGE_VAL);
  }

  Builder& builder_;
  std::int64_t queries_;
  Value keys_;
  Value offset_;
  std::optional<Value> value_;
};

Value attend_fused(Call const& call, Values inputs, Mask mask, std::int64_t past) {
  AttentionAttrs attrs;
  if (call.find("scale") != nullptr) {
    attrs.scale = call.number("scale", 1);
  }
  // The library's operator has one offset for all samples, and a window that is causal or symmetric.
  Reach const reach = get_reach(call);
  if (!call.has_input(6) && (reach.after == 0 || reach.after == reach.before)) {
    attrs.causal = reach.after == 0;
    attrs.window = reach.before ? std::optional{*reach.before + 1} : std::nullopt;
    attrs.query_offset = reach.after ? past : 0;
  } else {
    mask.limit_to(reach);
  }
  if (std::optional<Value> const& hidden = mask.value()) {
    attrs.use_mask = true;
    inputs.push_back(*hidden);
  }
  return call.builder.apply(attrs, inputs);
}

/// Keys or values, with a head for each of the queries'.
Value share_heads(Builder& builder, Value const& x, Value const& q) {
  if (x.is_empty() || q.size(1) % x.size(1) != 0) {
    reject_shape(fmt::format("the heads of {} are no multiple of those of {}", q.shape(), x.shape()));
  }
  return repeat(builder, x, {1, q.size(1) / x.size(1), 1, 1}, false);
}

/// The scores at each stage that `qk_matmul_output_mode` can name: scaled, capped, masked, and as weights.
Values get_scores(Call const& call, Value const& q, Value const& k, Mask mask) {
  Builder& builder = call.builder;
  Value const products =
      builder.apply(BatchMatmulAttrs{}, {q, builder.transpose(share_heads(builder, k, q), {0, 1, 3, 2})});
  Values stages(2, apply_scalar(builder, BinaryOp::MUL, products,
                                call.number("scale", 1 / std::sqrt(static_cast<double>(q.size(3))))));
  if (double const cap = call.number("softcap", 0); cap > 0) {
    Value const squashed =
        apply_unary(builder, UnaryOp::TANH, apply_scalar(builder, BinaryOp::DIV, stages[0], cap));
    stages[1] = apply_scalar(builder, BinaryOp::MUL, squashed, cap);
  }
  mask.limit_to(get_reach(call));
  stages.push_back(mask.apply_to(stages[1]));
  Value weights = builder.apply(SoftmaxAttrs{}, {stages[2]});
  if (mask.value()) {
    // A query that sees no key gives zeros.
    weights = builder.apply(WhereAttrs{}, {apply_unary(builder, UnaryOp::IS_NAN, weights),
                                           make_scalar(builder, 0, q.dtype()), weights});
  }
  stages.push_back(weights);
  return stages;
}

Values attention(Call const& call) {
  Builder& builder = call.builder;
  Value const q = get_heads(call, 0, "q_num_heads");
  Value k = get_heads(call, 1, "kv_num_heads");
  Value v = get_heads(call, 2, "kv_num_heads");
  std::int64_t past = 0;
  if (call.has_input(4) || call.has_input(5)) {
    past = get_input_of_rank(call, 4, 4, 4).size(2);
    get_input_of_rank(call, 5, 4, 4);
    k = join(builder, {call.input(4), k}, 2);
    v = join(builder, {call.input(5), v}, 2);
  }
  Mask const mask{call, q, k, past};
  Value const values = apply_cast(builder, v, q.dtype());
  bool const is_capped = call.number("softcap", 0) > 0;
  Values const scores = is_capped || call.is_output_read(3)
                            ? get_scores(call, q, k, mask)
                            : Values(4, builder.make_side_output(make_shape(
                                            {q.size(0), q.size(1), q.size(2), k.size(2)}, q.dtype())));
  Value y = is_capped ? builder.apply(BatchMatmulAttrs{}, {scores[3], share_heads(builder, values, q)})
                      : attend_fused(call, {q, k, values}, mask, past);
  if (call.input(0).rank() == 3) {
    y = builder.reshape(builder.transpose(y, {0, 2, 1, 3}), {y.size(0), y.size(2), y.size(1) * y.size(3)});
  }
  return {y, k, v, scores[call.integer("qk_matmul_output_mode", 0)]};
}

Values rotary_embedding(Call const& call) {
  Builder& builder = call.builder;
  Value const& given = get_input_of_rank(call, 0, 3, 4);
  Value const x = given.rank() == 4 ? given : open_heads(builder, given, call.integer("num_heads"));
  std::int64_t const wanted = call.integer("rotary_embedding_dim", 0);
  std::int64_t const width = wanted == 0 ? x.size(3) : wanted;
  if (width < 2 || width % 2 != 0 || width > x.size(3)) {
    reject_shape(fmt::format("{} of a head's {} features cannot be rotated in pairs", width, x.size(3)));
  }
  std::int64_t const half = width / 2;
  bool const is_interleaved = call.integer("interleaved", 0) != 0;
  auto const get_table = [&](int index) {
    Value const table =
        call.has_input(3) ? gather_along(builder, call.input(index), 0, call.input(3)) : call.input(index);
    if (table.rank() != 3 || table.size(2) != half) {
      reject_shape(fmt::format("{} has no {} angles for each position of each sample", table.shape(), half));
    }
    Integers dims = to_integers(table.shape().dims);
    dims.insert(dims.begin() + (given.rank() == 4 ? 1 : 2), 1);
    dims.resize(is_interleaved ? 5 : 4, 1);
    return builder.reshape(table, dims);
  };
  Value const cosines = get_table(1);
  Value const sines = get_table(2);

  Value const rotated = slice_dim(builder, x, 3, 0, width);
  Value const paired =
      is_interleaved ? builder.reshape(rotated, {x.size(0), x.size(1), x.size(2), half, 2}) : rotated;
  std::int64_t const side = is_interleaved ? 1 : half;
  Values const sides = builder.apply_all(SplitAttrs{-1, {side, side}}, {paired});
  auto const mix = [&](BinaryOp function, Value const& first, Value const& second) {
    return apply_binary(builder, function, apply_to_each(builder, BinaryOp::MUL, sides[0], first),
                        apply_to_each(builder, BinaryOp::MUL, sides[1], second));
  };
  Value const turned = builder.apply(
      ConcatAttrs{-1}, {mix(BinaryOp::SUB, cosines, sines), mix(BinaryOp::ADD, sines, cosines)});
  Value const y = join(builder,
                       {builder.reshape(turned, to_integers(rotated.shape().dims)),
                        slice_dim(builder, x, 3, width, x.size(3))},
                       3);
  return {builder.reshape(y, to_integers(given.shape().dims))};
}

constexpr std::array ATTENTION_RULES{
    Rule{"Attention",
         "is_causal kv_num_heads q_num_heads qk_matmul_output_mode=0|1|2|3 scale softcap softmax_precision "
         "left_window_size right_window_size",
         attention},
    Rule{"RotaryEmbedding", "interleaved num_heads rotary_embedding_dim", rotary_embedding},
};

}  // namespace

std::span<Rule const> get_attention_rules() {
  return ATTENTION_RULES;
}

}  // namespace shardwise::onnx_reader
