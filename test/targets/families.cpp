#include <shardwise/op-attrs/json.h>
#include <shardwise/reference/evaluate.h>
#include <shardwise/targets/mlir.h>

#include "helpers/pools.h"
#include "helpers/running.h"
#include "support/property.h"
#include "support/shapes.h"

// What few back ends have: Lp, indices, adaptive pools, unpooling, the rarer types, and irregular pieces.

namespace shardwise::test {
namespace {

using namespace targets;

Query make_query(std::string fields, std::vector<std::string_view> const& inputs) {
  std::replace(fields.begin(), fields.end(), '\'', '"');
  Query query{Json::parse('{' + fields + '}').get<Operator>(), {}, true, "", true, true};
  for (std::string_view const input : inputs) {
    query.inputs.push_back(parallel(input));
  }
  return query;
}

/// The targets that support the query, then after a bar those that rewrite it. The last has no rules at all.
std::string list_takers(Query const& query) {
  std::vector<Target> all = get_built_in_targets();
  all.push_back({.name = "plain"});
  std::map<Verdict, std::string> names;
  for (Target const& target : all) {
    Lowering const overall = lower(target, query).value().overall;
    CHECK(overall.violations.empty() == (overall.verdict == Verdict::SUPPORTED));
    CHECK(overall.reason.empty() == (overall.verdict != Verdict::UNSUPPORTED));
    names[overall.verdict] += target.name + ' ';
  }
  return names[Verdict::SUPPORTED] + "| " + names[Verdict::REWRITTEN];
}

TEST_CASE("ONNX has Lp pools of a whole p, and PyTorch unpadded ones of an even p") {
  auto const takers = [](std::string const& fields, std::string_view input = "f32[1, 2, 8, 8]") {
    return list_takers(
        make_query("'type': 'pool_2d', 'pool_type': 'lp', 'kernel': 2, 'stride': 2" + fields, {input}));
  };
  CHECK(takers("") == "pytorch onnx | ");
  CHECK(takers(", 'p': 3") == "onnx | ");
  CHECK(takers(", 'p': 1.5") == "| ");
  CHECK(takers(", 'padding': 1") == "onnx | pytorch ");
  CHECK(takers(", 'ceil_mode': true", "f32[1, 2, 7, 7]") == "onnx | pytorch ");
  CHECK(takers("", "f16[1, 2, 8, 8]") == "onnx | pytorch ");
}

TEST_CASE("only PyTorch has our indices, and only of a whole plane") {
  std::string const pool =
      "'type': 'pool_2d', 'kernel': 2, 'stride': 2, 'return_indices': true, 'pool_type': ";
  CHECK(list_takers(make_query(pool + "'max'", {"f32[2/2, 2, 8, 8]"})) == "pytorch | ");
  CHECK(list_takers(make_query(pool + "'min'", {"f32[2, 2, 8, 8]"})) == "| ");
  CHECK(list_takers(make_query(pool + "'max'", {"f32[2, 2, 8/2, 8]"})) == "| ");

  std::string const unpool = "'type': 'max_unpool_1d', 'kernel': 2, 'stride': 2";
  CHECK(list_takers(make_query(unpool, {"f32[2/2, 2, 8]", "i64[2/2, 2, 8]"})) == "pytorch | ");
  CHECK(list_takers(make_query(unpool, {"i32[2, 2, 8]", "i64[2, 2, 8]"})) == "| ");
  CHECK(list_takers(make_query(unpool, {"f32[2, 2, 8/2]", "i64[2, 2, 8/2]"})) == "| ");
  CHECK(list_takers(make_query(unpool + ", 'dilation': 2", {"f32[2, 2, 8]", "i64[2, 2, 8]"})) == "| ");
}

TEST_CASE("an adaptive pool runs on PyTorch, and elsewhere if an ordinary one has its windows") {
  std::string const pool = "'type': 'adaptive_pool_2d', 'pool_type': 'avg', 'output_size': 5";
  CHECK(list_takers(make_query(pool, {"f32[1, 2, 7, 7]"})) == "pytorch | ");
  CHECK(list_takers(make_query(pool + ", 'layout': 'channels_last'", {"f32[1, 7, 7, 2]"})) == "| pytorch ");
  CHECK(list_takers(make_query(pool, {"f32[1, 2, 10, 10]"})) ==
        "pytorch | tosa tflite linalg cudnn onnx plain ");
  CHECK(list_takers(make_query(pool, {"f32[1, 2, 10/5, 10]"})) ==
        "| tosa tflite linalg cudnn pytorch onnx plain ");
  CHECK(list_takers(make_query(pool, {"f32[1, 2, 7/2, 7]"})) == "| ");
  CHECK(lower(get_target("onnx"), make_query(pool, {"f32[1, 2, 7, 7]"}))
            ->overall.reason.starts_with("No ordinary pool"));
}

TEST_CASE("a rare type is cast, unless a rule names it") {
  std::string const pool = "'type': 'pool_2d', 'pool_type': 'max', 'kernel': 2, 'stride': 2";
  for (std::string const dtype : {"u16", "u32", "u64", "f8_e4m3", "f8_e5m2", "i4"}) {
    CHECK(list_takers(make_query(pool, {dtype + "[1, 2, 8, 8]"})).starts_with("|"));
  }
  CHECK(list_takers(make_query(pool, {"u64[1, 2, 8, 8]"})) == "| ");
  Query const query = make_query(pool, {"u16[1, 2, 8, 8]"});
  CHECK(lower(get_target("pytorch"), query)->overall.steps.at(0) == Operator{CastAttrs{DataType::I32}});
  CHECK(lower({.name = "npu", .rules = {{.dtypes = std::vector{DataType::U16}}}}, query)->overall.verdict ==
        Verdict::SUPPORTED);
  CHECK(emit_mlir(MlirDialect::LINALG, lower(get_target("linalg"), query).value()).error().code ==
        ErrorCode::INVALID_SHAPE);
}

TEST_CASE("a window that spans the pieces is lowered as partial sums, but not as an exchange") {
  std::string const pool = "'type': 'pool_2d', 'kernel': 7, 'stride': 1, 'pool_type': ";
  ParallelLowering const terms =
      lower(get_target("pytorch"), make_query(pool + "'avg'", {"f32[1, 2, 7/2, 7]"})).value();
  CHECK(terms.overall.verdict == Verdict::SUPPORTED);
  REQUIRE(terms.pieces.size() == 2);
  CHECK(terms.pieces[1].lowering.steps ==
        std::vector<Operator>{Pool2DAttrs{
            .pool_type = PoolOp::AVG, .kernel = {3, 7}, .stride = {1, 1}, .divisor_override = 49}});
  CHECK(list_takers(make_query(pool + "'max'", {"f32[1, 2, 7/2, 7]"})) == "| ");
}

TEST_CASE("nested pieces are counted, and idle ones left out") {
  auto const list_batches = [](std::string_view input) {
    Query const query =
        make_query("'type': 'pool_1d', 'pool_type': 'max', 'kernel': 2, 'stride': 2", {input});
    ParallelLowering const lowering = lower(get_target("onnx"), query).value();
    std::string text;
    for (LoweredPiece const& piece : lowering.pieces) {
      text += fmt::format("{} of {}; ", piece.task_count, piece.input.dims[0]);
    }
    return text;
  };
  CHECK(list_batches("f32[10/2/2, 1, 4]") == "2 of 3; 2 of 2; ");
  CHECK(list_batches("f32[9/4, 1, 4]") == "3 of 3; ");
  CHECK(list_batches("f32[2*5/2, 1, 4]") == "1 of 6; 1 of 4; ");
}

TEST_CASE("rewrites of Lp pools, adaptive pools and rare types equal the original") {
  std::map<std::string, int> rewrites;
  check_property("families", 400, [&] {
    using enum DataType;
    auto const kind = draw_from({PoolOp::MAX, PoolOp::MIN, PoolOp::AVG, PoolOp::SUM, PoolOp::LP});
    auto const layout = draw_from({Layout::CHANNELS_FIRST, Layout::CHANNELS_LAST});
    TensorShape const shape{{1, draw(1, 6), draw(1, 6), draw(1, 6)},
                            draw_from({F32, F16, I8, I4, U16, U32, F8_E4M3, F8_E5M2})};
    Operator const op = draw_chance() ? Operator{AdaptivePool2DAttrs{kind, {draw(1, 4), draw(1, 4)}, layout}}
                                      : Operator{Pool2DAttrs{.pool_type = kind,
                                                             .kernel = {draw(1, 3), 2},
                                                             .stride = {draw(1, 3), 1},
                                                             .padding = draw(0, 1),
                                                             .ceil_mode = draw_chance(),
                                                             .layout = layout}};
    if (!get_output_shape(op, shape)) {
      discard_case();
    }
    Interval const range = get_value_range(shape.dtype);
    reference::Random random{static_cast<std::uint64_t>(draw(0, 1000))};
    auto const x = reference::Tensor::generate(shape, [&](Dims const& /*at*/) {
      return std::clamp(static_cast<double>(random() % 17) - 8, range.lowest, range.highest);
    });
    reference::Tensor const wanted = reference::evaluate(op, {&x, 1}).value()[0];
    for (Target const& target : get_built_in_targets()) {
      Lowering const lowering = lower(target, {op, {lift_to_parallel(shape)}}).value().overall;
      reference::Tensor y = x;
      for (Operator const& step : lowering.steps) {
        bool const is_pool = get_type_name(step).view().find("pool") != std::string_view::npos;
        PROPERTY_REQUIRE(!is_pool ||
                         lower(target, {step, {lift_to_parallel(y.shape)}})->overall.violations.empty());
        y = reference::evaluate(step, {&y, 1}).value()[0];
      }
      if (std::string const difference = find_difference(y, wanted, 1);
          !lowering.steps.empty() && !difference.empty()) {
        fail_case(fmt::format("{} on {} by {}: {}", op, shape, list_types(lowering.steps), difference));
      }
      rewrites[to_string(get_type_name(op))] += lowering.verdict == Verdict::REWRITTEN ? 1 : 0;
    }
  });
  CHECK_COVERAGE(rewrites["adaptive_pool_2d"] > 100);
  CHECK_COVERAGE(rewrites["pool_2d"] > 100);
}

}  // namespace
}  // namespace shardwise::test
