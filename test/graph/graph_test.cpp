#include "graph/helpers.h"

namespace shardwise::test {

TEST_CASE("a graph adds the weights that an operator is not given") {
  Graph graph;
  TensorId const x = require_value(graph.add_input("x", whole("f32[8, 3]")));
  TensorId const y = require_value(graph.add("fc", LinearAttrs{5, true}, {x}));
  require_value(graph.add("norm", BatchNormAttrs{}, {y}));

  std::vector<std::string> result;
  for (GraphTensor const& tensor : graph.tensors()) {
    result.push_back(tensor.name + ' ' + std::string{to_string(graph.nodes()[tensor.producer].role)} + ' ' +
                     to_string(tensor.shape));
  }
  std::vector<std::string> const correct{"x input f32[8, 3]",
                                         "fc.weight weight f32[5, 3]",
                                         "fc.bias weight f32[5]",
                                         "fc operator f32[8, 5]",
                                         "norm.scale weight f32[5]",
                                         "norm.shift weight f32[5]",
                                         "norm.mean frozen_weight f32[5]",
                                         "norm.variance frozen_weight f32[5]",
                                         "norm operator f32[8, 5]"};
  CHECK(result == correct);
}

TEST_CASE("a refused call leaves the graph as it was") {
  Graph graph;
  TensorId const x = require_value(graph.add_input("fc.bias", whole("f32[8, 3]")));
  check_refused(graph.add("fc", LinearAttrs{5, true}, {x}), "'fc.bias': another node has this name");
  check_refused(graph.add("y", SoftmaxAttrs{2}, {x}), "'y': softmax");
  check_refused(graph.add("y", NoopAttrs{}, {7}), "no tensor 7");
  check_refused(graph.add("y", NoopAttrs{}, {-1}), "no tensor -1");
  check_refused(graph.add("y", ReplicateAttrs{2}, {x}), "parallel operators");
  check_refused(graph.add("y", SplitAttrs{1, {1, 2}}, {x}), "2 outputs");
  check_refused(graph.add("y", WeightAttrs{whole("f32[8, 3]")}, {}), "not an operator");
  check_refused(graph.add_node("y", SplitAttrs{1, {1, 2}}, {x}, {"a", "a"}), "'a': another tensor");
  check_refused(graph.add("y", ConcatAttrs{0}, std::vector(MAX_NODE_OPERANDS + 1, x)), "at most 1024 inputs");
  check_refused(graph.add_weight("w", {{0}, DataType::F32}), "'w'");
  check_refused(graph.add_constant("c", whole("f32[2]"), {1}), "do not fill");
  check_refused(graph.add_output(3), "no tensor 3");
  CHECK(graph.nodes().size() == 1);
  CHECK(graph.tensors().size() == 1);
}

}  // namespace shardwise::test
