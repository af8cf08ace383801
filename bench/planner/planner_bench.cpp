// Plans networks that are built operator by operator, as the ONNX reader leaves them.

#include <benchmark/benchmark.h>
#include <sys/resource.h>

#include <cmath>

#include <shardwise/graph/precision.h>
#include <shardwise/planner/files.h>
#include <shardwise/planner/search.h>
#include <shardwise/planner/step.h>
#include <shardwise/report/plan.h>

namespace shardwise {
namespace {

using enum BinaryOp;

struct Network {
  Graph graph;

  TensorId add(Operator const& op, std::vector<TensorId> const& inputs) {
    return graph.add(std::to_string(graph.nodes().size()), op, inputs).value();
  }
  TensorId map(UnaryOp function, TensorId x) { return add(ElementUnaryAttrs{function}, {x}); }
  TensorId combine(BinaryOp function, TensorId a, TensorId b) {
    return add(ElementBinaryAttrs{function}, {a, b});
  }
  TensorId linear(TensorId x, std::int64_t channels) { return add(LinearAttrs{channels, false}, {x}); }

  TensorId conv(TensorId x, std::int64_t channels, std::int64_t kernel, std::int64_t stride = 1) {
    Padding const same{kernel / 2, kernel / 2};
    return map(UnaryOp::RELU, add(Conv2DAttrs{.out_channels = channels,
                                              .kernel = {kernel, kernel},
                                              .stride = {stride, stride},
                                              .padding = {same, same},
                                              .use_bias = true},
                                  {x}));
  }

  TensorId pool(TensorId x, std::int64_t stride) {
    return add(Pool2DAttrs{.kernel = {3, 3}, .stride = {stride, stride}, .padding = {{{1, 1}, {1, 1}}}}, {x});
  }

  Graph classify(TensorId x) {
    graph.add_output(linear(add(ReduceAttrs{ReduceOp::MEAN, {2, 3}}, {x}), 1000)).value();
    return std::move(graph);
  }
};

Graph make_googlenet(std::int64_t batch) {
  // The channels of each inception block's convolutions; zeros stand for a pool.
  constexpr std::array<std::array<std::int64_t, 6>, 11> BLOCKS{{{64, 96, 128, 16, 32, 32},
                                                                {128, 128, 192, 32, 96, 64},
                                                                {},
                                                                {192, 96, 208, 16, 48, 64},
                                                                {160, 112, 224, 24, 64, 64},
                                                                {128, 128, 256, 24, 64, 64},
                                                                {112, 144, 288, 32, 64, 64},
                                                                {256, 160, 320, 32, 128, 128},
                                                                {},
                                                                {256, 160, 320, 32, 128, 128},
                                                                {384, 192, 384, 48, 128, 128}}};
  Network net;
  TensorId x = net.pool(net.conv(net.graph.add_input("x", {{batch, 3, 224, 224}}).value(), 64, 7, 2), 2);
  x = net.pool(net.conv(net.conv(x, 64, 1), 192, 3), 2);
  for (auto const& block : BLOCKS) {
    x = block[0] == 0 ? net.pool(x, 2)
                      : net.add(ConcatAttrs{1},
                                {net.conv(x, block[0], 1), net.conv(net.conv(x, block[1], 1), block[2], 3),
                                 net.conv(net.conv(x, block[3], 1), block[4], 3),
                                 net.conv(net.pool(x, 1), block[5], 1)});
  }
  return net.classify(x);
}

Graph make_densenet(std::int64_t batch) {
  Network net;
  auto const activate = [&](TensorId x) { return net.map(UnaryOp::RELU, net.add(BatchNormAttrs{}, {x})); };
  TensorId x = net.conv(net.graph.add_input("x", {{batch, 3, 224, 224}}).value(), 64, 7, 2);
  for (int const layers : {6, 12, 24, 16}) {
    std::vector<TensorId> features{x = net.pool(x, 2)};
    for (int layer = 0; layer < layers; ++layer) {
      features.push_back(net.conv(net.conv(activate(x), 128, 1), 32, 3));
      x = net.add(ConcatAttrs{1}, features);
    }
    x = layers == 16 ? activate(x) : net.conv(activate(x), net.graph.tensors()[x].shape.dims[1] / 2, 1);
  }
  return net.classify(x);
}

struct LlamaSizes {
  int layers;
  std::int64_t width;
  std::int64_t inner;
};

constexpr LlamaSizes LLAMA3_8B{32, 4096, 14336};
constexpr LlamaSizes LLAMA3_70B{80, 8192, 28672};
constexpr LlamaSizes LLAMA3_405B{126, 16384, 53248};
/// It has 25,000 nodes, and few choices for each.
constexpr LlamaSizes THIN_LLAMA{500, 1024, 1024};

/// With its loss, in mixed precision.
Graph make_llama(LlamaSizes const& sizes, std::int64_t batch) {
  constexpr std::int64_t TOKENS = 8192;
  constexpr std::int64_t WORDS = 128256;
  constexpr std::int64_t KEY_WIDTH = 1024;
  Network net;
  TensorId const table = net.graph.add_constant("rotary", {{TOKENS, 128}}).value();
  auto const normalise = [&](TensorId x) { return net.add(RmsNormAttrs{{2}}, {x}); };
  auto const to_heads = [&](TensorId x, std::int64_t width) {
    return net.add(TransposeAttrs{{0, 2, 1, 3}},
                   {net.add(ReshapeAttrs{{batch, TOKENS, -1, 128}}, {net.linear(x, width)})});
  };
  auto const rotate = [&](TensorId x) {
    TensorId const turned = net.add(
        ConcatAttrs{3},
        {net.map(UnaryOp::NEG, net.add(SliceAttrs{3, 64, 128}, {x})), net.add(SliceAttrs{3, 0, 64}, {x})});
    return net.combine(ADD, net.combine(MUL, x, table), net.combine(MUL, turned, table));
  };
  auto const add_tokens = [&](std::string const& name) {
    return net.graph.add_input(name, {{batch, TOKENS}, DataType::I64}).value();
  };

  TensorId const labels = add_tokens("labels");
  TensorId x = net.add(EmbeddingAttrs{WORDS, sizes.width}, {add_tokens("ids")});
  for (int layer = 0; layer < sizes.layers; ++layer) {
    TensorId y = normalise(x);
    y = net.add(AttentionAttrs{true},
                {rotate(to_heads(y, sizes.width)), rotate(to_heads(y, KEY_WIDTH)), to_heads(y, KEY_WIDTH)});
    x = net.combine(
        ADD, x, net.linear(net.add(FlatAttrs{2}, {net.add(TransposeAttrs{{0, 2, 1, 3}}, {y})}), sizes.width));
    y = normalise(x);
    TensorId const gate = net.map(UnaryOp::SILU, net.linear(y, sizes.inner));
    x = net.combine(ADD, x, net.linear(net.combine(MUL, gate, net.linear(y, sizes.inner)), sizes.width));
  }
  x = net.add(ReshapeAttrs{{-1, WORDS}}, {net.linear(normalise(x), WORDS)});
  net.graph.add_output(net.add(CrossEntropyAttrs{}, {x, net.add(ReshapeAttrs{{-1}}, {labels})})).value();
  return use_mixed_precision(net.graph, DataType::BF16).value();
}

/// On machines of 8 H100s.
void plan(benchmark::State& state, Graph const& graph, std::int64_t machines, Recipe const& recipe = {}) {
  Cluster const cluster = make_cluster("h100_80g", machines).value();
  for ([[maybe_unused]] auto const iteration : state) {
    Plan const found = find_plan(graph, cluster, {.recipe = recipe}).value();
    state.counters["gap_percent"] =
        std::round(1e4 * (1 - *found.lower_bound_seconds / found.step_seconds())) / 100;
  }
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  state.counters["nodes"] = static_cast<double>(graph.nodes().size());
  state.counters["process_peak_MiB"] = static_cast<double>(usage.ru_maxrss) / 1024;
}

/// Each is found once, when a benchmark first asks for it.
Plan const& get_small_plan() {
  static Plan const plan = [] {
    Network net;
    TensorId const x = net.conv(net.graph.add_input("x", {{64, 3, 224, 224}}).value(), 64, 7, 2);
    return find_plan(net.classify(x), make_cluster("h100_80g", 1).value()).value();
  }();
  return plan;
}

Plan const& get_large_plan() {
  static Plan const plan =
      find_plan(make_llama(LLAMA3_405B, 256), make_cluster("h100_80g", 128).value()).value();
  return plan;
}

Plan const& get_deep_plan() {
  static Plan const plan = find_plan(make_llama(THIN_LLAMA, 8), make_cluster("h100_80g", 1).value()).value();
  return plan;
}

using PlanGetter = Plan const& (*)();

void repeat(benchmark::State& state, Plan const& plan, auto const& call) {
  for ([[maybe_unused]] auto const iteration : state) {
    auto result = call();
    benchmark::DoNotOptimize(result);
  }
  state.counters["nodes"] = static_cast<double>(plan.nodes.size());
}

void time_find_plan(benchmark::State& state, PlanGetter get_plan) {
  Plan const& plan = get_plan();
  repeat(state, plan, [&] { return find_plan(get_whole_graph(plan), plan.cluster).value(); });
}

void time_replan(benchmark::State& state, PlanGetter get_plan) {
  Plan const& plan = get_plan();
  repeat(state, plan, [&] { return replan(plan, get_whole_graph(plan)).value(); });
}

void time_price_plan(benchmark::State& state, PlanGetter get_plan) {
  Plan const& plan = get_plan();
  repeat(state, plan, [&] {
    return price_plan(get_whole_graph(plan), plan.cluster, get_strategy(plan), plan.schedule).value();
  });
}

void time_get_step(benchmark::State& state, PlanGetter get_plan) {
  Plan const& plan = get_plan();
  repeat(state, plan, [&] { return get_step(plan).value(); });
}

void time_write_plan(benchmark::State& state, PlanGetter get_plan) {
  Plan const& plan = get_plan();
  repeat(state, plan, [&] { return write_plan(plan); });
}

/// What `shardwise check` does: it reads, validates and prices.
void time_read_plan(benchmark::State& state, PlanGetter get_plan) {
  std::string const text = write_plan(get_plan());
  repeat(state, get_plan(), [&] { return read_plan(text).value().value(); });
  state.counters["file_MB"] = static_cast<double>(text.size()) / 1e6;
}

void time_report_plan(benchmark::State& state, PlanGetter get_plan) {
  Plan const& plan = get_plan();
  repeat(state, plan, [&] { return report::report_plan(plan); });
}

void time_make_page(benchmark::State& state, PlanGetter get_plan) {
  Plan const& plan = get_plan();
  repeat(state, plan, [&] { return report::make_page(plan, ""); });
}

void time_read_cluster(benchmark::State& state) {
  for ([[maybe_unused]] auto const iteration : state) {
    Cluster cluster = read_cluster(R"({"machines": 4, "device": "h100_80g"})").value();
    benchmark::DoNotOptimize(cluster);
  }
}

/// With so many pins.
void time_read_recipe(benchmark::State& state) {
  std::string text = R"({"tensor": 8, "pins": {)";
  for (std::int64_t pin = 0; pin < state.range(); ++pin) {
    text += (pin == 0 ? "\"layers." : ", \"layers.") + std::to_string(pin) + R"(.*": "[Shard(0)]")";
  }
  text += "}}";
  for ([[maybe_unused]] auto const iteration : state) {
    Recipe recipe = read_recipe(text).value();
    benchmark::DoNotOptimize(recipe);
  }
}

// Roughly by memory, because the process's peak only grows.
BENCHMARK_CAPTURE(plan, llama_8b_on_8, make_llama(LLAMA3_8B, 16), 1);
BENCHMARK_CAPTURE(plan, llama_8b_on_64, make_llama(LLAMA3_8B, 64), 8);
BENCHMARK_CAPTURE(plan, googlenet_on_64, make_googlenet(512), 8);
BENCHMARK_CAPTURE(plan, densenet_on_8, make_densenet(512), 1);
BENCHMARK_CAPTURE(plan, llama_70b_on_256_by_recipe, make_llama(LLAMA3_70B, 64), 32,
                  {.data = 32, .tensor = 8, .zero_stage = 3, .recompute = Recompute::FULL});
BENCHMARK_CAPTURE(plan, llama_70b_on_256, make_llama(LLAMA3_70B, 64), 32);
BENCHMARK_CAPTURE(plan, llama_405b_on_1024, make_llama(LLAMA3_405B, 256), 128);

#define BENCHMARK_PLANS(function)                          \
  BENCHMARK_CAPTURE(function, small, get_small_plan);      \
  BENCHMARK_CAPTURE(function, llama_405b, get_large_plan); \
  BENCHMARK_CAPTURE(function, deep, get_deep_plan)

// `plan` has the search for the 405B.
BENCHMARK_CAPTURE(time_find_plan, small, get_small_plan);
BENCHMARK_CAPTURE(time_find_plan, deep, get_deep_plan);
BENCHMARK_PLANS(time_replan);
BENCHMARK_PLANS(time_price_plan);
BENCHMARK_PLANS(time_get_step);
BENCHMARK_PLANS(time_write_plan);
BENCHMARK_PLANS(time_read_plan);
BENCHMARK_PLANS(time_report_plan);
BENCHMARK_PLANS(time_make_page);
BENCHMARK(time_read_cluster);
BENCHMARK(time_read_recipe)->Arg(0)->Arg(10'000);

}  // namespace
}  // namespace shardwise
