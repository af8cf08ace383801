#include <shardwise/planner/trace.h>
#include <shardwise/report/plan.h>

#include "planner/networks.h"
#include "planner/random_plans.h"

namespace shardwise::test {
namespace {

Plan plan_by(Graph const& graph, Cluster const& cluster, Recipe const& recipe = {}) {
  return require_plan(find_plan(graph, cluster, {.recipe = recipe, .finds_baselines = false}));
}

void check_shows(std::string const& text, std::string const& part) {
  CHECK_MESSAGE(text.find(part) != std::string::npos, part, " is not in\n", text);
}

/// The first column of the summary's table of layers, with `|` after each row.
std::string list_layer_names(Plan const& plan) {
  std::string const summary = report::report_plan(plan);
  std::string names;
  std::size_t line = summary.find('\n', summary.find("\nLayers\n") + 8) + 1;
  for (; line < summary.size() && summary[line] == ' '; line = summary.find('\n', line) + 1) {
    names += summary.substr(line + 2, summary.find("  ", line + 4) - line - 2) + '|';
  }
  return names;
}

/// As an exporter leaves a model without its modules: only weights have telling names.
struct Exported : Network {
  TensorId weight(std::string const& path, Dims const& dims, NodeRole role = NodeRole::WEIGHT) {
    return require_value(graph.add_source(role, path + ".weight", {dims}));
  }
  TensorId linear(std::string const& path, TensorId x, std::int64_t width, NodeRole role = NodeRole::WEIGHT) {
    return add(LinearAttrs{width, false}, {x, weight(path, {width, graph.tensors()[x].shape.dims[1]}, role)});
  }
  TensorId norm(std::string const& path, TensorId x) {
    return add(RmsNormAttrs{{1}, true}, {x, weight(path, {8})});
  }

  /// Each layer ends in a norm, like the one before the first.
  Graph finish_encoder(int layers) {
    TensorId x = norm("stem.norm", input({{4, 8}}));
    for (int layer = 0; layer < layers; ++layer) {
      std::string const at = "layers." + std::to_string(layer);
      x = norm(at + ".norm", add(ElementBinaryAttrs{BinaryOp::ADD},
                                 {x, linear(at + ".down", linear(at + ".up", x, 32), 8)}));
    }
    return finish(x);
  }
};

}  // namespace

TEST_CASE("the summary opens with the strategy") {
  Cluster cluster = make_gpus({2, 4});
  cluster.mesh[0].name = "node";
  auto const describe = [&](Recipe const& recipe) {
    return report::describe_strategy(plan_by(make_decoder({}), cluster, recipe));
  };
  CHECK(describe({.data = 8, .zero_stage = 0}) == "Data parallel over 8");
  CHECK(describe({.data = 2, .tensor = 4, .zero_stage = 3, .micro_batch = 2, .recompute = Recompute::FULL}) ==
        "FSDP over 2 machines, tensor parallel over 4, 2 micro-batches, all 4 blocks recomputed");
  cluster.mesh[0].name = "socket";
  CHECK(
      describe(
          {.data = 2, .sequence = 4, .zero_stage = 1, .micro_batch = 1, .recompute = Recompute::SELECTIVE}) ==
      "ZeRO-1 over 2, sequence parallel with ZeRO-1 over 4, 4 micro-batches, elementwise results recomputed");
}

TEST_CASE("rates count the whole batch, and tokens only where there are any") {
  Plan plan =
      plan_by(make_decoder({.batch = 8, .tokens = 256}), make_gpus({2}), {.data = 2, .micro_batch = 2});
  plan.cost.time = {.compute = 0.1};
  check_shows(report::report_plan(plan), ": 20,500 tokens or 80 samples a second");
  plan = plan_by(make_layer("f32[8, 4, 4]", LinearAttrs{4, false}), make_gpus({2}));
  plan.cost.time = {.compute = 0.1};
  check_shows(report::report_plan(plan), ": 80 samples a second");
}

TEST_CASE("utilisation counts only the gradients that are computed") {
  // The device does nothing but multiply, at its full rate.
  for (NodeRole const role : {NodeRole::WEIGHT, NodeRole::FROZEN_WEIGHT}) {
    Exported net;
    TensorId const x = net.linear("base", net.linear("adapter", net.input({{8, 8}}), 8), 8, role);
    check_shows(report::report_plan(price_alone(net.finish(x), {}, {10, 1e20, 1 << 30})),
                " 100% utilisation");
  }
}

TEST_CASE("layers go by their modules, and blocks fold where those begin and end") {
  CHECK(list_layer_names(price_alone(Exported{}.finish_encoder(3))) ==
        "stem.norm|3 x layers.0-2|  up|  down|  norm|  other operators|");
  check_shows(list_layer_names(price_alone(make_decoder({}))),
              "|4 x layer0-3|  query|  key|  value|  (block)|  out|");
}

TEST_CASE("blocks that are planned otherwise do not fold together") {
  Graph const graph = make_decoder({.layers = 10});
  Schedule schedule;
  for (GraphNode const& node : graph.nodes()) {
    schedule.nodes.push_back({.recomputed = node.name.ends_with(".up") && (node.name[5] - '0') % 2 == 0});
  }
  std::string const names = list_layer_names(price_alone(graph, schedule, make_gpus({1}).device));
  check_shows(names, "|5 x layer0, 2, ..., 8, recomputed|");
  check_shows(names, "|5 x layer1, 3, ..., 9|");
}

TEST_CASE("a page grows neither with the repeats of a block, nor past its limit of rows") {
  ClusterDevice const device = make_gpus({1}).device;
  CHECK(
      report::make_page(price_alone(make_decoder({.layers = 80}), {.micro_batches = 8}, device), "").size() <
      60'000);
  Network net;
  TensorId x = net.input({{2}});
  for (int count = 0; count < 1200; ++count) {
    x = net.add(ElementUnaryAttrs{UnaryOp::SIN}, {x});
  }
  std::string const page = report::make_page(price_alone(net.finish(x)), "");
  CHECK(page.find("the first 1000 rows of 1202") != std::string::npos);
  CHECK(page.find("\"n1100\"") == std::string::npos);
}

TEST_CASE("a plan that does nothing has a report without infinities") {
  Network net;
  Plan const plan = price_alone(net.finish(net.input({{2}})));
  for (std::string const& text : {report::report_plan(plan), report::make_page(plan, "")}) {
    check_shows(text, "One device");
    CHECK(text.find("nan%") == std::string::npos);
    CHECK(text.find("inf") == std::string::npos);
  }
}

TEST_CASE("a trace adds up to the plan's time, and reaches its peak") {
  Graph const graph = make_tangled_network();
  check_property("traces", 20, [&] {
    Plan const plan = draw_plan(graph);
    Step const step = require_value(get_step(plan));
    StepTrace const trace = trace_step(step);
    // Spans may run on from one micro-batch into the next.
    auto const add_up = [&](std::vector<TraceSpan> const& spans, StepTime& time) {
      double end = 0;
      for (TraceSpan const& span : spans) {
        CHECK(span.begin >= std::exchange(end, span.end) - 1e-9 * trace.end);
        time.*span.part += span.end - span.begin;
        for (MicroBatchTrace const& one : trace.micro_batches) {
          time.*span.part += static_cast<double>(one.count - 1) *
                             std::max(0.0, std::min(span.end, one.end) - std::max(span.begin, one.begin));
        }
      }
    };
    StepTime time;
    add_up(trace.device, time);
    for_each_field<StepTime>([&](auto const& field) {
      CHECK(time.*field.member == doctest::Approx(plan.cost.time.*field.member));
    });

    StepTime background;
    for (LinkTrace const& link : trace.links) {
      add_up(link.spans, background);
    }
    double started = 0;
    for (Action const& action : step.actions) {
      if (action.kind == ActionKind::START_TRANSFER) {
        started += step.transfers[action.transfer].background_seconds *
                   static_cast<double>(action.occasion == Occasion::EVERY ? step.micro_batches : 1);
      }
    }
    CHECK(background.weight_transfers + background.gradient_reduction == doctest::Approx(started));

    auto const is_less = [](MemorySample const& a, MemorySample const& b) {
      return a.held.total() < b.held.total();
    };
    CHECK(std::max_element(trace.memory.begin(), trace.memory.end(), is_less)->held == plan.cost.memory);
    CHECK(!report::make_page(plan, "").empty());
  });
}

TEST_CASE("the summary and the page show a plan's exchanges") {
  Plan const plan = plan_by(make_layer("f32[1, 100000000]", SoftmaxAttrs{1}), make_cluster({2}));
  check_shows(report::report_plan(plan), "2 devices  8 B");
  check_shows(report::make_page(plan, ""), ">2 devices</td>");
}

TEST_CASE("the summary and the page say what trains, and which operators have no rule") {
  Network net;
  TensorId x = net.add(LinearAttrs{1000, true}, {net.input({{8, 16}})});
  x = net.add(OpaqueAttrs{"matrix_exp", {whole("f32[8, 1000]")}}, {x});
  net.graph.set_untrained({{"table", whole("f32[3, 4]"), "a buffer"}});
  Plan const plan = plan_by(net.finish(x), make_gpus({2}));
  for (std::string const& text : {report::report_plan(plan), report::make_page(plan, "")}) {
    check_shows(text, "17,000 parameters in 2 tensors");
    check_shows(text, "12 elements in 1 tensor (a buffer): table");
    CHECK(text.find("matrix_exp", text.find("Operators without a rule")) != std::string::npos);
  }
}

}  // namespace shardwise::test
