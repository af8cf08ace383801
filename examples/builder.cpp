// Builds masked attention scores as a front end would, and evaluates a corner of the mask.

#include <cmath>
#include <iostream>

#include <shardwise/graph/evaluate.h>
#include <shardwise/graph/idioms.h>

using namespace shardwise;

constexpr std::int64_t LENGTH = 1 << 20;

Parsed<Graph> make_scores() {
  GraphBuilder builder;
  SHARDWISE_ASSIGN(GraphValue const q, builder.add_input("q", {{LENGTH, 64}, DataType::F32}));
  SHARDWISE_ASSIGN(GraphValue const k, builder.add_input("k", {{64, LENGTH}, DataType::F32}));

  SHARDWISE_ASSIGN(GraphValue const columns, builder.make_range(LENGTH, DataType::I64));
  SHARDWISE_ASSIGN(GraphValue const rows, builder.reshape(columns, {LENGTH, 1}));
  SHARDWISE_ASSIGN(GraphValue mask, apply_binary(builder, BinaryOp::LESS_EQUAL, columns, rows));
  SHARDWISE_ASSIGN(mask, builder.label(mask, "mask"));

  builder.begin_node("scores");
  SHARDWISE_ASSIGN(GraphValue const scores, apply_matmul(builder, q, k));
  builder.begin_node("masked");
  SHARDWISE_ASSIGN(GraphValue const never, builder.make_filled({{}, DataType::F32}, -HUGE_VAL));
  SHARDWISE_ASSIGN(GraphValue const masked, builder.apply(WhereAttrs{}, {mask, scores, never}));
  SHARDWISE_TRY(builder.add_output(masked, "result"));
  return builder.finish();
}

int main() {
  Parsed<Graph> const graph = make_scores();
  if (!graph) {
    std::cerr << graph.error() << '\n';
    return 1;
  }
  std::cout << *graph;

  TensorId const mask = graph->nodes().end()[-2].inputs[0];
  Range const last_two{LENGTH - 2, LENGTH};
  Parsed<reference::Tensor> const corner = evaluate_constant_piece(*graph, mask, {last_two, last_two});
  return corner && corner->values == std::vector<double>{1, 0, 1, 1} ? 0 : 1;
}
