#include <benchmark/benchmark.h>

#include <unordered_map>

#include <shardwise/op-attrs/json.h>
#include <shardwise/op-attrs/parallelization_view.h>

namespace {

using namespace shardwise;

std::vector<ParallelTensorShape> parse_shapes(std::initializer_list<char const*> texts) {
  std::vector<ParallelTensorShape> shapes;
  for (char const* const text : texts) {
    shapes.push_back(parse_shape(text).value());
  }
  return shapes;
}

/// Times one query. The name says whether it must be accepted, so that a figure cannot be of the wrong path.
template <typename Attrs>
void add_query(std::string const& name, Attrs const& given, std::vector<ParallelTensorShape> inputs,
               Allowances allowances = {}) {
  bool const must_accept = name.find("/refused") == std::string::npos;
  benchmark::RegisterBenchmark(name.c_str(), [=, attrs = given](benchmark::State& state) mutable {
    if (get_output_shape(attrs, inputs, allowances).has_value() != must_accept) {
      state.SkipWithError("the answer is not the one that the name says");
    }
    for ([[maybe_unused]] auto const iteration : state) {
      // The compiler must assume that both changed since the last query.
      benchmark::DoNotOptimize(&attrs);
      benchmark::DoNotOptimize(inputs.data());
      Result<ParallelTensorShape> result = get_output_shape(attrs, inputs, allowances);
      benchmark::DoNotOptimize(&result);
    }
  });
}

template <typename Attrs>
void add_query(std::string const& name, Attrs const& attrs, std::initializer_list<char const*> inputs,
               Allowances allowances = {}) {
  add_query(name, attrs, parse_shapes(inputs), allowances);
}

Pool2DAttrs const STEM{
    .pool_type = PoolOp::MAX, .kernel = {3, 3}, .stride = {2, 2}, .padding = {{{1, 1}, {1, 1}}}};
Pool2DAttrs const HALVE{.pool_type = PoolOp::AVG, .kernel = {2, 2}, .stride = {2, 2}};

void add_pool_queries() {
  add_query("pool_2d/accepted/batch", STEM, {"f32[64/8, 64, 112, 112]"});
  add_query("pool_2d/accepted/batch_channels_copies", STEM, {"f32[64/4, 64/2, 112, 112] copy=2"});
  add_query("pool_2d/accepted/rows", HALVE, {"f32[64, 64, 112/4, 112]"});
  add_query("pool_2d/accepted/every_degree", HALVE, {"f32[64/2, 64/2, 112/4, 112/4] sum=2 copy=2"});
  add_query("pool_2d/accepted/billion_pieces", HALVE, {"f32[1, 1, 1099511627776/1073741824, 1024]"});
  add_query("pool_2d/accepted/through_variant", Operator{STEM}, {"f32[64/8, 64, 112, 112]"});
  add_query("pool_2d/refused/needs_halo", STEM, {"f32[64, 64, 112/2, 112]"});
  add_query("pool_2d/refused/not_linear", STEM, {"f32[64, 64, 112, 112] sum=2"});
  add_query("pool_2d/refused/empty_shard", STEM, {"f32[64/48, 64, 112, 112]"});
  add_query("pool_2d/refused/billion_pieces", STEM, {"f32[1, 1, 1099511627776/1073741824, 1024]"});
  Pool2DAttrs dilated = STEM;
  dilated.dilation = {2, 2};
  add_query("pool_2d_dilated/refused/needs_halo", dilated, {"f32[64, 64, 112/2, 112]"});
}

void add_contraction_queries() {
  LinearAttrs const linear{.out_channels = 4096, .use_bias = true};
  add_query("linear/accepted/weights_derived", linear, {"f32[64/2, 512, 1024] copy=4"});
  add_query("linear/accepted/weights_given", linear,
            {"f32[64/2, 512, 1024/4]", "f32[4096, 1024/4] copy=2", "f32[4096] sum=4 copy=2"});
  add_query("linear/refused/whole_bias", linear,
            {"f32[64/2, 512, 1024/4]", "f32[4096, 1024/4] copy=2", "f32[4096] copy=8"});
  Conv2DAttrs const conv{
      .out_channels = 128, .kernel = {3, 3}, .padding = {{{1, 1}, {1, 1}}}, .use_bias = true};
  add_query("conv_2d/accepted/weights_derived", conv, {"f32[64/2, 64, 56, 56] copy=4"});
  add_query("conv_2d/accepted/weights_given", conv,
            {"f32[64/2, 64, 56, 56] copy=4", "f32[128/4, 64, 3, 3] copy=2", "f32[128/4] copy=2"});
  add_query("conv_2d/refused/needs_halo", conv, {"f32[64, 64, 56/2, 56]"});
  add_query("batch_matmul/accepted", BatchMatmulAttrs{},
            {"f32[8/2, 32/4, 512, 128]", "f32[8/2, 32/4, 128, 512]"});
  add_query("batch_matmul/refused", BatchMatmulAttrs{},
            {"f32[8/2, 32/4, 512, 128]", "f32[8/4, 32/2, 128, 512]"});
  for (std::size_t const count : {100, 1000, 10000}) {
    add_query("concat/accepted/" + std::to_string(count), ConcatAttrs{1},
              std::vector(count, parse_shapes({"f32[64/8, 32, 7, 7]"})[0]));
  }
}

void add_queries_with_allowances() {
  auto const add = [](std::string const& name, auto const& attrs, std::initializer_list<char const*> inputs) {
    add_query(name, attrs, inputs, Allowances::all());
  };
  add("exchange/softmax", SoftmaxAttrs{}, {"f32[64/2, 512, 32000/4]"});
  add("exchange/layer_norm", LayerNormAttrs{.dims = {-1}, .affine = true}, {"f32[64/2, 512, 4096/4]"});
  add("exchange/batch_norm", BatchNormAttrs{.training = true}, {"f32[64/8, 64, 56, 56]"});
  add("exchange/cross_entropy", CrossEntropyAttrs{.ignore_index = -100},
      {"f32[4096/2, 32000/4]", "i64[4096/2] copy=4"});
  add("exchange/attention", AttentionAttrs{},
      {"bf16[2, 32, 4096, 128] copy=4", "bf16[2, 32, 4096/4, 128]", "bf16[2, 32, 4096/4, 128]"});
  add("one_window/max", Pool2DAttrs{.pool_type = PoolOp::MAX, .kernel = 56, .stride = 1},
      {"f32[64, 64, 56/4, 56]"});
  add("one_window/avg", Pool2DAttrs{.pool_type = PoolOp::AVG, .kernel = 56, .stride = 1},
      {"f32[64, 64, 56/4, 56]"});
  add("cut/empty_pool", STEM, {"f32[64, 64, 56/8, 56]"});
  add("cut/empty_linear", LinearAttrs{.out_channels = 4096}, {"f32[2000/64, 4096]"});
  add("cut/nested", ElementUnaryAttrs{UnaryOp::RELU}, {"f32[50/2/4, 4096]"});
  add("cut/packed_linear", LinearAttrs{.out_channels = 12288},
      {"f32[64, 4096] copy=4", "f32[3*4096/4, 4096]"});
  add("cut/flattened", ReshapeAttrs{{-1, 4096}}, {"f32[8, 512/4, 4096]"});
  add("cut/key_heads", AttentionAttrs{.causal = true},
      {"bf16[2, 32/16, 4096, 128]", "bf16[2, 8/8, 4096, 128] copy=2", "bf16[2, 8/8, 4096, 128] copy=2"});
  add("new/adaptive_pool", AdaptivePool2DAttrs{.pool_type = PoolOp::AVG, .output_size = 7},
      {"f32[64, 64, 45/4, 45]"});
  add("new/resize", ResizeAttrs{.sizes = {112, 112}, .mode = ResizeMode::LINEAR}, {"f32[64, 64, 56/4, 56]"});
  add("new/roll", RollAttrs{1, -3}, {"f32[64, 56/4, 56, 96]"});
  add("new/einsum", EinsumAttrs{"gsec,gsm->egcm"}, {"f32[8/2, 512/2, 16, 64]", "f32[8/2, 512/2, 1024]"});
}

/// A planner's queries come in no predictable order, so this one shuffles accepted and refused degrees.
void mixed_pool_queries(benchmark::State& state) {
  std::vector<ParallelTensorShape> inputs(1 << 12, parse_shapes({"f32[64, 64, 112, 112]"})[0]);
  std::uint64_t bits = 1;
  for (ParallelTensorShape& input : inputs) {
    for (ShardParallelDim& dim : input.dims) {
      bits = hash_combine(bits, 1);
      dim.degree = std::int64_t{1} << (bits % 3);
    }
  }
  std::size_t next = 0;
  for ([[maybe_unused]] auto const iteration : state) {
    Result<ParallelTensorShape> result = get_output_shape(STEM, inputs[next++ % inputs.size()]);
    benchmark::DoNotOptimize(&result);
  }
}

/// The yardstick: what remembering an answer costs, instead of working it out again.
void cached_answer(benchmark::State& state) {
  ParallelTensorShape input = parse_shapes({"f32[64/8, 64, 112, 112]"})[0];
  Query const key{STEM, {input}};
  std::unordered_map<Query, ParallelTensorShape> const cache{{key, get_output_shape(STEM, input).value()}};
  for ([[maybe_unused]] auto const iteration : state) {
    benchmark::DoNotOptimize(&key);
    input = cache.find(key)->second;
    benchmark::DoNotOptimize(&input);
  }
}

/// Times `call`, whose result says whether it succeeded.
template <typename Call>
void add_call(std::string const& name, Call const& call) {
  benchmark::RegisterBenchmark(name.c_str(), [call](benchmark::State& state) {
    for ([[maybe_unused]] auto const iteration : state) {
      auto result = call();
      benchmark::DoNotOptimize(&result);
      if (!result) {
        state.SkipWithError("it was refused");
        break;
      }
    }
  });
}

/// Every other call about a query, on a convolution in tiles.
void add_calls(std::string const& size, char const* image) {
  Query const query{Conv2DAttrs{.out_channels = 128, .kernel = 3, .padding = 1, .use_bias = true},
                    parse_shapes({image}), true};
  auto const add = [&](std::string const& name, auto const& call) {
    add_call("call/" + name + '/' + size, [query, call] { return call(query.op, query.inputs); });
  };
  using Shapes = ParallelShapes;
  add("get_output_shapes",
      [](Operator const& op, Shapes x) { return get_output_shapes(op, x, Halos::ALLOW); });
  add("get_weight_shapes",
      [](Operator const& op, Shapes x) { return get_weight_shapes(op, x, Halos::ALLOW); });
  add("get_gradient_shapes",
      [](Operator const& op, Shapes x) { return get_gradient_shapes(op, x, Halos::ALLOW); });
  add("get_operation_count", [](Operator const& op, Shapes x) { return get_operation_count(op, x); });
  add("get_signature",
      [](Operator const& op, Shapes x) { return get_signature(op, get_reduced_shape(x[0])); });
  add("get_task", [](Operator const& op, Shapes x) { return get_task(op, x, 1, Halos::ALLOW); });
  add("get_tasks", [](Operator const& op, Shapes x) { return get_tasks(op, x, Halos::ALLOW); });
  add("get_halo_plan", [](Operator const& op, Shapes x) { return get_halo_plan(op, x); });
  add("get_exchanges", [](Operator const&, Shapes x) { return get_exchanges(Operator{SoftmaxAttrs{}}, x); });
  add("parse_shape", [image](Operator const&, Shapes) { return parse_shape(image); });
  add("to_string", [](Operator const&, Shapes x) { return std::optional{to_string(x[0])}; });
}

void add_parallelizations() {
  Operator const attention = MultiHeadAttentionAttrs{.embed_dim = 4096, .num_heads = 32, .use_bias = true};
  Signature const signature =
      get_signature(attention, std::vector(3, TensorShape{{1024, 4096, 4096}})).value();
  for (std::int64_t const devices : {8, 192}) {
    add_call("parallelizations/list/" + std::to_string(devices),
             [=] { return get_valid_parallelizations(signature, devices); });
  }
  for (std::int64_t const devices : {8, 55440, 65536}) {
    add_call("parallelizations/view/" + std::to_string(devices),
             [=] { return view_valid_parallelizations(signature, devices); });
    add_call("parallelizations/at/" + std::to_string(devices),
             [view = view_valid_parallelizations(signature, devices).value()] {
               return view.at(view.size() / 3);
             });
  }
}

/// Beside what nlohmann_json takes for the same text, or for a tree that is already there.
void add_json(std::string const& size, std::size_t input_count) {
  Query const query{ConcatAttrs{1}, std::vector(input_count, parse_shapes({"f32[64/8, 32, 7, 7]"})[0])};
  std::string const text = write_json_text(query);
  add_call("json/read/" + size, [=] { return read_json<Query>(parse_json(text).value()); });
  add_call("json/write/" + size, [=] { return std::optional{write_json_text(query)}; });
  add_call("yardstick/json_parse/" + size, [=] { return std::optional{Json::parse(text).size()}; });
  add_call("yardstick/json_dump/" + size, [tree = write_json(query)] { return std::optional{tree.dump()}; });
}

}  // namespace

int main(int argc, char** argv) {
  add_pool_queries();
  benchmark::RegisterBenchmark("pool_2d/shuffled", mixed_pool_queries);
  add_contraction_queries();
  add_queries_with_allowances();
  add_calls("4_tasks", "f32[64, 64, 56/2, 56/2]");
  add_calls("4096_tasks", "f32[64/64, 64, 448/8, 448/8]");
  add_parallelizations();
  add_json("1_input", 1);
  add_json("1000_inputs", 1000);
  benchmark::RegisterBenchmark("yardstick/hash_map_hit", cached_answer);
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) {
    return 2;
  }
  benchmark::RunSpecifiedBenchmarks();
}
