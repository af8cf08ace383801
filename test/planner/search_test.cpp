#include <random>
#include <utility>

#include <shardwise/planner/files.h>

#include "planner/helpers.h"
#include "planner/options.h"
#include "support/property.h"
#include "support/random_operators.h"

namespace shardwise::test {
namespace {

Graph draw_graph(int operators) {
  Graph graph;
  std::int64_t const width = draw(2, 6);
  std::vector<TensorId> made{require_value(graph.add_input("x", {{draw(1, 6), width}, DataType::F32}))};
  TensorId const weight = require_value(graph.add_weight("w", {{width, width}, DataType::F32}));
  for (int index = 0; index < operators; ++index) {
    std::string const name = "n" + std::to_string(index);
    TensorId const other = made[draw(0, index)];
    int const kind = index == 0 ? 0 : draw_int(0, 3);
    made.push_back(require_value(
        kind == 0   ? graph.add(name, LinearAttrs{width, false}, {made.back(), weight})
        : kind == 1 ? graph.add(name, SoftmaxAttrs{draw(0, 1)}, {made.back()})
                    : graph.add(name, ElementBinaryAttrs{kind == 2 ? BinaryOp::ADD : BinaryOp::MAX},
                                {made.back(), other})));
  }
  require_value(graph.add_output(made.back()));
  return graph;
}

std::vector<Baseline> price_every_strategy(Graph const& graph, Cluster const& cluster) {
  auto const options = list_options(graph, get_mesh(cluster));
  std::size_t count = 1;
  for (auto const& of_node : options) {
    count *= of_node.size();
  }
  if (count > 4000) {
    discard_case();
  }
  std::vector<Baseline> costs;
  for (std::size_t number = 0; number < count; ++number) {
    Strategy strategy;
    for (std::size_t rest = number; auto const& of_node : options) {
      strategy.push_back(of_node[rest % of_node.size()]);
      rest /= of_node.size();
    }
    Plan const plan = price_plan(graph, cluster, strategy).value();
    costs.push_back({plan.step_seconds(), plan.peak_bytes()});
  }
  return costs;
}

Graph read_example(std::string const& name, OnnxOptions const& options) {
  return require_value(read_onnx(read_source_file("examples/" + name), options)).graph;
}

Cluster read_eight_gpus() {
  return require_value(read_cluster(read_source_file("examples/8_gpus.json")));
}

}  // namespace

TEST_CASE("the search equals brute force, at every memory limit") {
  check_property("search equals brute force", 30, [] {
    Cluster cluster = make_cluster(draw_from<Mesh>({{2}, {3}, {1, 2}, {2, 2}}),
                                   {draw_from({1.0, 10.0, 100.0}), 1000, 1 << 30});
    Graph const graph = draw_graph(get_mesh(cluster) == Mesh{2, 2} ? 1 : draw_int(2, 3));
    std::vector<Baseline> costs = price_every_strategy(graph, cluster);
    std::sort(costs.begin(), costs.end(), [](Baseline a, Baseline b) {
      return std::pair{a.peak_bytes, a.step_seconds} < std::pair{b.peak_bytes, b.step_seconds};
    });
    cluster.device.memory_bytes = costs[0].peak_bytes - 1;
    Planned<Plan> const refused = find_plan(graph, cluster);
    PROPERTY_REQUIRE(!refused && refused.error().code == ErrorCode::DOES_NOT_FIT);
    PROPERTY_REQUIRE(refused.error().least_bytes == static_cast<double>(costs[0].peak_bytes));

    double correct = HUGE_VAL;
    for (Baseline const& cost : costs) {
      correct = std::min(correct, cost.step_seconds);
      if (std::exchange(cluster.device.memory_bytes, cost.peak_bytes) != cost.peak_bytes) {
        Plan const plan = find_plan(graph, cluster).value();
        PROPERTY_REQUIRE(plan.peak_bytes() <= cost.peak_bytes);
        PROPERTY_REQUIRE(plan.step_seconds() == doctest::Approx(correct).epsilon(1e-9));
        PROPERTY_REQUIRE(plan.lower_bound_seconds.value() == doctest::Approx(correct).epsilon(1e-9));
      }
    }
  });
}

TEST_CASE("the search and price_plan agree on every operator, on odd meshes and in the least memory") {
  check_property("every operator", 300, [] {
    Application const application = draw_application();
    Cluster cluster = make_cluster(draw_from<Mesh>({{1}, {3}, {6}, {2, 2}, {3, 1, 2}}));
    Graph graph;
    std::vector<TensorId> inputs;
    for (TensorShape const& shape : application.inputs) {
      inputs.push_back(require_value(graph.add_source(draw_from({NodeRole::INPUT, NodeRole::WEIGHT}),
                                                      "x" + std::to_string(inputs.size()), shape)));
    }
    std::vector<std::string> names(get_signature(application.op, application.inputs).value().output_count());
    for (std::size_t index = 0; index < names.size(); ++index) {
      names[index] = "y" + std::to_string(index);
    }
    require_value(graph.add_output(require_value(graph.add_node("y", application.op, inputs, names))[0]));
    require_value(graph.add_input("more than a byte", whole("f32[1]")));

    // A strategy names a layout by its inputs alone.
    auto options = list_options(graph, get_mesh(cluster))[inputs.size()];
    std::sort(options.begin(), options.end());
    PROPERTY_REQUIRE(std::adjacent_find(options.begin(), options.end()) == options.end());

    cluster.device.memory_bytes = 1;
    Planned<Plan> const refused = find_plan(graph, cluster);
    PROPERTY_REQUIRE(!refused && refused.error().code == ErrorCode::DOES_NOT_FIT);
    auto const least = static_cast<std::int64_t>(refused.error().least_bytes.value());
    for (std::int64_t const limit : {least, MAX_DEVICE_BYTES}) {
      cluster.device.memory_bytes = limit;
      double searched = 0;
      Plan const plan =
          find_plan(
              graph, cluster,
              {.on_progress =
                   [&](SearchProgress const& progress) { searched = progress.best_seconds.value_or(0); }})
              .value();
      PROPERTY_REQUIRE(plan.peak_bytes() >= least && plan.peak_bytes() <= limit);
      PROPERTY_REQUIRE(plan.step_seconds() == doctest::Approx(searched).epsilon(1e-9));
      PROPERTY_REQUIRE(read_plan(write_plan(plan)).value().value().step_seconds() == plan.step_seconds());
    }
  });
}

TEST_CASE("attention is split by heads, with no transfer between the projections") {
  Plan const plan =
      require_plan(find_plan(read_example("transformer.onnx", {{{"batch", 1}}}), read_eight_gpus()));
  Graph const& graph = plan.graph;
  int attentions = 0;
  for (int softmax = 0; softmax < std::ssize(plan.nodes); ++softmax) {
    if (!std::holds_alternative<SoftmaxAttrs>(graph.nodes()[softmax].op)) {
      continue;
    }
    ++attentions;
    CHECK(*get_parallel_shape(plan.nodes[softmax].layout.outputs[0]) == parallel("f32[1, 32/8, 1024, 1024]"));
    int last = softmax;
    while (!std::holds_alternative<LinearAttrs>(graph.nodes()[last].op)) {
      ++last;
    }
    // Back from the output projection to those of the queries, keys and values.
    int projections = 0;
    for (std::vector pending{last}; !pending.empty();) {
      int const node = pending.back();
      pending.pop_back();
      if (node == NO_NODE || is_weight(graph.nodes()[node].role)) {
        continue;
      }
      if (node != last && std::holds_alternative<LinearAttrs>(graph.nodes()[node].op)) {
        ++projections;
        CHECK(plan.nodes[node].split == "out_channels/8");
        continue;
      }
      CHECK(std::none_of(plan.transfers.begin(), plan.transfers.end(), [&](Transfer const& transfer) {
        return transfer.consumer == node && node != last;
      }));
      for (TensorId const id : graph.nodes()[node].inputs) {
        pending.push_back(graph.tensors()[id].producer);
      }
    }
    CHECK(projections >= 3);
    // It may gather the heads instead of reducing its output.
    CHECK(plan.nodes[last].split.ends_with("_channels/8"));
  }
  CHECK(attentions == 4);
}

TEST_CASE("one huge image is split in space") {
  Plan const plan = require_plan(find_plan(
      read_example("cnn.onnx", {{{"batch", 1}, {"height", 8192}, {"width", 8192}}}), read_eight_gpus()));
  CHECK(plan.cost.time.halos > 0);
  CHECK((!plan.data_parallel || plan.data_parallel->step_seconds > 4 * plan.step_seconds()));
}

TEST_CASE("data parallelism") {
  Graph const graph = read_example("transformer.onnx", {{{"batch", 64}}});
  Cluster cluster = read_eight_gpus();
  Plan const roomy = require_plan(find_plan(graph, cluster));
  Baseline const baseline = roomy.data_parallel.value();
  CHECK(roomy.step_seconds() <= baseline.step_seconds * (1 + 1e-12));
  CHECK(baseline.peak_bytes > 16 * 930'000'000LL);

  SUBCASE("gives way to sharded weights when memory is short") {
    cluster.device.memory_bytes = baseline.peak_bytes / 5 * 3;
    Plan const tight = require_plan(find_plan(graph, cluster));
    CHECK(!tight.data_parallel);
    CHECK(tight.cost.memory.optimizer < 8 * 930e6 / 4);
    CHECK(tight.lower_bound_seconds.value() >= 0.98 * tight.step_seconds());
    CHECK(write_plan(tight) == write_plan(require_plan(find_plan(graph, cluster))));
  }
  SUBCASE("is the plan on one device") {
    Plan const alone = require_plan(find_plan(graph, make_cluster({1, 1}, {1e12, 1e12, MAX_DEVICE_BYTES})));
    CHECK(alone.data_parallel.value().step_seconds == doctest::Approx(alone.step_seconds()));
  }
}

TEST_CASE("a refusal says whether it is proven") {
  // Too wide to eliminate, and no layout spares every node a second piece of what it reads.
  std::mt19937 random{1};
  Graph graph;
  std::vector<TensorId> made{require_value(graph.add_weight("w", whole("f32[6, 6]")))};
  for (int index = 1; index < 150; ++index) {
    std::string const name = "n" + std::to_string(index);
    TensorId other = made[random() % made.size()];
    if (random() % 2 == 1) {
      other = require_value(graph.add(name + ".t", TransposeAttrs{{1, 0}}, {other}));
    }
    made.push_back(require_value(graph.add(name, ElementBinaryAttrs{BinaryOp::MAX}, {made.back(), other})));
  }
  require_value(graph.add_output(made.back()));

  Planned<Plan> const hopeless = find_plan(graph, make_cluster({3}, {10, 1000, 1}));
  REQUIRE(!hopeless);
  CHECK(hopeless.error().message.starts_with("No plan fits."));

  Cluster const tight =
      make_cluster({3}, {10, 1000, static_cast<std::int64_t>(hopeless.error().least_bytes.value()) - 1});
  Planned<Plan> const hurried = find_plan(graph, tight, {.max_work = 0});
  REQUIRE(!hurried);
  CHECK(hurried.error().message.starts_with("The search reached its limit"));
  CHECK(require_plan(find_plan(graph, tight, {.max_work = 3e7})).peak_bytes() <= tight.device.memory_bytes);
}

TEST_CASE("the search's limits") {
  CHECK(find_plan({}, make_cluster({2})).error().code == ErrorCode::INVALID_SHAPE);
  CHECK(find_plan(make_layer("f32[4, 4]", NoopAttrs{}), make_cluster({0})).error().code ==
        ErrorCode::INVALID_ATTRS);
  CHECK(find_plan(make_layer("f32[1073741824, 1073741824]", NoopAttrs{}), make_cluster({2})).error().code ==
        ErrorCode::TOO_LARGE);

  Graph wide;
  TensorId x = require_value(wide.add_input("x", whole("f32[8, 8, 8, 8, 8, 8, 8, 400]")));
  for (int index = 0; index < 300; ++index) {
    x = require_value(wide.add("slice" + std::to_string(index), SliceAttrs{7, 0, -1}, {x}));
  }
  require_value(wide.add_output(x));
  CHECK(find_plan(wide, make_cluster({2, 2, 2})).error().code == ErrorCode::TOO_LARGE);
}

TEST_CASE("progress ends with a bound on the plan") {
  SearchProgress last;
  Plan const plan =
      require_plan(find_plan(make_layer("f32[4, 4]", LinearAttrs{4, true}), make_cluster({2}),
                             {.on_progress = [&](SearchProgress const& progress) { last = progress; }}));
  CHECK(last.priced_fraction == 1);
  CHECK(last.best_seconds.value() == doctest::Approx(plan.step_seconds()));
  CHECK(last.lower_bound_seconds == doctest::Approx(plan.step_seconds()));
}

}  // namespace shardwise::test
