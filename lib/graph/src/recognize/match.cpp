#include "match.h"

#include <set>

namespace shardwise::graphs {
namespace {

bool commutes(BinaryOp function) {
  return function == BinaryOp::ADD || function == BinaryOp::MUL;
}

template <typename... Attrs>
bool is_one_of(Operator const& op) {
  return (std::holds_alternative<Attrs>(op) || ...);
}

}  // namespace

GraphReader::GraphReader(Graph const& graph, ConstantSources const& sources)
    : graph_(graph), readers_(find_readers(graph)), patterns_(graph.constant_steps(), sources) {
  for (ConstantStep const& step : graph.constant_steps()) {
    std::vector<double> const& values = step.values;
    std::optional<double> filler;
    if (step.op && is_one_of<BroadcastAttrs, ReshapeAttrs>(*step.op)) {
      filler = fillers_[step.inputs[0]];
    } else if ((step.kind == ConstantKind::FILL || step.kind == ConstantKind::VALUES) &&
               std::adjacent_find(values.begin(), values.end(), std::not_equal_to{}) == values.end()) {
      filler = values[0];
    }
    fillers_.push_back(filler);
  }
}

std::optional<double> GraphReader::get_filler(TensorId id) const {
  return is_constant(id) ? fillers_[graph_.tensors()[id].step] : std::nullopt;
}

ConstantPattern const* GraphReader::find_pattern(TensorId id) const {
  return is_constant(id) ? patterns_.find(graph_.tensors()[id].step) : nullptr;
}

std::optional<TensorId> GraphReader::as_unary(TensorId id, UnaryOp function) const {
  auto const* const unary = get<ElementUnaryAttrs>(id);
  return unary != nullptr && unary->function == function ? std::optional{input(id)} : std::nullopt;
}

std::vector<std::pair<TensorId, TensorId>> GraphReader::as_binary(TensorId id, BinaryOp function) const {
  auto const* const binary = get<ElementBinaryAttrs>(id);
  if (binary == nullptr || binary->function != function) {
    return {};
  }
  std::vector<std::pair<TensorId, TensorId>> orders{{input(id, 0), input(id, 1)}};
  if (commutes(function)) {
    orders.emplace_back(input(id, 1), input(id, 0));
  }
  return orders;
}

std::optional<ScalarUse> GraphReader::as_scalar(TensorId id, BinaryOp function, bool scalar_first) const {
  if (auto const* const attrs = get<ElementScalarAttrs>(id);
      attrs != nullptr && attrs->function == function &&
      (attrs->scalar_first == scalar_first || commutes(function))) {
    return ScalarUse{input(id), attrs->scalar};
  }
  for (auto const& [a, b] : as_binary(id, function)) {
    TensorId const x = scalar_first ? b : a;
    if (std::optional<double> const scalar = get_filler(scalar_first ? a : b);
        scalar && dims(x) == dims(id)) {
      return ScalarUse{x, *scalar};
    }
  }
  return std::nullopt;
}

std::optional<ScalarUse> GraphReader::as_multiple(TensorId id) const {
  std::optional<ScalarUse> use = as_scalar(id, BinaryOp::MUL);
  if (auto const* const scale = get<ScaleAttrs>(id)) {
    use = {input(id), scale->factor};
  } else if (std::optional<TensorId> const negated = as_unary(id, UnaryOp::NEG)) {
    use = {*negated, -1};
  } else if (std::optional<ScalarUse> const divided = as_scalar(id, BinaryOp::DIV);
             divided && divided->scalar != 0) {
    use = {divided->x, 1 / divided->scalar};
  }
  return use && is_floating(dtype(id)) && std::isfinite(use->scalar) ? use : std::nullopt;
}

std::optional<TensorId> GraphReader::as_harmless_cast(TensorId id, DataType kept) const {
  auto const is_wide_float = [](DataType type) { return is_floating(type) && size_of(type) > 1; };
  bool const is_harmless = get<CastAttrs>(id) != nullptr && is_wide_float(dtype(id)) &&
                           is_wide_float(dtype(input(id))) &&
                           (dtype(id) == kept || is_lossless_cast(DataType::F32, dtype(id)));
  return is_harmless ? std::optional{input(id)} : std::nullopt;
}

TensorId GraphReader::skip_casts(TensorId id, DataType kept) const {
  for (int left = MAX_PATTERN_LENGTH; left > 0 && as_harmless_cast(id, kept); --left) {
    id = input(id);
  }
  return id;
}

TensorId GraphReader::skip_regrouping(TensorId id, int kept_rank, DataType kept) const {
  auto const regroups = [&](TensorId made) {
    if (get<ReshapeAttrs>(made) == nullptr) {
      return false;
    }
    Dims const& after = dims(made);
    Dims const& before = dims(input(made));
    return std::min(after.size(), before.size()) >= kept_rank &&
           std::equal(after.end() - kept_rank, after.end(), before.end() - kept_rank);
  };
  for (int left = MAX_PATTERN_LENGTH; left > 0 && (regroups(id) || as_harmless_cast(id, kept)); --left) {
    id = input(id);
  }
  return id;
}

std::vector<int> GraphReader::list_between(GraphNode const& root, std::vector<TensorId> const& leaves) const {
  std::set<int> between;
  for (std::vector<TensorId> open = root.inputs; !open.empty();) {
    TensorId const id = open.back();
    open.pop_back();
    if (!is_constant(id) && std::count(leaves.begin(), leaves.end(), id) == 0 &&
        between.insert(graph_.tensors()[id].producer).second) {
      open.insert(open.end(), producer(id).inputs.begin(), producer(id).inputs.end());
    }
  }
  return {between.begin(), between.end()};
}

std::optional<std::vector<int>> GraphReader::enclose(GraphNode const& root,
                                                     std::vector<TensorId> const& leaves) const {
  std::vector<int> between = list_between(root, leaves);
  auto const is_inside = [&](int place) {
    return &graph_.nodes()[place] == &root || std::binary_search(between.begin(), between.end(), place);
  };
  // A view or a cast of a leaf may stay for its other readers.
  std::vector<TensorId> shareable = leaves;
  for (int const place : between) {
    GraphNode const& node = graph_.nodes()[place];
    std::vector<int> const& readers = readers_[node.outputs[0]];
    if (is_one_of<CastAttrs, ReshapeAttrs, TransposeAttrs>(node.op) &&
        std::count(shareable.begin(), shareable.end(), node.inputs[0]) > 0) {
      shareable.push_back(node.outputs[0]);
    } else if (!std::all_of(readers.begin(), readers.end(), is_inside)) {
      return std::nullopt;
    }
  }
  return between;
}

MaybeReplacement Site::replace_by(GraphValue const& value, std::vector<int> absorbed) const {
  SHARDWISE_ASSIGN(GraphValue const cast, cast_to(builder, value, reader.dtype(result())));
  SHARDWISE_ASSIGN(GraphValue const shaped, builder.reshape(cast, reader.dims(result())));
  return Replacement{{shaped}, std::move(absorbed)};
}

Parsed<GraphValue> cast_to(GraphBuilder& builder, GraphValue const& value, DataType dtype) {
  return value.dtype() == dtype ? value : builder.apply(CastAttrs{dtype}, {value});
}

}  // namespace shardwise::graphs
