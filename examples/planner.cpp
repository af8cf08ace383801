// Builds a small network in C++, and plans it for eight GPUs on slow links.

#include <iostream>

#include <shardwise/planner/search.h>

using namespace shardwise;

Parsed<Graph> make_network() {
  Graph graph;
  SHARDWISE_ASSIGN(TensorId x, graph.add_input("x", {{256, 4096}, DataType::F32}));
  SHARDWISE_ASSIGN(x, graph.add("up", LinearAttrs{.out_channels = 16384, .use_bias = true}, {x}));
  SHARDWISE_ASSIGN(x, graph.add("gelu", ElementUnaryAttrs{UnaryOp::GELU}, {x}));
  SHARDWISE_ASSIGN(x, graph.add("down", LinearAttrs{.out_channels = 4096, .use_bias = true}, {x}));
  SHARDWISE_TRY(graph.add_output(x));
  return graph;
}

int main() {
  Parsed<Graph> const graph = make_network();
  if (!graph) {
    std::cerr << graph.error() << '\n';
    return 1;
  }

  Cluster const cluster{
      .mesh = {{.name = "node", .size = 8, .bytes_per_second = 12.5e9, .latency_seconds = 20e-6}},
      .device = {.flops_per_second = 400e12, .memory_bytes_per_second = 3e12, .memory_bytes = 80'000'000'000},
  };
  Planned<Plan> const plan = find_plan(*graph, cluster);
  if (!plan) {
    std::cerr << plan.error().message << '\n';
    return 1;
  }
  for (std::size_t node = 0; node < plan->nodes.size(); ++node) {
    std::cout << graph->nodes()[node].name << ": " << plan->nodes[node].split << '\n';
  }
  return plan->data_parallel && plan->step_seconds() < plan->data_parallel->step_seconds ? 0 : 1;
}
