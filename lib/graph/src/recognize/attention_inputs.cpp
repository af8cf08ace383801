#include "factor_places.h"
#include "masks.h"
#include "rules.h"

namespace shardwise::graphs {
namespace {

/// A mask as the attributes' band, conditions that must all hold, and biases that add up.
struct MaskParts {
  VisibleBand band{};
  std::vector<std::pair<TensorId, bool>> conditions{};  ///< Each with the value at which it shows a key.
  std::vector<TensorId> biases{};
  bool has_finite_band = false;
  bool lost_a_part = false;  ///< To the band, or because it hid nothing.
};

class MaskSplitter {
 public:
  MaskSplitter(GraphReader const& reader, VisibleBand band, bool takes_finite)
      : reader_(reader), takes_finite_(takes_finite), parts_{band} {}

  MaskParts split(TensorId mask) {
    if (reader_.dtype(mask) == DataType::BOOL) {
      add_condition(mask, true);
    } else {
      add_bias(mask);
    }
    return parts_;
  }

  /// Attention broadcasts its mask itself.
  static TensorId skip_expansion(GraphReader const& reader, TensorId id) {
    auto const only_pads_rank = [&](TensorId made) {
      Dims const& after = reader.dims(made);
      Dims const& before = reader.dims(reader.input(made));
      return before.size() <= after.size() &&
             std::equal(before.begin(), before.end(), after.end() - before.size());
    };
    for (int left = MAX_PATTERN_LENGTH; left > 0; --left) {
      if (reader.get<BroadcastAttrs>(id) != nullptr ||
          (reader.get<ReshapeAttrs>(id) != nullptr && only_pads_rank(id))) {
        id = reader.input(id);
      }
    }
    return id;
  }

 private:
  bool narrow_band(TensorId mask, bool shown, bool is_finite) {
    std::optional<BandMask> const found = find_band_mask(reader_, mask, parts_.band, shown);
    is_finite = found && (is_finite || found->is_finite) && found->band != parts_.band;
    if (!found || !found->band.is_expressible() || (is_finite && !takes_finite_)) {
      return false;
    }
    parts_.band = found->band;
    parts_.has_finite_band = parts_.has_finite_band || is_finite;
    return parts_.lost_a_part = true;
  }

  void add_condition(TensorId given, bool shown) {
    TensorId const id = skip_expansion(reader_, given);
    bool const may_split = splits_left_-- > 0;
    auto const both = reader_.as_binary(id, shown ? BinaryOp::AND : BinaryOp::OR);
    if (std::optional<TensorId> const negated = reader_.as_unary(id, UnaryOp::NOT); negated && may_split) {
      add_condition(*negated, !shown);
    } else if (!both.empty() && may_split) {
      add_condition(both[0].first, shown);
      add_condition(both[0].second, shown);
    } else if (!narrow_band(id, shown, false)) {
      parts_.conditions.emplace_back(id, shown);
    }
  }

  void add_bias(TensorId given) {
    TensorId const id = skip_expansion(reader_, given);
    bool const may_split = splits_left_-- > 0;
    auto const terms = reader_.as_binary(id, BinaryOp::ADD);
    std::optional<MaskedFill> const fill = may_split ? as_masked_fill(reader_, id) : std::nullopt;
    if (!terms.empty() && may_split) {
      add_bias(terms[0].first);
      add_bias(terms[0].second);
    } else if (fill && !fill->is_finite) {
      add_condition(fill->condition, fill->shown);
      add_bias(fill->x);
    } else if (fill && narrow_band(fill->condition, fill->shown, true)) {
      add_bias(fill->x);
    } else if (!narrow_band(id, true, false)) {
      parts_.biases.push_back(id);
    }
  }

  GraphReader const& reader_;
  bool takes_finite_;
  int splits_left_ = MAX_PATTERN_LENGTH;
  MaskParts parts_;
};

/// Where a finite mask hides every key, a query attends to all of them, even later ones. So such a band goes
/// into the attributes only if nothing else can hide the keys that it shows.
MaskParts split_mask(GraphReader const& reader, TensorId mask, VisibleBand band) {
  MaskParts const parts = MaskSplitter{reader, band, true}.split(mask);
  bool const shows_keys = parts.band.leaves_each_query_a_key() && parts.conditions.empty() &&
                          std::all_of(parts.biases.begin(), parts.biases.end(),
                                      [&](TensorId bias) { return is_learned_bias(reader, bias); });
  return !parts.has_finite_band || shows_keys ? parts : MaskSplitter{reader, band, false}.split(mask);
}

/// Keys or values of which each head is there several times in a row.
struct RepeatedHeads {
  TensorId source = 0;
  std::int64_t times = 1;
  Dims dims{};                    ///< The source's, in the rank of its broadcast.
  std::vector<Operator> views{};  ///< That make the distinct heads from it.
};

std::optional<RepeatedHeads> find_repeated_heads(GraphReader const& reader, TensorId id) {
  std::vector<TensorId> chain;
  for (; std::ssize(chain) < MAX_PATTERN_LENGTH &&
         (reader.get<ReshapeAttrs>(id) != nullptr || reader.get<TransposeAttrs>(id) != nullptr ||
          reader.get<CastAttrs>(id) != nullptr);
       id = reader.input(id)) {
    chain.push_back(id);
  }
  if (reader.get<BroadcastAttrs>(id) == nullptr) {
    return std::nullopt;
  }
  Dims const& given = reader.dims(reader.input(id));
  RepeatedHeads found{reader.input(id), 1,
                      Dims::filled(reader.dims(id).size() - given.size(), 1).append(given)};
  Dims const& expanded = reader.dims(id);
  auto const* const grown = std::mismatch(expanded.begin(), expanded.end(), found.dims.begin()).first;
  DimPlace place{static_cast<int>(grown - expanded.begin())};
  if (grown == expanded.end() || !std::equal(grown + 1, expanded.end(), found.dims.begin() + place.dim + 1)) {
    return std::nullopt;
  }
  found.times = *grown;
  for (auto view = chain.rbegin(); view != chain.rend(); ++view) {
    id = *view;
    Signature const signature = reader.graph().get_signature(reader.producer(id)).value();
    Dims dims = reader.dims(id);
    std::optional<DimPlace> const next =
        find_dim_place(signature, signature.outputs[0].axes, dims,
                       find_factor_place(signature, signature.inputs[0].axes, place));
    if (!next || dims[next->dim] / next->blocks % found.times != 0) {
      return std::nullopt;
    }
    place = *next;
    dims[place.dim] /= found.times;
    found.views.push_back(reader.get<ReshapeAttrs>(id) != nullptr ? ReshapeAttrs{dims}
                                                                  : reader.producer(id).op);
  }
  bool const is_innermost_in_heads = place.dim == 1 && reader.dims(id)[1] == place.blocks * found.times;
  return is_innermost_in_heads ? std::optional{found} : std::nullopt;
}

class AttentionTrimmer {
 public:
  explicit AttentionTrimmer(GraphReader const& reader) : reader_(reader) {}

  MaybeReplacement trim(GraphBuilder& builder, GraphNode const& node, GraphValues const& values) {
    auto const* const given = std::get_if<AttentionAttrs>(&node.op);
    if (given == nullptr || !given->region.empty()) {
      return keep_node();
    }
    AttentionAttrs attrs = *given;
    std::vector<TensorId> leaves{node.inputs.begin(), node.inputs.begin() + MASK};
    GraphValues inputs{values[leaves[0]], values[leaves[1]], values[leaves[2]]};
    std::optional<RepeatedHeads> const keys = find_repeated_heads(reader_, leaves[1]);
    std::optional<RepeatedHeads> const mixed = find_repeated_heads(reader_, leaves[2]);
    if (keys && mixed && keys->times == mixed->times) {
      SHARDWISE_ASSIGN(inputs[1], take_distinct(builder, *keys, values));
      SHARDWISE_ASSIGN(inputs[2], take_distinct(builder, *mixed, values));
      leaves = {leaves[0], keys->source, mixed->source};
    }
    if (attrs.use_mask) {
      VisibleBand const band = VisibleBand::of(attrs, inputs[0].size(2), inputs[1].size(2));
      SHARDWISE_ASSIGN(TrimmedMask const mask, trim_mask(builder, node.inputs[MASK], band, values));
      if (mask.band != band) {
        mask.band.write_to(attrs);
      }
      attrs.use_mask = mask.rest.has_value();
      if (mask.rest) {
        inputs.push_back(*mask.rest);
      }
      leaves.insert(leaves.end(), mask.leaves.begin(), mask.leaves.end());
    }
    SHARDWISE_ASSIGN(GraphValues outputs, builder.apply_all(attrs, inputs));
    return Replacement{std::move(outputs), reader_.list_between(node, leaves)};
  }

 private:
  static constexpr int MASK = 3;

  struct TrimmedMask {
    VisibleBand band{};
    std::optional<GraphValue> rest{};
    std::vector<TensorId> leaves{};
  };

  static Parsed<GraphValue> take_distinct(GraphBuilder& builder, RepeatedHeads const& heads,
                                          GraphValues const& values) {
    SHARDWISE_ASSIGN(GraphValue value, builder.reshape(values[heads.source], heads.dims));
    for (Operator const& view : heads.views) {
      SHARDWISE_ASSIGN(value, builder.apply(view, {value}));
    }
    return value;
  }

  /// Layers that share a mask share what is left of it.
  Parsed<TrimmedMask> trim_mask(GraphBuilder& builder, TensorId mask, VisibleBand band,
                                GraphValues const& values) {
    if (auto const known = trimmed_.find({mask, band}); known != trimmed_.end()) {
      return known->second;
    }
    MaskParts const parts = split_mask(reader_, mask, band);
    TrimmedMask trimmed{parts.band};
    if (!parts.lost_a_part) {
      trimmed.rest = values[trimmed.leaves.emplace_back(MaskSplitter::skip_expansion(reader_, mask))];
      return trimmed_[{mask, band}] = trimmed;
    }
    MaskJoiner joiner{builder};
    for (auto const& [condition, shown] : parts.conditions) {
      SHARDWISE_TRY(joiner.add_condition(values[trimmed.leaves.emplace_back(condition)], shown));
    }
    for (TensorId const bias : parts.biases) {
      SHARDWISE_TRY(joiner.add_bias(values[trimmed.leaves.emplace_back(bias)]));
    }
    SHARDWISE_ASSIGN(trimmed.rest, joiner.join());
    return trimmed_[{mask, band}] = trimmed;
  }

  GraphReader const& reader_;
  std::map<std::pair<TensorId, VisibleBand>, TrimmedMask> trimmed_;
};

}  // namespace

Parsed<Graph> trim_attention_inputs(Graph graph, ConstantSources const& sources) {
  if (std::none_of(graph.nodes().begin(), graph.nodes().end(),
                   [](GraphNode const& node) { return std::holds_alternative<AttentionAttrs>(node.op); })) {
    return graph;
  }
  GraphReader const reader{graph, sources};
  AttentionTrimmer trimmer{reader};
  return rewrite(graph, std::bind_front(&AttentionTrimmer::trim, &trimmer));
}

}  // namespace shardwise::graphs
