#include "planner/random_plans.h"

namespace shardwise::test {
namespace {

using doctest::Approx;

Placements const COPY{Placement::copy()};
Placements const SUM{Placement::sum()};
Placements const ROWS{Placement::shard(0)};
Placements const COLUMNS{Placement::shard(1)};

/// Maps `x` to its first column, and states the facts that it is given.
struct FirstColumnAttrs {
  Reading reading = Reading::ALL;
  GradientSource gradient_source = GradientSource::INPUTS;
  bool is_view = false;

  bool operator==(FirstColumnAttrs const&) const = default;

  Status describe(InputShapes inputs, Signature& signature) const {
    Axis const rows = signature.carried("rows", inputs[0].size(0));
    signature.input("x", inputs[0].dtype()) = {rows, signature.whole("columns", inputs[0].size(1))};
    signature.output("y", inputs[0].dtype()) = {rows};
    signature.inputs[0].reading = reading;
    signature.gradient_source = gradient_source;
    signature.is_view = is_view;
    return {};
  }
};

/// What the forward pass leaves for the backward pass, beside the weights and their state.
DeviceMemory add_up_nodes(Plan const& plan) {
  DeviceMemory sum;
  for (PlannedNode const& node : plan.nodes) {
    for_each_field<DeviceMemory>(
        [&](auto const& field) { sum.*field.member += node.cost.memory.*field.member; });
  }
  return sum;
}

}  // namespace

TEST_CASE("the cost of a linear layer on four devices") {
  Graph const graph = make_layer("f32[8, 16]", LinearAttrs{32, false});
  Cluster const cluster = make_cluster({4});
  constexpr double WEIGHT = 32 * 16 * 4;
  constexpr double OUTPUT = 8 * 32 * 4;
  // The input needs no gradient, so the backward pass is one product.
  constexpr double COMPUTE = 2 * (2 * 8 * 16 * 32 / 4.0) / 10;

  SUBCASE("data parallel") {
    Plan const plan = require_plan(price_plan(graph, cluster, {{ROWS}, {COPY}, {ROWS, COPY}, {ROWS}}));
    CHECK(plan.transfers.empty());
    CHECK(plan.cost.time.compute == Approx(COMPUTE));
    // Nothing is left to hide the all-reduce, but for packing its buffer.
    CHECK(plan.cost.time.gradient_reduction == Approx(4 + 6 * WEIGHT / 4 / 100));
    CHECK(plan.cost.time.optimizer == Approx(20 * WEIGHT / 1000));
    CHECK(plan.cost.memory == DeviceMemory{.weights = WEIGHT,
                                           .gradients = WEIGHT,
                                           .optimizer = 2 * WEIGHT,
                                           .activations = OUTPUT / 4,
                                           .buffers = WEIGHT});
    CHECK(plan.nodes[1].gradient_reduction.steps.at(0).collective == Collective::ALL_REDUCE);
  }
  SUBCASE("sharded weights and optimiser state") {
    Plan const plan = require_plan(price_plan(graph, cluster, {{ROWS}, {ROWS}, {ROWS, COPY}, {ROWS}}));
    REQUIRE(plan.transfers.size() == 1);
    CHECK(plan.transfers[0].forward.steps.at(0).collective == Collective::ALL_GATHER);
    CHECK(plan.transfers[0].backward.steps.at(0).collective == Collective::REDUCE_SCATTER);
    CHECK(plan.cost.time.weight_transfers == Approx(2 + 3 * WEIGHT / 4 / 100));
    CHECK(plan.cost.time.gradient_reduction == Approx(2 + 3 * WEIGHT / 4 / 100));
    // The whole gradient is there beside its part and a term of that, until its reduction ends.
    CHECK(plan.peak_bytes() == 3 * WEIGHT / 4 + WEIGHT + 2 * WEIGHT / 4 + OUTPUT / 4);
  }
  SUBCASE("split by input channels") {
    Plan const plan =
        require_plan(price_plan(graph, cluster, {{COLUMNS}, {COLUMNS}, {COLUMNS, COLUMNS}, {ROWS}}));
    CHECK(plan.cost.time.gradient_reduction == 0);
    CHECK(plan.cost.time.activation_transfers ==
          Approx(2 * (2 + 3 * OUTPUT / 4 / 100) + (OUTPUT / 4 + OUTPUT) / 1000));
  }
  SUBCASE("bound by memory traffic") {
    Plan const plan = require_plan(
        price_plan(graph, make_cluster({4}, {1e9, 1, 1 << 30}), {{ROWS}, {COPY}, {ROWS, COPY}, {ROWS}}));
    CHECK(plan.cost.time.compute == Approx(2 * (2 * 16 * 4 + WEIGHT + OUTPUT / 4)));
  }
  SUBCASE("refusals") {
    CHECK(price_plan(graph, cluster, {{ROWS}, {COPY}, {ROWS, ROWS}, {ROWS}}).error().node == "y");
    CHECK(price_plan(graph, cluster, {{ROWS}, {SUM}, {ROWS, COPY}, {ROWS}}).error().node == "y.weight");
    CHECK(price_plan(graph, cluster, {{ROWS}, {COPY}, {ROWS, COPY}, {SUM}}).error().node == "y:output");
    CHECK(price_plan(graph, cluster, {{ROWS}, {COPY}, {ROWS}, {ROWS}}).error().node == "y");
    CHECK(price_plan(graph, cluster, {}).error().code == ErrorCode::INVALID_SHAPE);
    CHECK(price_plan(graph, {}, {}).error().code == ErrorCode::INVALID_ATTRS);
  }
}

TEST_CASE("a halo costs one exchange of its width") {
  Placements const height{Placement::shard(2)};
  Graph const graph = make_layer(
      "f32[1, 2, 16, 5]", Conv2DAttrs{.out_channels = 1, .kernel = {3, 3}, .padding = {{{1, 1}, {1, 1}}}});
  Plan const plan =
      require_plan(price_plan(graph, make_cluster({4}), {{height}, {COPY}, {height, COPY}, {height}}));
  CHECK(plan.cost.time.halos == Approx(1 + 2 * (2 * 5 * 4) / 100.0));
}

TEST_CASE("a piece is copied to join its halo, and its gradient is added to zeros") {
  Cluster cluster = make_cluster({4});
  cluster.device.copies_for_halos = true;
  auto const price = [&](NodeRole role, std::int64_t stride) {
    Network net;
    TensorId const x = require_value(net.graph.add_source(role, "x", whole("f32[1, 5, 16]")));
    Operator const pool = Pool1DAttrs{
        .pool_type = PoolOp::SUM, .kernel = {2}, .stride = {stride}, .padding = {{{0, 2 - stride}}}};
    Strategy const by_length(3, {Placements{Placement::shard(2)}});
    return require_plan(price_plan(net.finish(net.add(pool, {x})), cluster, by_length)).cost.time.halos;
  };
  // A piece has 80 bytes, and its halo 20.
  double const message = 1 + 20 / 100.0;
  CHECK(price(NodeRole::INPUT, 1) == Approx(message + 2 * 100 / 1000.0));
  CHECK(price(NodeRole::WEIGHT, 1) == Approx(2 * message + (2 * 100 + 80 + 3 * 100) / 1000.0));
  // Without a halo, the forward pass reads the piece where it lies.
  CHECK(price(NodeRole::INPUT, 2) == 0);
  CHECK(price(NodeRole::WEIGHT, 2) == Approx((80 + 3 * 80) / 1000.0));
}

TEST_CASE("only convolutions take their own efficiency") {
  auto const get_slowdown = [](Graph const& graph) {
    ClusterDevice const slow{.flops_per_second = 10,
                             .memory_bytes_per_second = 1000,
                             .memory_bytes = 1 << 30,
                             .convolution_efficiency = 0.5};
    return price_alone(graph, {}, slow).cost.time.compute / price_alone(graph).cost.time.compute;
  };
  CHECK(get_slowdown(make_layer("f32[1, 4, 8]", Conv1DAttrs{.out_channels = 4, .kernel = {3}})) == Approx(2));
  CHECK(get_slowdown(make_layer("f32[4, 4]", LinearAttrs{4, false})) == 1);
  CHECK(get_slowdown(make_layer("f32[1, 4, 8]", Pool1DAttrs{.kernel = {3}, .stride = {1}})) == 1);
}

TEST_CASE("a halo that wraps around costs as much as any other, and again for a gradient") {
  Network net;
  TensorId const table = require_value(net.graph.add_weight("table", whole("f32[16, 5]")));
  Plan const plan = require_plan(
      price_plan(net.finish(net.add(RollAttrs{0, 3}, {table})), make_cluster({4}), Strategy(3, {ROWS})));
  CHECK(plan.cost.time.halos == Approx(2 * (1 + 3 * 5 * 4 / 100.0)));
}

TEST_CASE("every input that the windows slide over has a halo") {
  Network net;
  Operator const unpool = MaxUnpool1DAttrs{.kernel = {3}, .stride = {2}};
  Graph const graph =
      net.finish(net.add(unpool, {net.input(whole("f32[1, 5, 8]")), net.input(whole("i64[1, 5, 8]"))}));
  Placements const length{Placement::shard(2)};
  Plan const plan =
      require_plan(price_plan(graph, make_cluster({2}), {{length}, {length}, {length, length}, {length}}));
  // Output 8 is the first piece's, and input 4 reaches it.
  CHECK(plan.cost.time.halos == Approx(1 + 5 * (4 + 8) / 100.0));
}

TEST_CASE("an exchange costs one collective along the axes that split its statistic") {
  auto const price = [](NodeRole role, std::int64_t rows, Placements const& placements) {
    Network net;
    TensorId const x = require_value(net.graph.add_source(role, "x", {{rows, 16}}));
    return require_plan(price_plan(net.finish(net.add(SoftmaxAttrs{1}, {x})), make_cluster({2, 4}),
                                   Strategy(3, {placements})))
        .cost.time.exchanges;
  };
  Placements const second{Placement::shard(0), Placement::shard(1)};
  // A maximum and a sum for each row forward, and one sum backward.
  CHECK(price(NodeRole::INPUT, 6, second) == Approx(2 + 3 * 3 * 8 / 200.0));
  CHECK(price(NodeRole::WEIGHT, 6, second) == Approx(4 + 3 * 3 * (8 + 4) / 200.0));
  CHECK(price(NodeRole::INPUT, 6, Placements::filled(2, Placement::shard(1))) ==
        Approx(1 + 2 + 7 * 6 * 8 / 200.0));
  CHECK(price(NodeRole::INPUT, 8, Placements::filled(2, Placement::shard(0))) == 0);
  // A large one is quicker to all-reduce than to gather.
  CHECK(price(NodeRole::INPUT, 2000, second) == Approx(4 + 6 * 1000 * 8 / 4.0 / 200));
}

TEST_CASE("an uneven cut costs what its largest piece does") {
  auto const price = [](std::string_view input) {
    return require_plan(price_plan(make_layer(input, LinearAttrs{32, false}), make_cluster({4}),
                                   {{ROWS}, {COPY}, {ROWS, COPY}, {ROWS}}))
        .cost;
  };
  CHECK(price("f32[9, 16]") == price("f32[12, 16]"));
}

TEST_CASE("what a device keeps") {
  Graph graph;
  TensorId const x = require_value(graph.add_input("x", whole("f32[4, 8]")));
  TensorId const frozen =
      require_value(graph.add_source(NodeRole::FROZEN_WEIGHT, "frozen", whole("f32[8, 8]")));
  TensorId const tied = require_value(graph.add_weight("tied", whole("f32[8, 8]")));
  TensorId y = require_value(graph.add("a", LinearAttrs{8, false}, {x, frozen}));
  y = require_value(graph.add("b", LinearAttrs{8, false}, {y, tied}));
  y = require_value(graph.add("relu", ElementUnaryAttrs{UnaryOp::RELU}, {y}));
  y = require_value(graph.add("view", ReshapeAttrs{{2, 2, 8}}, {y}));
  require_value(graph.add_output(require_value(graph.add("c", LinearAttrs{8, false}, {y, tied}))));

  DeviceMemory const memory = add_up_nodes(price_alone(graph));
  CHECK(memory.weights == 2 * 256);
  CHECK(memory.gradients == 256);
  CHECK(memory.optimizer == 2 * 256);
  // Those of a, of the ReLU, which keeps its result, and of c. The frozen layer needs nothing of the input.
  CHECK(memory.activations == 3 * 128);
}

TEST_CASE("an activation keeps as much whether it is fused or a node of its own") {
  auto const get_kept = [](std::optional<Activation> fused, Operator const& own, Operator const& reader) {
    Graph graph;
    TensorId y = require_value(graph.add_input("x", whole("f32[4, 8]")));
    y = require_value(
        graph.add("a", LinearAttrs{.out_channels = 8, .use_bias = false, .activation = fused}, {y}));
    y = require_value(graph.add("b", own, {y}));
    require_value(graph.add_output(require_value(graph.add("c", reader, {y}))));
    return add_up_nodes(price_alone(graph)).activations / 128;
  };
  auto const check_kept = [&](Activation const& activation, UnaryOp function, Operator const& reader,
                              double correct) {
    CAPTURE(activation);
    CHECK(get_kept({}, ElementUnaryAttrs{function}, reader) == correct);
    CHECK(get_kept({}, ActivationAttrs{activation}, reader) == correct);
    CHECK(get_kept(activation, NoopAttrs{}, reader) == correct);
  };
  // Beside the input and the output: a scale keeps nothing, and a linear layer the activation's result.
  check_kept(Activation::relu(), UnaryOp::RELU, ScaleAttrs{2}, 3);
  check_kept(Activation::tanh(), UnaryOp::TANH, LinearAttrs{8, false}, 3);
  check_kept(Activation::gelu(), UnaryOp::GELU, ScaleAttrs{2}, 3);
  check_kept(Activation::gelu(), UnaryOp::GELU, LinearAttrs{8, false}, 4);
}

TEST_CASE("a custom operator's facts set its price") {
  constexpr double X = 4 * 8 * 4;
  constexpr double Y = 4 * 4;
  // The time of the operator, and the bytes that are kept of its input and its output.
  auto const price = [](FirstColumnAttrs const& attrs) {
    Graph graph;
    TensorId const x = require_value(
        graph.add("x", ScaleAttrs{2}, {require_value(graph.add_weight("w", whole("f32[4, 8]")))}));
    TensorId const y = require_value(graph.add("y", CustomOperator{"first_column", attrs}, {x}));
    require_value(graph.add_output(require_value(graph.add("z", ScaleAttrs{2}, {y}))));
    Plan const plan = price_alone(graph, {}, {1e21, 1, 1 << 30});
    return std::vector{plan.nodes[2].cost.time.compute, plan.nodes[1].cost.memory.activations,
                       plan.nodes[2].cost.memory.activations};
  };
  CHECK(price({}) == std::vector{3 * X + 2 * Y, X, 0.0});
  CHECK(price({.reading = Reading::SAMPLE}) == std::vector{X + 4 * Y, X, 0.0});
  CHECK(price({.reading = Reading::NOTHING}) == std::vector{Y, 0.0, 0.0});
  CHECK(price({.gradient_source = GradientSource::OUTPUT}) == std::vector{2 * X + 3 * Y, 0.0, Y});
  CHECK(price({.gradient_source = GradientSource::NOTHING}) == std::vector{2 * (X + Y), 0.0, 0.0});
  CHECK(price({.is_view = true}) == std::vector{0.0, 0.0, 0.0});
}

TEST_CASE("a kernel's time follows from the device's figures") {
  // Two products of 8,192 operations, each of which touches 896 elements.
  auto const get_seconds = [](std::string_view input, ClusterDevice device) {
    device.memory_bytes = 1 << 30;
    return price_alone(make_layer(input, LinearAttrs{32, false}), {}, device).cost.time.compute / 2;
  };
  ClusterDevice device{.flops_per_second = 64, .memory_bytes_per_second = 896, .f16_flops_per_second = 512};
  CHECK(get_seconds("f32[8, 16]", device) == 128);
  CHECK(get_seconds("f64[8, 16]", device) == 128);
  CHECK(get_seconds("bf16[8, 16]", device) == 16);
  device.launch_seconds = 3;
  device.product_efficiency = 0.5;
  device.memory_efficiency = 0.25;
  device.stall_share = 0.5;
  CHECK(get_seconds("f32[8, 16]", device) == 3 + 256 + 0.5 * 16);
  device.rereads_per_operation = 896.0 / 8192;
  CHECK(get_seconds("f32[8, 16]", device) == 3 + 256 + 0.5 * 32);
}

TEST_CASE("attention has its own efficiency, and its backward pass makes the scores again") {
  Network net;
  TensorId const x = require_value(net.graph.add_weight("x", whole("f32[1, 2, 8, 4]")));
  Graph const graph = net.finish(net.add(AttentionAttrs{}, {x, x, x}));
  ClusterDevice const device{.flops_per_second = 1,
                             .memory_bytes_per_second = 1e20,
                             .memory_bytes = 1 << 30,
                             .attention_efficiency = 0.5};
  double const operations =
      get_operation_count(AttentionAttrs{}, std::vector(3, parallel("f32[1, 2, 8, 4]"))).value();
  CHECK(price_alone(graph, {.forward_only = true}, device).step_seconds() == Approx(2 * operations));
  CHECK(price_alone(graph, {}, device).step_seconds() == Approx(3.5 * 2 * operations));
}

TEST_CASE("a fused chain of elementwise operators touches memory only at its ends") {
  Network net;
  TensorId x = net.input(whole("f32[5, 50]"));
  for (UnaryOp const function : {UnaryOp::EXP, UnaryOp::SIN, UnaryOp::RELU}) {
    x = net.add(ElementUnaryAttrs{function}, {x});
  }
  Graph const graph = net.finish(x);
  ClusterDevice const device{.flops_per_second = 1e20,
                             .memory_bytes_per_second = 1000,
                             .memory_bytes = 1 << 30,
                             .launch_seconds = 10};
  CHECK(price_alone(graph, {}, device).step_seconds() == Approx(3 * (10 + 2)));
  CHECK(price_alone(graph, {.fused_elementwise = true}, device).step_seconds() == Approx(10 + 2));
}

TEST_CASE("on its own, an operator is less efficient, and one with a statistic takes two passes") {
  ClusterDevice const device{.flops_per_second = 1e20,
                             .memory_bytes_per_second = 1000,
                             .memory_bytes = 1 << 30,
                             .unfused_efficiency = 0.5};
  Graph const softmax = make_layer("f32[5, 50]", SoftmaxAttrs{1});
  CHECK(price_alone(softmax, {.fused_elementwise = true}, device).step_seconds() == Approx(2));
  CHECK(price_alone(softmax, {}, device).step_seconds() == Approx(8));
  CHECK(price_alone(make_layer("f32[5, 50]", ScaleAttrs{2}), {}, device).step_seconds() == Approx(4));
}

TEST_CASE("each optimiser has its state, its passes over memory and its temporaries") {
  constexpr double WEIGHT = 100 * 100 * 4;
  auto const check_optimizer = [&](Schedule const& schedule, double passes, double held) {
    Plan const plan = price_alone(make_layer("f32[1, 100]", LinearAttrs{100, false}), schedule);
    CHECK(plan.cost.time.optimizer == Approx(passes * WEIGHT / 1000));
    CHECK(plan.cost.memory.total() == Approx(held * WEIGHT).epsilon(0.02));
  };
  check_optimizer({}, 20, 5);
  check_optimizer({.fused_elementwise = true}, 7, 4);
  check_optimizer({.optimizer = Optimizer::SGD}, 3, 2);
  check_optimizer({.optimizer = Optimizer::SGD_MOMENTUM}, 8, 3);
  check_optimizer({.forward_only = true}, 0, 1);
}

TEST_CASE("the reshard table has the times of the reshard plans") {
  TensorShape const tensor = whole("f32[12, 7]");
  Cluster const cluster = make_cluster({2, 3, 2});
  for (Mesh const& mesh : {Mesh{2, 3, 2}, Mesh{4, 1, 3}}) {
    ReshardTable table = ReshardTable::create(tensor, mesh, get_links(cluster)).value();
    std::vector<OperatorLayout> const layouts = get_valid_layouts(NoopAttrs{}, {&tensor, 1}, mesh).value();
    for (OperatorLayout const& from : layouts) {
      for (OperatorLayout const& to : layouts) {
        MeshLayout const target = get_gradient_layout(to.inputs[0]);
        CHECK(table.get_seconds(table.find(from.inputs[0].placements).value(),
                                table.find(target.placements).value()) ==
              Approx(get_reshard_plan(from.inputs[0], target, get_links(cluster)).value().seconds)
                  .epsilon(1e-12));
      }
    }
  }
}

}  // namespace shardwise::test
