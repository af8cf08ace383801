#include <shardwise/graph/recognize.h>

#include "rules.h"

namespace shardwise {
namespace graphs {
namespace {

/// The input of a node that changes no value, as exporters and Python's `sum` leave them.
std::optional<TensorId> find_unchanged_input(GraphReader const& reader, GraphNode const& node) {
  TensorId const id = node.outputs[0];
  for (auto const& [function, neutral] :
       {std::pair{BinaryOp::ADD, 0}, {BinaryOp::SUB, 0}, {BinaryOp::MUL, 1}, {BinaryOp::DIV, 1}}) {
    if (std::optional<ScalarUse> const use = reader.as_scalar(id, function); use && use->scalar == neutral) {
      return use->x;
    }
  }
  auto const* const dropout = reader.get<DropoutAttrs>(id);
  bool const may_keep = reader.get<CastAttrs>(id) != nullptr || reader.get<BroadcastAttrs>(id) != nullptr ||
                        reader.get<SliceAttrs>(id) != nullptr || reader.as_unary(id, UnaryOp::IDENTITY) ||
                        (dropout != nullptr && dropout->rate == 0);
  auto const& tensors = reader.graph().tensors();
  return may_keep && tensors[id].shape == tensors[node.inputs[0]].shape ? std::optional{node.inputs[0]}
                                                                        : std::nullopt;
}

/// Empty if the graph has none.
Parsed<std::optional<Graph>> remove_identities(Graph const& graph, ConstantSources const& sources) {
  GraphReader const reader{graph, sources};
  auto const find_stand_in = [&](GraphNode const& node) {
    std::optional<TensorId> const x = find_unchanged_input(reader, node);
    // A source could not take over its covers.
    bool const can_go =
        x && (node.covers.empty() || reader.is_constant(*x) || !is_source(reader.producer(*x).role));
    return can_go ? x : std::nullopt;
  };
  if (std::none_of(graph.nodes().begin(), graph.nodes().end(), find_stand_in)) {
    return std::optional<Graph>{};
  }
  return rewrite(graph, [&](GraphBuilder& /*builder*/, GraphNode const& node, GraphValues const& values) {
    std::optional<TensorId> const x = find_stand_in(node);
    return x ? MaybeReplacement{Replacement{{values[*x]}}} : keep_node();
  });
}

Parsed<Graph> fuse_patterns(Graph const& graph, ConstantSources const& sources) {
  GraphReader const reader{graph, sources};
  return rewrite(graph, [&](GraphBuilder& builder, GraphNode const& node, GraphValues const& values) {
    for (auto const rule : {fuse_activation, fuse_norm, fuse_group_norm, fuse_loss, fuse_attention}) {
      bool const may_end_pattern = is_floating(reader.dtype(node.outputs[0])) && node.outputs.size() == 1;
      if (MaybeReplacement found = may_end_pattern ? rule({reader, builder, node, values}) : keep_node();
          !found || *found) {
        return found;
      }
    }
    return keep_node();
  });
}

}  // namespace
}  // namespace graphs

Parsed<Graph> recognize_operators(Graph const& graph, ConstantSources const& sources) {
  SHARDWISE_ASSIGN(std::optional<Graph> const plain, graphs::remove_identities(graph, sources));
  SHARDWISE_ASSIGN(Graph fused, graphs::fuse_patterns(plain ? *plain : graph, sources));
  return graphs::trim_attention_inputs(std::move(fused), sources);
}

}  // namespace shardwise
