#include <set>

#include <shardwise/graph/json.h>
#include <shardwise/graph/passes.h>
#include <shardwise/op-attrs/infer.h>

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
  using enum ErrorCode;
  check_refused(graph.add("fc", LinearAttrs{5, true}, {x}), INVALID_ATTRS,
                "'fc.bias': another node has this name");
  check_refused(graph.add("y", SoftmaxAttrs{2}, {x}), INVALID_SHAPE, "'y': softmax");
  check_refused(graph.add("y", NoopAttrs{}, {7}), INVALID_ATTRS, "no tensor 7");
  check_refused(graph.add("y", NoopAttrs{}, {-1}), INVALID_ATTRS, "no tensor -1");
  check_refused(graph.add("y", ReplicateAttrs{2}, {x}), INVALID_ATTRS, "parallel operators");
  check_refused(graph.add("y", SplitAttrs{1, {1, 2}}, {x}), INVALID_SHAPE, "2 outputs");
  check_refused(graph.add("y", WeightAttrs{whole("f32[8, 3]")}, {}), INVALID_SHAPE, "not an operator");
  check_refused(graph.add_node("y", SplitAttrs{1, {1, 2}}, {x}, {"a", "a"}), INVALID_ATTRS,
                "'a': another tensor");
  check_refused(graph.add("y", ConcatAttrs{0}, std::vector(MAX_NODE_OPERANDS + 1, x)), TOO_LARGE,
                "at most 1024 inputs");
  check_refused(graph.add_weight("w", {{0}, DataType::F32}), INVALID_SHAPE, "'w'");
  check_refused(graph.add_constant("c", whole("f32[2]"), {1}), INVALID_SHAPE, "do not fill");
  check_refused(graph.add_constant_from("c", 0), INVALID_ATTRS, "no constant step 0");
  check_refused(graph.add_output(3), INVALID_ATTRS, "no tensor 3");
  CHECK(graph.constant_steps().empty());
  CHECK(graph.nodes().size() == 1);
  CHECK(graph.tensors().size() == 1);
}

TEST_CASE("a graph's error keeps the refusal of shape inference, and the node") {
  Graph graph;
  TensorId const x = require_value(graph.add_input("x", whole("f32[1, 1, 4]")));
  Pool1DAttrs const pool{.kernel = {1}, .stride = {1}, .padding = 2};
  Error const error = graph.add("pool", pool, {x}).error();
  CHECK(error.code == ErrorCode::EMPTY_WINDOW);
  CHECK(error.refusal == get_output_shape(pool, whole("f32[1, 1, 4]")).error());
  CHECK(error.node == "pool");
}

TEST_CASE("each random node has a seed of its own, which stays") {
  auto const make = [] {
    Graph graph;
    TensorId const x = require_value(graph.add_input("x", whole("f32[1, 1, 8, 8]")));
    auto const add = [&](std::string const& name, Operator const& op, int inputs = 1) {
      require_value(graph.add_output(require_value(graph.add(name, op, std::vector(inputs, x)))));
    };
    add("first", DropoutAttrs{0.5});
    add("second", DropoutAttrs{0.5});
    add("chosen", DropoutAttrs{0.5, 7});
    add("again", DropoutAttrs{0.5, 7});
    add("attention", AttentionAttrs{.dropout = 0.5}, 3);
    add("noise", RandomAttrs{});
    add("plain", AttentionAttrs{}, 3);
    return graph;
  };
  Graph const graph = make();
  auto const get_op = [&](int place) { return graph.nodes()[1 + 2 * place].op; };
  std::set<std::int64_t> seeds{0};
  for (int place = 0; place < 6; ++place) {
    CHECK(seeds.insert(get_seed(get_op(place)).value()).second);
  }
  CHECK(get_seed(get_op(2)) == 7);
  CHECK(get_op(6) == AttentionAttrs{});
  reference::Tensors const values = run_whole(graph);
  CHECK(values[1].values != values[3].values);

  CHECK(make() == graph);
  CHECK(require_value(simplify(graph)) == graph);
  CHECK(Json(graph).get<Graph>() == graph);
  // As in the files of a release that gave every node seed 0.
  Json unseeded = graph;
  unseeded["nodes"][1]["op"]["seed"] = unseeded["nodes"][3]["op"]["seed"] = 0;
  CHECK(unseeded.get<Graph>() == graph);
}

TEST_CASE("a graph prints, compares, hashes and has JSON") {
  auto const make = [](double offset) {
    Graph graph;
    TensorId const x = require_value(graph.add_input("x", whole("f32[8, 3]")));
    TensorId const y = require_value(graph.add("fc", LinearAttrs{2, false}, {x}));
    TensorId const c = require_value(graph.add_constant("c", whole("f32[2]"), {offset, -HUGE_VAL}));
    TensorId const z = require_value(graph.add("z", ElementBinaryAttrs{BinaryOp::MAX}, {y, c}));
    require_value(graph.add_output(
        require_value(graph.add_node("halves", SplitAttrs{1, {1, 1}}, {z}, {"a", "b"}, {"left"}))[1]));
    return graph;
  };
  Graph const graph = make(1);
  CHECK(fmt::format("{}", graph) ==
        "x: f32[8, 3] = input\n"
        "fc.weight: f32[2, 3] = weight\n"
        "fc: f32[8, 2] = linear(out_channels=2, use_bias=false) x, fc.weight\n"
        "c: f32[2] = constant\n"
        "z: f32[8, 2] = element_binary(function=max) fc, c\n"
        "a: f32[8, 1], b: f32[8, 1] = split(dim=1, sizes=[1,1]) z\n"
        "b:output: f32[8, 1] = output b\n");
  CHECK(graph == make(1));
  CHECK(graph != make(2));
  CHECK(std::hash<Graph>{}(graph) == std::hash<Graph>{}(make(1)));
  CHECK(std::hash<Graph>{}(graph) != std::hash<Graph>{}(make(2)));

  Json const json = require_value(parse_json(dump_json(graph)));
  CHECK(json.get<Graph>() == graph);
  auto const read_changed = [&](std::string const& pointer, Json const& value) {
    Json changed = json;
    changed[Json::json_pointer{pointer}] = value;
    return read_json<Graph>(changed);
  };
  check_refused(read_changed("/nodes/2/inputs/0", 4), "no tensor 4");
  check_refused(read_changed("/nodes/2/outputs/0", 99), "'fc'");
  check_refused(read_changed("/nodes/0/op", write_json(Operator{})), "'x'");
  check_refused(read_changed("/nodes/5/inputs", Json::array()), "'b:output'");
  check_refused(read_changed("/tensors/2/shape/dims/0", 9), "'fc'");
  check_refused(read_changed("/tensors/2/producer", 77), "'fc'");
  check_refused(read_changed("/constant_steps/0/values", {1}), ErrorCode::INVALID_SHAPE, "do not fill");
}

}  // namespace shardwise::test
