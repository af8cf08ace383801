// Reads, builds and rewrites a transformer that is spelled out as exporters leave it. Each benchmark's
// argument is the number of layers.

#include <benchmark/benchmark.h>
#include <fmt/format.h>
#include <onnx/defs/parser.h>
#include <onnx/shape_inference/implementation.h>

#include <cmath>

#include <shardwise/graph/blocks.h>
#include <shardwise/graph/idioms.h>
#include <shardwise/graph/json.h>
#include <shardwise/graph/micro_batches.h>
#include <shardwise/graph/onnx.h>
#include <shardwise/graph/passes.h>
#include <shardwise/graph/precision.h>
#include <shardwise/graph/recognize.h>

namespace shardwise {
namespace {

constexpr std::int64_t SEQUENCE = 2048;
constexpr std::int64_t FEATURES = 1024;

/// From `x{0}` to `x{1}`: a norm, causal attention and a gated layer.
constexpr std::string_view ONNX_LAYER = R"(
  s{0} = Mul(x{0}, x{0}) m{0} = ReduceMean<axes = [2]>(s{0}) e{0} = Add(m{0}, epsilon) r{0} = Sqrt(e{0})
  n{0} = Div(x{0}, r{0}) p{0} = MatMul(n{0}, w{0}) h{0} = Reshape(p{0}, heads)
  q{0} = Transpose<perm = [0, 2, 1, 3]>(h{0}) k{0} = Transpose<perm = [0, 2, 3, 1]>(h{0})
  d{0} = MatMul(q{0}, k{0}) b{0} = Add(d{0}, mask) a{0} = Softmax(b{0}) v{0} = MatMul(a{0}, q{0})
  t{0} = Transpose<perm = [0, 2, 1, 3]>(v{0}) l{0} = Reshape(t{0}, merged) o{0} = MatMul(l{0}, u{0})
  g{0} = Sigmoid(o{0}) f{0} = Mul(o{0}, g{0}) x{1} = Add(x{0}, f{0}))";

/// With external weights.
std::string export_transformer(std::int64_t layers) {
  std::string text = fmt::format(
      R"(<ir_version: 8, opset_import: ["" : 17]> g (float[8, {0}, {1}] x0) => (float[8, {0}, {1}] x{2})
      <float epsilon = {{0.00001}}, int64[4] heads = {{0, 0, 16, -1}}, int64[3] merged = {{0, 0, -1}},
       int64[2] square = {{{0}, {0}}}, int64 one = {{1}}> {{
      low = ConstantOfShape<value = float[1] {{-100000}}>(square) mask = Trilu(low, one))",
      SEQUENCE, FEATURES, layers);
  for (std::int64_t layer = 0; layer < layers; ++layer) {
    text += fmt::format(ONNX_LAYER, layer, layer + 1);
  }
  ONNX_NAMESPACE::ModelProto model;
  if (auto const status = ONNX_NAMESPACE::OnnxParser::Parse(model, (text + '}').c_str()); !status.IsOK()) {
    throw std::runtime_error{status.ErrorMessage()};
  }
  for (std::int64_t index = 0; index < 2 * layers; ++index) {
    ONNX_NAMESPACE::TensorProto& weight = *model.mutable_graph()->add_initializer();
    weight.set_name(fmt::format("{}{}", index % 2 == 0 ? 'w' : 'u', index / 2));
    weight.set_data_type(ONNX_NAMESPACE::TensorProto::FLOAT);
    weight.set_data_location(ONNX_NAMESPACE::TensorProto::EXTERNAL);
    weight.mutable_dims()->Resize(2, FEATURES);
  }
  return model.SerializeAsString();
}

/// The same model, as a front end hands it to a builder.
Graph build_transformer(std::int64_t layers) {
  using enum BinaryOp;
  GraphBuilder builder;
  auto const apply = [&](Operator const& op, GraphValues const& inputs) {
    return builder.apply(op, inputs).value();
  };
  auto const combine = [&](BinaryOp function, GraphValue const& a, GraphValue const& b) {
    return apply_binary(builder, function, a, b).value();
  };
  auto const multiply = [&](GraphValue const& a, GraphValue const& b) {
    return apply_matmul(builder, a, b).value();
  };
  auto const add_matrix = [&](std::string const& name) {
    return builder.add_weight(name, {{FEATURES, FEATURES}}).value();
  };
  auto const make_number = [&](double value) { return builder.make_filled({}, value).value(); };

  GraphValue const positions = builder.make_range(SEQUENCE, DataType::I64).value();
  GraphValue const is_later = combine(GREATER, positions, apply(ReshapeAttrs{{SEQUENCE, 1}}, {positions}));
  GraphValue const mask = apply(WhereAttrs{}, {is_later, make_number(-1e5), make_number(0)});
  GraphValue x = builder.add_input("x", {{8, SEQUENCE, FEATURES}}).value();
  for (std::int64_t layer = 0; layer < layers; ++layer) {
    std::string const module = fmt::format("layers.{}", layer);
    builder.begin_node(module, module);
    GraphValue const mean = apply(ReduceAttrs{ReduceOp::MEAN, {2}, true}, {combine(MUL, x, x)});
    GraphValue const root = apply(ElementUnaryAttrs{UnaryOp::SQRT}, {combine(ADD, mean, make_number(1e-5))});
    GraphValue const heads = apply(ReshapeAttrs{{8, SEQUENCE, 16, -1}},
                                   {multiply(combine(DIV, x, root), add_matrix(module + ".w"))});
    GraphValue const q = apply(TransposeAttrs{{0, 2, 1, 3}}, {heads});
    GraphValue const scores = combine(ADD, multiply(q, apply(TransposeAttrs{{0, 2, 3, 1}}, {heads})), mask);
    GraphValue const mixed =
        apply(TransposeAttrs{{0, 2, 1, 3}}, {multiply(apply(SoftmaxAttrs{}, {scores}), q)});
    GraphValue const y = multiply(apply(FlatAttrs{2}, {mixed}), add_matrix(module + ".u"));
    x = combine(ADD, x, combine(MUL, y, apply(ElementUnaryAttrs{UnaryOp::SIGMOID}, {y})));
  }
  return builder.add_output(x).and_then([&] { return builder.finish(); }).value();
}

template <typename Work>
void repeat_work(benchmark::State& state, Work const& work) {
  for ([[maybe_unused]] auto const iteration : state) {
    auto result = work();
    benchmark::DoNotOptimize(result);
  }
}

void onnx_reader(benchmark::State& state) {
  std::string const bytes = export_transformer(state.range(0));
  repeat_work(state, [&] { return read_onnx(bytes).value(); });
}

/// The yardstick: ONNX's own library parses the same bytes, and infers the shapes.
void onnx_yardstick(benchmark::State& state) {
  std::string const bytes = export_transformer(state.range(0));
  repeat_work(state, [&] {
    ONNX_NAMESPACE::ModelProto model;
    if (model.ParseFromString(bytes)) {
      ONNX_NAMESPACE::shape_inference::InferShapes(model, ONNX_NAMESPACE::OpSchemaRegistry::Instance(),
                                                   {true, 1, true});
    }
    return model;
  });
}

void graph_builder(benchmark::State& state) {
  repeat_work(state, [&] { return build_transformer(state.range(0)); });
}

/// Every pass gets the graph as it is spelled out.
void graph_pass(benchmark::State& state, std::function<void(Graph const&)> const& pass) {
  Graph const graph = build_transformer(state.range(0));
  for ([[maybe_unused]] auto const iteration : state) {
    pass(graph);
  }
  state.counters["nodes"] = static_cast<double>(graph.nodes().size());
}

void graph_from_json(benchmark::State& state) {
  Json const json = write_json(build_transformer(state.range(0)));
  repeat_work(state, [&] { return read_json<Graph>(json).value(); });
}

/// Its argument is the side of a square of the mask.
void graph_constant_piece(benchmark::State& state) {
  Graph const graph = build_transformer(1);
  auto const mask = std::find_if(graph.tensors().begin(), graph.tensors().end(),
                                 [](GraphTensor const& tensor) { return tensor.producer == NO_NODE; });
  auto const id = static_cast<TensorId>(mask - graph.tensors().begin());
  Range const side{0, state.range(0)};
  repeat_work(state, [&] { return evaluate_constant_piece(graph, id, {side, side}).value(); });
}

#define SHARDWISE_LAYERS Arg(2)->Arg(128)->Arg(4096)
#define SHARDWISE_PASS(name, call)                             \
  BENCHMARK_CAPTURE(graph_pass, name, [](Graph const& graph) { \
    benchmark::DoNotOptimize(call);                            \
  })->SHARDWISE_LAYERS

BENCHMARK(onnx_reader)->SHARDWISE_LAYERS;
BENCHMARK(onnx_yardstick)->SHARDWISE_LAYERS;
BENCHMARK(graph_builder)->SHARDWISE_LAYERS;
SHARDWISE_PASS(remove_dead_nodes, remove_dead_nodes(graph).value());
SHARDWISE_PASS(simplify, simplify(graph).value());
SHARDWISE_PASS(recognize_operators, recognize_operators(graph).value());
SHARDWISE_PASS(widen_weights, widen_weights(graph).value());
SHARDWISE_PASS(use_mixed_precision, use_mixed_precision(graph, DataType::BF16).value());
SHARDWISE_PASS(get_micro_batch, get_micro_batch(graph, 2).value());
SHARDWISE_PASS(follow_input_dim, follow_input_dim(graph, SEQUENCE_DIM));
SHARDWISE_PASS(find_repeated_blocks, find_repeated_blocks(graph));
SHARDWISE_PASS(write_json, write_json(graph));
BENCHMARK(graph_from_json)->SHARDWISE_LAYERS;
BENCHMARK(graph_constant_piece)->Arg(8)->Arg(1024);

}  // namespace
}  // namespace shardwise
