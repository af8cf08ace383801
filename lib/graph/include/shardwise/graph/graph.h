#pragma once

#include <string>
#include <unordered_set>
#include <vector>

#include <shardwise/op-attrs/operator.h>

namespace shardwise {

inline constexpr int MAX_GRAPH_NODES = 1 << 18;
inline constexpr int MAX_NODE_OPERANDS = 1 << 10;

/// A place in `Graph::tensors()`.
using TensorId = int;

/// The producer of a constant.
inline constexpr int NO_NODE = -1;

/// A frozen weight is stored like any other, but has no gradient and no optimiser state.
enum class NodeRole : std::uint8_t { INPUT, WEIGHT, FROZEN_WEIGHT, OPERATOR, OUTPUT };

constexpr auto enum_names(NodeRole) {
  return make_names("input", "weight", "frozen_weight", "operator", "output");
}

constexpr bool is_source(NodeRole role) {
  return role < NodeRole::OPERATOR;
}

constexpr bool is_weight(NodeRole role) {
  return role == NodeRole::WEIGHT || role == NodeRole::FROZEN_WEIGHT;
}

struct GraphTensor {
  std::string name{};
  TensorShape shape{};
  int producer = NO_NODE;
  int index = 0;                 ///< Among the producer's outputs.
  std::vector<double> values{};  ///< Of a constant, where they are known. Planning never needs them.
};

struct GraphNode {
  std::string name{};
  NodeRole role = NodeRole::OPERATOR;
  Operator op{};
  std::vector<TensorId> inputs{};  ///< Weights included. A source has none.
  std::vector<TensorId> outputs{};
  std::vector<std::string> covers{};  ///< The ONNX outputs that it computes.
};

/// A forward pass, with its nodes in running order. A call that fails leaves the graph as it was.
/// No two nodes share a name, and no two tensors.
class Graph {
 public:
  Parsed<TensorId> add_input(std::string const& name, TensorShape const& shape);
  Parsed<TensorId> add_weight(std::string const& name, TensorShape const& shape);
  /// An input, a weight or a frozen weight. Its node and its tensor share the name.
  Parsed<TensorId> add_source(NodeRole role, std::string const& name, TensorShape const& shape);

  /// A mask, a rotary table or the like: each device makes the piece that it needs.
  Parsed<TensorId> add_constant(std::string const& name, TensorShape const& shape,
                                std::vector<double> values = {});

  /// An operator with one output, which gets the node's name. Weights that `inputs` leaves out are added
  /// as `name.weight`, `name.bias` and so on.
  Parsed<TensorId> add(std::string const& name, Operator const& op, std::vector<TensorId> inputs);

  /// An operator with all of its inputs, and a name for each of its outputs.
  Parsed<std::vector<TensorId>> add_node(std::string const& name, Operator const& op,
                                         std::vector<TensorId> const& inputs,
                                         std::vector<std::string> const& output_names,
                                         std::vector<std::string> covers = {});

  /// Adds the node at which the loss reads `tensor`. By default it is named `<tensor>:output`.
  Parsed<TensorId> add_output(TensorId tensor, std::string const& name = {});

  std::vector<GraphNode> const& nodes() const { return nodes_; }
  std::vector<GraphTensor> const& tensors() const { return tensors_; }

  /// What the operator of one of this graph's nodes is asked about. For a source, that is its own tensor.
  std::vector<TensorShape> get_operand_shapes(GraphNode const& node) const;

  /// These give `wanted`, with a suffix if it is taken.
  std::string get_unused_node_name(std::string const& wanted) const;
  std::string get_unused_tensor_name(std::string const& wanted) const;

 private:
  Parsed<std::vector<TensorShape>> get_shapes(std::string const& node,
                                              std::vector<TensorId> const& ids) const;
  Parsed<void> check_room(std::vector<std::string> const& node_names,
                          std::vector<std::string> const& tensor_names) const;
  std::vector<TensorId> append(GraphNode node, std::vector<std::string> const& output_names,
                               std::vector<TensorShape> const& shapes);

  std::vector<GraphNode> nodes_;
  std::vector<GraphTensor> tensors_;
  std::unordered_set<std::string> node_names_;
  std::unordered_set<std::string> tensor_names_;
};

/// Whether the operator's output is its input's memory, seen another way.
bool is_view(Operator const& op);

}  // namespace shardwise
