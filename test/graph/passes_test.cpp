#include <shardwise/graph/passes.h>

#include "graph/building.h"

namespace shardwise::test {
namespace {

/// With views that cancel, a node on constants, and a branch that nothing reads.
Graph make_wasteful_graph() {
  Graph graph;
  auto const add = [&](std::string const& name, Operator const& op, std::vector<TensorId> const& inputs) {
    return require_value(graph.add(name, op, inputs));
  };
  TensorId const w = require_value(graph.add_weight("w", whole("f32[6]")));
  TensorId const x = require_value(graph.add_input("x", whole("f32[2, 3]")));
  add("dead", LinearAttrs{4, true}, {x});
  require_value(graph.add_constant("unread", whole("f32[2]")));
  TensorId const c = require_value(graph.add_constant("c", whole("f32[1]"), {4}));
  TensorId y = add("there", TransposeAttrs{{1, 0}}, {x});
  y = add("flat", ReshapeAttrs{{6}}, {add("back", TransposeAttrs{{1, 0}}, {y})});
  y = add("sum", ElementBinaryAttrs{BinaryOp::ADD}, {y, add("root", ElementUnaryAttrs{UnaryOp::SQRT}, {c})});
  require_value(graph.add_output(add("y", ElementBinaryAttrs{BinaryOp::MUL}, {y, w}), "out"));
  return graph;
}

std::string list_names(Graph const& graph) {
  std::string names;
  for (GraphTensor const& tensor : graph.tensors()) {
    names += tensor.name + ' ';
  }
  return names;
}

/// `log(softmax(x))`, as one operator.
RewriteRule fuse_log_softmax(Graph const& graph) {
  return [&graph](GraphBuilder& builder, GraphNode const& node,
                  GraphValues const& values) -> Parsed<std::optional<Replacement>> {
    int const producer = graph.tensors()[node.inputs[0]].producer;
    if (node.op != ElementUnaryAttrs{UnaryOp::LOG} || graph.nodes()[producer].op != SoftmaxAttrs{1}) {
      return std::nullopt;
    }
    SHARDWISE_ASSIGN(GraphValues const outputs,
                     builder.apply_all(SoftmaxAttrs{1, true}, {values[graph.nodes()[producer].inputs[0]]}));
    return Replacement{outputs, {producer}};
  };
}

}  // namespace

TEST_CASE("dead nodes, weights and constants are removed") {
  Graph const graph = require_value(remove_dead_nodes(make_wasteful_graph()));
  CHECK(list_names(graph) == "x there back flat c root sum w y out ");
  CHECK(graph.constant_steps().size() == 1);
  CHECK(require_value(remove_dead_nodes(graph)) == graph);
}

TEST_CASE("simplifying folds constants and fuses views, and keeps the result") {
  Graph const graph = require_value(simplify(make_wasteful_graph()));
  CHECK(list_names(graph) == "x flat root sum w y out ");
  CHECK(graph.constant_steps() == std::vector{ConstantStep{ConstantKind::VALUES, whole("f32[1]"), {2}}});
  CHECK(run_whole(graph).back().values ==
        run_whole(require_value(remove_dead_nodes(make_wasteful_graph()))).back().values);
  CHECK(require_value(simplify(graph)) == graph);
}

TEST_CASE("simplifying keeps how large constants are made") {
  Model model;
  GraphValue const stored = require_value(model.builder.make_stored(whole("f32[2000]"), "key"));
  GraphValue const filled = require_value(model.builder.make_filled(whole("f32[2000]"), 3));
  Graph const graph = model.finish(model.apply(WhereAttrs{}, {model.causal_mask(2000), stored, filled}));
  CHECK(require_value(simplify(graph)) == graph);
}

TEST_CASE("a pattern's replacement takes over its names") {
  Model model;
  GraphValue const p = model.label(model.apply(SoftmaxAttrs{1}, {model.input("x", "f32[2, 3]")}), "p");
  Graph const graph = model.finish(model.label(model.apply(ElementUnaryAttrs{UnaryOp::LOG}, {p}), "y"));
  CHECK(find_readers(graph) == std::vector<std::vector<int>>{{1}, {2}, {3}, {}});

  Graph const fused = require_value(rewrite(graph, fuse_log_softmax(graph)));
  CHECK(list_names(fused) == "x y y:output ");
  CHECK(fused.nodes()[1].covers == std::vector<std::string>{"p", "y"});
  CHECK(reference::get_difference(run_whole(fused).back(), run_whole(graph).back()) < reference::TOLERANCE);

  // A node of the pattern that something else reads stays, with its own.
  Graph const shared = model.finish(p);
  Graph const kept = require_value(rewrite(shared, fuse_log_softmax(shared)));
  CHECK(list_names(kept) == "x p y y:output p:output ");
  CHECK(kept.nodes()[1].covers == std::vector<std::string>{"p"});
  CHECK(kept.nodes()[2].covers == std::vector<std::string>{"y"});
}

TEST_CASE("a replacement that does not fit is refused") {
  Graph const graph = make_wasteful_graph();
  auto const replace = [&](TensorId by, std::vector<int> const& absorbed) {
    return rewrite(graph, [&](GraphBuilder& /*builder*/, GraphNode const& node, GraphValues const& values) {
      return node.name == "back" ? std::optional{Replacement{{values[by]}, absorbed}} : std::nullopt;
    });
  };
  CHECK(replace(1, {}));
  check_refused(replace(0, {}), ErrorCode::INVALID_SHAPE, "'back': its replacement's outputs differ");
  check_refused(replace(1, {99}), ErrorCode::INVALID_ATTRS, "no earlier node");
}

}  // namespace shardwise::test
