#include "graph/building.h"

namespace shardwise::test {

TEST_CASE("the builder alone makes causal attention, with batch and heads apart") {
  // As PyTorch spells it: [batch 2, sequence 40, heads 3 x 2] through matrix products of rank 2 and 3.
  Model model;
  GraphBuilder& builder = model.builder;
  GraphValue const x = model.input("x", "f32[2, 40, 6]");
  GraphValue const w = model.apply(TransposeAttrs{{1, 0}}, {model.weight("w", "f32[6, 6]")});
  model.weight("unused", "f32[6]");
  builder.begin_node("project");
  GraphValue q = model.label(require_value(apply_matmul(builder, model.reshape(x, {80, 6}), w)), "projected");
  q = model.apply(TransposeAttrs{{0, 2, 1, 3}}, {model.apply(ReshapeAttrs{{2, 40, -1, 2}}, {q})});
  builder.begin_node("scores");
  q = model.label(model.apply(FlatAttrs{0, 1}, {q}), "q");
  GraphValue const k = model.label(model.apply(TransposeAttrs{{0, 2, 1}}, {q}), "k");
  GraphValue y = model.label(require_value(apply_matmul(builder, q, k)), "scores");
  builder.begin_node("scale");
  GraphValue const root = model.apply(ElementUnaryAttrs{UnaryOp::SQRT}, {model.scalar(4)});
  y = model.label(model.binary(BinaryOp::DIV, y, root), "scaled");
  model.apply(ElementUnaryAttrs{UnaryOp::EXP}, {y});
  builder.begin_node("hide");
  GraphValue const mask = model.label(model.causal_mask(40), "mask");
  y = require_value(apply_unmerged(builder, WhereAttrs{}, {mask, y, model.scalar(-9)}));
  Graph const graph = model.finish(model.label(model.reshape(y, {2, 3, 40, 40}), "y"));

  std::string nodes;
  for (GraphNode const& node : graph.nodes()) {
    nodes += fmt::format("{} {} {}\n", get_type_name(node.op), graph.tensors()[node.outputs[0]].shape,
                         fmt::join(node.covers, " "));
  }
  CHECK(nodes ==
        "input f32[2, 40, 6] \n"
        "weight f32[6, 6] \n"
        "linear f32[2, 40, 6] projected\n"
        "reshape f32[2, 40, 3, 2] \n"
        "transpose f32[2, 3, 40, 2] q\n"
        "transpose f32[2, 3, 2, 40] k\n"
        "batch_matmul f32[2, 3, 40, 40] scores\n"
        "element_scalar f32[2, 3, 40, 40] scaled\n"
        "where f32[2, 3, 40, 40] y\n"
        "noop f32[2, 3, 40, 40] \n");

  reference::Tensors const values = run_whole(graph);
  auto const project = [&](Dims const& at, std::int64_t row, std::int64_t channel) {
    double sum = 0;
    for (std::int64_t in = 0; in < 6; ++in) {
      sum += values[0][{at[0], row, in}] * values[1][{2 * at[1] + channel, in}];
    }
    return sum;
  };
  auto const correct = reference::Tensor::generate(whole("f32[2, 3, 40, 40]"), [&](Dims const& at) {
    double const score =
        project(at, at[2], 0) * project(at, at[3], 0) + project(at, at[2], 1) * project(at, at[3], 1);
    return at[3] > at[2] ? -9 : score / 2;
  });
  CHECK(reference::get_difference(values.back(), correct) < reference::TOLERANCE);
}

TEST_CASE("small constants are folded in their own types") {
  Model model;
  GraphValue const third = model.binary(BinaryOp::DIV, model.scalar(1), model.scalar(3));
  CHECK(*third.values() == std::vector<double>{1.0F / 3});
  GraphValue const sizes = model.range(3, DataType::I64, 2, 3);
  CHECK(*model.apply(ReduceAttrs{ReduceOp::PROD, {0}, false}, {sizes}).values() == std::vector<double>{80});
  CHECK(model.range(MAX_FOLDED_ELEMENTS, DataType::I64).values() != nullptr);
  CHECK(model.range(MAX_FOLDED_ELEMENTS + 1, DataType::I64).values() == nullptr);
  CHECK(model.range(0, DataType::I64).is_empty());
  check_refused(model.builder.apply(GatherAttrs{0}, {sizes, sizes}), ErrorCode::INVALID_SHAPE, "index");
}

TEST_CASE("a random operator is a node, even on a constant") {
  Model model;
  CHECK(!model.apply(DropoutAttrs{0.5}, {model.range(4, DataType::F32)}).is_constant());
}

TEST_CASE("sources and outputs keep their names, and other names give way") {
  Model model;
  model.builder.begin_node("w");
  GraphValue y = model.label(model.apply(SoftmaxAttrs{0}, {model.input("x", "f32[2]")}), "loss");
  y = model.binary(BinaryOp::MUL, y, model.weight("w", "f32[2]"));
  REQUIRE(model.builder.add_output(y, "loss"));
  Graph const graph = model.finish(y);
  std::vector<std::string> names;
  for (GraphNode const& node : graph.nodes()) {
    names.push_back(node.name);
  }
  CHECK(names == std::vector<std::string>{"x", "w#3", "w", "w#4", "loss", "w#4:0:output"});
  CHECK(graph.nodes()[1].covers == std::vector<std::string>{"loss"});
  check_refused(model.builder.add_input("w", whole("f32[2]")), ErrorCode::INVALID_ATTRS, "has this name");
  check_refused(model.builder.add_output(y, "loss"), ErrorCode::INVALID_ATTRS, "has this name");
}

TEST_CASE("the builder refuses with a code and a node, and goes on") {
  using enum ErrorCode;
  Model model;
  GraphBuilder& builder = model.builder;
  GraphValue const x = model.input("x", "f32[2, 3]");
  builder.begin_node("layer");
  Error const error = builder.apply(SoftmaxAttrs{2}, {x}).error();
  CHECK(error.node == "layer");
  CHECK(error.refusal.value().problem == Problem::NO_SUCH_DIM);

  check_refused(builder.apply(LinearAttrs{4, true}, {x}), INVALID_SHAPE, "has 3 inputs, but got 1");
  check_refused(builder.apply(ReplicateAttrs{2}, {x}), INVALID_ATTRS, "parallel operators");
  check_refused(builder.apply(NoopAttrs{}, {GraphValue{}}), INVALID_ATTRS, "did not make");
  check_refused(builder.add_output(Model{}.input("x", "f32[2, 3]")), INVALID_ATTRS, "did not make");
  check_refused(builder.reshape(x, {4}), INVALID_SHAPE, "cannot be reshaped");
  check_refused(builder.reshape(x, {-2, -3}), INVALID_SHAPE, "negative size");
  check_refused(builder.transpose(x, {0, 0}), INVALID_ATTRS, "transpose");
  check_refused(builder.make_constant(whole("f32[2]"), {}), INVALID_SHAPE, "do not fill");
  check_refused(builder.make_filled({{1 << 30, 1 << 30}}, 0), TOO_LARGE, "2^52");
  check_refused(builder.add_input("e", {{0}}), INVALID_SHAPE, "empty");
  check_refused(builder.add_output(model.range(0, DataType::I64)), INVALID_SHAPE, "0");
  check_refused(apply_linear(builder, x, model.scalar(1)), INVALID_SHAPE, "is a matrix");
  GraphValue const side = model.label(require_value(builder.make_side_output(whole("f32[2]"))), "mean");
  check_refused(builder.add_output(model.reshape(side, {2, 1})), INVALID_ATTRS, "side output 'mean'");
  CHECK(to_string(model.finish(x)) == "x: f32[2, 3] = input\nx:output: f32[2, 3] = output x\n");
}

TEST_CASE("values print, and are equal where an operator would read the same") {
  Model model;
  GraphValue const x = model.input("x", "f32[3, 3]");
  GraphValue const swapped = model.apply(TransposeAttrs{{1, 0}}, {x});
  GraphValue const back = model.apply(TransposeAttrs{{1, 0}}, {swapped});
  CHECK(back == x);
  CHECK(std::hash<GraphValue>{}(back) == std::hash<GraphValue>{}(x));
  CHECK(swapped != x);
  CHECK(model.causal_mask(99) == model.causal_mask(99));
  CHECK(model.scalar(0.0) != model.scalar(-0.0));
  CHECK(fmt::format("{}; {}", x, model.scalar(1)) == "x: f32[3, 3]; constant f32[]");
}

}  // namespace shardwise::test
