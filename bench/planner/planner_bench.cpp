// Plans networks that are built operator by operator, as the ONNX reader leaves them.

#include <benchmark/benchmark.h>
#include <sys/resource.h>

#include <cmath>

#include <shardwise/planner/search.h>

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

/// Llama-7B has 32 layers.
Graph make_llama(int layers) {
  Network net;
  TensorId const table = net.graph.add_constant("rotary", {{512, 128}}).value();
  TensorId const mask = net.graph.add_constant("mask", {{512, 512}}).value();
  auto const normalise = [&](TensorId x) {
    TensorId const mean = net.add(ReduceAttrs{ReduceOp::MEAN, {2}, true}, {net.map(UnaryOp::SQUARE, x)});
    TensorId const root = net.map(UnaryOp::SQRT, net.add(ElementScalarAttrs{ADD, 0x1p-20}, {mean}));
    TensorId const scaled = net.combine(MUL, x, net.map(UnaryOp::RECIPROCAL, root));
    return net.combine(MUL, scaled, net.graph.add_weight("scale" + std::to_string(x), {{4096}}).value());
  };
  auto const to_heads = [&](TensorId x) {
    return net.add(TransposeAttrs{{0, 2, 1, 3}},
                   {net.add(ReshapeAttrs{{8, 512, 32, 128}}, {net.linear(x, 4096)})});
  };
  auto const rotate = [&](TensorId x) {
    TensorId const turned = net.add(
        ConcatAttrs{3},
        {net.map(UnaryOp::NEG, net.add(SliceAttrs{3, 64, 128}, {x})), net.add(SliceAttrs{3, 0, 64}, {x})});
    return net.add(ScaleAttrs{0.3},
                   {net.combine(ADD, net.combine(MUL, x, table), net.combine(MUL, turned, table))});
  };

  TensorId x =
      net.add(EmbeddingAttrs{32000, 4096}, {net.graph.add_input("x", {{8, 512}, DataType::I64}).value()});
  for (int layer = 0; layer < layers; ++layer) {
    TensorId y = normalise(x);
    TensorId const scores =
        net.add(BatchMatmulAttrs{},
                {rotate(to_heads(y)), net.add(TransposeAttrs{{0, 1, 3, 2}}, {rotate(to_heads(y))})});
    y = net.add(BatchMatmulAttrs{}, {net.add(SoftmaxAttrs{}, {net.combine(ADD, scores, mask)}), to_heads(y)});
    x = net.combine(ADD, x,
                    net.linear(net.add(FlatAttrs{2}, {net.add(TransposeAttrs{{0, 2, 1, 3}}, {y})}), 4096));
    y = normalise(x);
    TensorId const gate = net.linear(y, 11008);
    y = net.combine(MUL, net.combine(MUL, gate, net.map(UnaryOp::SIGMOID, gate)), net.linear(y, 11008));
    x = net.combine(ADD, x, net.linear(y, 4096));
  }
  net.graph.add_output(net.linear(normalise(x), 32000)).value();
  return std::move(net.graph);
}

/// The last axis is within a machine, the one before it between machines, and any others between racks.
Cluster make_cluster(Mesh const& mesh, double gigabytes = 80) {
  constexpr std::array<Link, 3> LINKS{{{450e9, 3e-6}, {50e9, 10e-6}, {12.5e9, 20e-6}}};
  Cluster cluster{.device = {400e12, 3e12, static_cast<std::int64_t>(gigabytes * 1e9)}};
  for (int axis = 0; axis < mesh.size(); ++axis) {
    Link const link = LINKS[std::min(mesh.size() - 1 - axis, 2)];
    cluster.mesh.push_back({std::to_string(axis), mesh[axis], link.bytes_per_second, link.latency_seconds});
  }
  return cluster;
}

void plan(benchmark::State& state, Graph const& graph, Cluster const& cluster) {
  for ([[maybe_unused]] auto const iteration : state) {
    Plan const found = find_plan(graph, cluster).value();
    state.counters["gap_percent"] =
        std::round(1e4 * (1 - *found.lower_bound_seconds / found.step_seconds())) / 100;
  }
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  state.counters["nodes"] = static_cast<double>(graph.nodes().size());
  state.counters["process_peak_MiB"] = static_cast<double>(usage.ru_maxrss) / 1024;
}

// Roughly by memory, because the process's peak only grows.
BENCHMARK_CAPTURE(plan, googlenet_8x8, make_googlenet(512), make_cluster({8, 8}));
BENCHMARK_CAPTURE(plan, densenet_8, make_densenet(512), make_cluster({8}));
BENCHMARK_CAPTURE(plan, llama_8, make_llama(32), make_cluster({8}));
BENCHMARK_CAPTURE(plan, llama_8x8, make_llama(32), make_cluster({8, 8}));
BENCHMARK_CAPTURE(plan, llama_8x8_short_of_memory, make_llama(32), make_cluster({8, 8}, 6));
BENCHMARK_CAPTURE(plan, llama_ten_times_as_deep_8x8, make_llama(320), make_cluster({8, 8}, 800));
BENCHMARK_CAPTURE(plan, llama_six_axes_of_2, make_llama(32), make_cluster(Mesh::filled(6, 2)));
BENCHMARK_CAPTURE(plan, llama_2x4x8, make_llama(32), make_cluster({2, 4, 8}));
BENCHMARK_CAPTURE(plan, googlenet_2x4x8, make_googlenet(512), make_cluster({2, 4, 8}));

}  // namespace
}  // namespace shardwise
