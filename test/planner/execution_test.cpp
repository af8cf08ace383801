#include <shardwise/reference/pieces.h>

#include "planner/helpers.h"

namespace shardwise::test {
namespace {

using reference::Spread;

/// Runs each node task by task and each transfer step by step, and compares every tensor with one device's.
void check_execution(Plan const& plan) {
  Graph const& graph = plan.graph;
  reference::Tensors const correct = run_whole(graph);
  reference::Random random{1};
  std::vector<Spread> held(graph.tensors().size());
  auto transfer = plan.transfers.begin();
  for (int index = 0; index < std::ssize(plan.nodes); ++index) {
    GraphNode const& node = graph.nodes()[index];
    OperatorLayout const& layout = plan.nodes[index].layout;
    CAPTURE(node.name);
    if (is_source(node.role)) {
      held[node.outputs[0]] = reference::spread(correct[node.outputs[0]], layout.outputs[0], random);
      continue;
    }
    std::vector<Spread> inputs;
    for (TensorId const id : node.inputs) {
      bool const is_constant = graph.tensors()[id].producer == NO_NODE;
      inputs.push_back(is_constant ? reference::spread(correct[id], layout.inputs[inputs.size()], random)
                                   : held[id]);
    }
    for (; transfer != plan.transfers.end() && transfer->consumer == index; ++transfer) {
      inputs[transfer->input] =
          reference::run_reshard(transfer->forward, transfer->from, inputs[transfer->input]).value();
    }
    std::vector<Spread> const outputs = reference::run_layout(node.op, layout, inputs).value();
    for (std::size_t output = 0; output < outputs.size(); ++output) {
      reference::Tensor const& wanted = correct[node.outputs[output]];
      held[node.outputs[output]] = outputs[output];
      REQUIRE(reference::get_difference(reference::assemble(outputs[output], wanted.shape).value(), wanted) <
              reference::TOLERANCE);
    }
  }
}

Graph make_cnn() {
  constexpr std::array<Padding, 2> SAME{{{1, 1}, {1, 1}}};
  Graph graph;
  auto const add = [&](Operator const& op, std::vector<TensorId> const& inputs) {
    return require_value(graph.add(graph.get_unused_node_name("node"), op, inputs));
  };
  TensorId x = require_value(graph.add_input("x", whole("f32[1, 1, 24, 12]")));
  x = add(Conv2DAttrs{.out_channels = 2, .kernel = {3, 3}, .padding = SAME, .use_bias = true}, {x});
  TensorId const branch = add(Conv2DAttrs{.out_channels = 2, .kernel = {3, 3}, .padding = SAME},
                              {add(ElementUnaryAttrs{UnaryOp::RELU}, {x})});
  x = add(Pool2DAttrs{.kernel = {3, 3}, .stride = {2, 2}, .padding = SAME},
          {add(ElementBinaryAttrs{}, {x, branch})});
  require_value(graph.add_output(add(LinearAttrs{4, true}, {add(FlatAttrs{}, {x})})));
  return graph;
}

Graph read_transformer(std::string const& name) {
  return require_value(read_onnx(read_source_file("test/onnx/models/" + name + ".onnx"), {{{"batch", 2}}}))
      .graph;
}

}  // namespace

TEST_CASE("a planned CNN with halos equals the forward pass") {
  for (Mesh const& mesh : {Mesh{3}, Mesh{2, 2}, Mesh{2, 1, 3}}) {
    Plan const plan = require_plan(find_plan(make_cnn(), make_cluster(mesh)));
    CHECK(plan.cost.time.halos > 0);
    check_execution(plan);
  }
}

TEST_CASE("a planned transformer block equals the forward pass") {
  for (std::string const name : {"decoder_22", "encoder_17"}) {
    for (Mesh const& mesh : {Mesh{4}, Mesh{2, 2}, Mesh{3, 2}}) {
      Plan const plan = require_plan(find_plan(read_transformer(name), make_cluster(mesh)));
      CHECK(plan.cost.time.activation_transfers > 0);
      check_execution(plan);
    }
  }
}

TEST_CASE("any valid strategy equals the forward pass") {
  reference::Random random{1};
  for (Graph const& graph : {make_cnn(), read_transformer("decoder_16")}) {
    auto const options = list_options(graph, {2, 2});
    for (int trial = 0; trial < 5; ++trial) {
      Strategy strategy;
      for (auto const& of_node : options) {
        strategy.push_back(of_node[random() % of_node.size()]);
      }
      check_execution(require_plan(price_plan(graph, make_cluster({2, 2}), strategy)));
    }
  }
}

}  // namespace shardwise::test
