#include <shardwise/graph/json.h>

#include "checks.h"

namespace shardwise {
namespace {

tl::unexpected<Error> refuse_disagreement(std::string const& name) {
  return tl::unexpected{
      graphs::place_at(name, {ErrorCode::UNREADABLE, "the nodes and the tensors disagree about it"})};
}

Parsed<void> add_stored_node(Graph& graph, GraphNode const& node, std::vector<GraphTensor> const& tensors) {
  std::vector<std::string> names;
  for (TensorId const id : node.outputs) {
    if (id != std::ssize(graph.tensors()) + std::ssize(names) || id >= std::ssize(tensors)) {
      return refuse_disagreement(node.name);
    }
    names.push_back(tensors[id].name);
  }
  if (node.role == NodeRole::OPERATOR) {
    SHARDWISE_TRY(graph.add_node(node.name, node.op, node.inputs, names, node.covers, node.module));
    return {};
  }
  if (node.role == NodeRole::OUTPUT && node.inputs.size() == 1) {
    SHARDWISE_TRY(graph.add_output(node.inputs[0], node.name));
  } else {
    SHARDWISE_TRY(graph.add_source(node.role, node.name, tensors[graph.tensors().size()].shape));
  }
  return graph.nodes().back() == node ? Parsed<void>{} : refuse_disagreement(node.name);
}

}  // namespace

Parsed<Graph> assemble_graph(GraphParts const& stored) {
  Graph graph;
  graph.set_untrained(stored.untrained);
  graph.set_precision(stored.precision);
  for (ConstantStep const& step : stored.constant_steps) {
    SHARDWISE_TRY(graph.add_constant_step(step));
  }
  for (std::size_t id = 0; id < stored.tensors.size(); ++id) {
    GraphTensor const& tensor = stored.tensors[id];
    if (id == graph.tensors().size() && tensor.producer == NO_NODE) {
      SHARDWISE_TRY(graph.add_constant_from(tensor.name, tensor.step));
    } else if (id == graph.tensors().size() && graph.nodes().size() < stored.nodes.size()) {
      SHARDWISE_TRY(add_stored_node(graph, stored.nodes[graph.nodes().size()], stored.tensors));
    }
    if (id >= graph.tensors().size() || graph.tensors()[id] != tensor) {
      return refuse_disagreement(tensor.name);
    }
  }
  if (graph.nodes().size() < stored.nodes.size()) {
    return refuse_disagreement(stored.nodes[graph.nodes().size()].name);
  }
  return graph;
}

Json JsonCodec<Graph>::write(Graph const& value) {
  return write_json(GraphParts{value.nodes(), value.tensors(), value.constant_steps(), value.untrained(),
                               value.precision()});
}

Parsed<void> JsonCodec<Graph>::read(JsonInput const& input, Graph& value) {
  GraphParts stored;
  SHARDWISE_TRY(read_json(input, stored));
  SHARDWISE_ASSIGN(value, assemble_graph(stored));
  return {};
}

}  // namespace shardwise
