#pragma once

#include <functional>

#include <shardwise/graph/builder.h>

// Each pass makes a new graph, in which sources and outputs keep their names.

namespace shardwise {

/// Leaves out the nodes, sources and constants that no output needs, and puts each weight just before its
/// first reader.
Parsed<Graph> remove_dead_nodes(Graph const& graph);

/// Folds constants, fuses views and removes dead nodes, as if the graph had come from a `GraphBuilder`.
Parsed<Graph> simplify(Graph const& graph);

/// What stands for a node in a rewritten graph.
struct Replacement {
  GraphValues outputs{};        ///< With the dimensions of the node's own. Their types may differ.
  std::vector<int> absorbed{};  ///< Earlier nodes whose work it takes over, and so their `covers`.

  bool operator==(Replacement const&) const = default;
  static constexpr auto fields() {
    return std::tuple{required("outputs", &Replacement::outputs),
                      defaulted("absorbed", &Replacement::absorbed)};
  }
};

/// Is asked about each operator in turn, and gives nothing to keep it. `values` is indexed by the old graph's
/// `TensorId`, and has what stands for each source, each constant and each output of an earlier node.
using RewriteRule = std::function<Parsed<std::optional<Replacement>>(
    GraphBuilder& builder, GraphNode const& node, GraphValues const& values)>;

/// As `simplify`, with the nodes that `rule` replaces. A pattern is matched at its last node; the others are
/// then dead, unless something else reads them.
Parsed<Graph> rewrite(Graph const& graph, RewriteRule const& rule);

/// For each tensor, the nodes that read it, in order. A node that reads it twice is there twice.
std::vector<std::vector<int>> find_readers(Graph const& graph);

}  // namespace shardwise
