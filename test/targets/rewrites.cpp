#include <map>

#include "helpers/pools.h"
#include "helpers/running.h"
#include "support/property.h"
#include "support/shapes.h"

namespace shardwise::test {
namespace {

using namespace targets;

std::string const LAST = "'layout': 'channels_last', ";

template <typename Attrs>
Attrs const& get_step(Lowering const& lowering, std::size_t index) {
  return std::get<Attrs>(lowering.steps.at(index));
}

/// Empty if the steps fit together, end in the pool's shape, and their pools are supported.
std::string find_fault(Target const& target, Lowering const& lowering, PoolCase const& pool_case) {
  TensorShape shape = pool_case.input;
  for (Operator const& step : lowering.steps) {
    if (std::optional<AnyPoolAttrs> const pool = as_pool(step)) {
      if (auto const violations = get_violations(target, *pool, shape).value(); !violations.empty()) {
        return violations[0].message;
      }
    }
    shape = get_output_shape(step, shape).value();
  }
  return shape == get_output_shape(to_operator(pool_case.pool), pool_case.input) ? "" : to_string(shape);
}

Verdict require_right_lowering(Target const& target, PoolCase const& pool_case) {
  Lowering const lowering = lower(target, pool_case.pool, pool_case.input).value();
  PROPERTY_REQUIRE(lowering.violations.empty() == (lowering.verdict == Verdict::SUPPORTED));
  PROPERTY_REQUIRE(lowering.steps.empty() == (lowering.verdict == Verdict::UNSUPPORTED));
  PROPERTY_REQUIRE(lowering.steps.empty() != lowering.reason.empty());
  if (lowering.verdict != Verdict::UNSUPPORTED) {
    Operator const op = to_operator(pool_case.pool);
    reference::Tensor const x = make_data(pool_case.input, Values::WITH_NAN_AND_INFINITY, draw(0, 1 << 20));
    std::string const fault = find_fault(target, lowering, pool_case) +
                              find_difference(run_steps(lowering.steps, x), run_steps({&op, 1}, x),
                                              count_roundings(lowering.steps));
    if (!fault.empty()) {
      fail_case(target.name + ": " + list_types(lowering.steps) + ": " + fault);
    }
  }
  return lowering.verdict;
}

TEST_CASE("every rewrite equals the original, and its pool is supported") {
  std::map<std::string, int> rewrites;
  check_property("rewrites", 3000, [&] {
    PoolCase const pool_case = draw_pool_case();
    for (Target const& target : get_built_in_targets()) {
      rewrites[target.name] += require_right_lowering(target, pool_case) == Verdict::REWRITTEN ? 1 : 0;
    }
  });
  for (auto const& entry : rewrites) {
    CAPTURE(entry.first);
    CHECK_COVERAGE(entry.second > 50);
  }
}

template <typename Enum>
std::vector<Enum> draw_subset(int odds) {
  std::vector<Enum> subset;
  for (std::size_t index = 0; index < ENUM_NAMES<Enum>.size(); ++index) {
    if (draw_chance(odds)) {
      subset.push_back(static_cast<Enum>(index));
    }
  }
  return subset;
}

TEST_CASE("so does every rewrite for a target made of random rules") {
  int rewrites = 0;
  check_property("random targets", 3000, [&] {
    Target const target{.name = "random",
                        .rules = {{.pool_types = draw_subset<PoolOp>(2),
                                   .dtypes = draw_subset<DataType>(2),
                                   .max_stride = draw(1, 6),
                                   .max_padding = Padding{draw(0, 5), draw(0, 5)},
                                   .constraints = draw_subset<Constraint>(4),
                                   .allows = draw_subset<Feature>(2)},
                                  {.when = {.padded = true}, .max_kernel = draw(1, 9)}}};
    rewrites += require_right_lowering(target, draw_pool_case()) == Verdict::REWRITTEN ? 1 : 0;
  });
  CHECK_COVERAGE(rewrites > 500);
}

TEST_CASE("a float max or min is always rewritten, where the target has its rank and dilation") {
  check_property("completeness", 1000, [] {
    PoolCase pool_case = draw_pool_case();
    pool_case.input.dtype = DataType::BF16;
    bool is_dilated = false;
    std::visit(
        [&]<int Rank>(PoolAttrs<Rank>& pool) {
          pool.pool_type = draw_from({PoolOp::MAX, PoolOp::MIN});
          pool.divisor_override.reset();
          pool.output_dtype.reset();
          is_dilated = pool.dilation != on_every_axis<Rank>(1);
        },
        pool_case.pool);
    std::vector<std::string> names{"linalg", "pytorch", "onnx"};
    if (pool_case.input.rank() <= 4 && !is_dilated) {
      names.insert(names.end(), {"tosa", "tflite", "ttnn", "cudnn"});
    }
    for (std::string const& name : names) {
      PROPERTY_REQUIRE(lower(get_target(name), pool_case.pool, pool_case.input)->verdict !=
                       Verdict::UNSUPPORTED);
    }
  });
}

TEST_CASE("trailing padding shrinks before anything is sliced") {
  Lowering const stem = lower_on("tosa", LAST + "'pool_type': 'max', 'kernel': 3, 'stride': 2, 'padding': 1",
                                 "f32[1, 112, 112, 64]");
  REQUIRE(list_types(stem.steps) == "pool_2d");
  CHECK(get_step<Pool2DAttrs>(stem, 0).padding == std::array<Padding, 2>{{{1, 0}, {1, 0}}});
}

TEST_CASE("an unread column is sliced off") {
  Lowering const lowering =
      lower_on("tosa", LAST + "'pool_type': 'max', 'kernel': 2, 'stride': 2", "f32[1, 60, 59, 5]");
  REQUIRE(list_types(lowering.steps) == "slice; pool_2d");
  CHECK(get_step<SliceAttrs>(lowering, 0) == SliceAttrs{.dim = 2, .start = 0, .stop = 58});
}

TEST_CASE("ceil mode becomes padding") {
  std::string const pool = LAST + "'pool_type': 'avg', 'kernel': 3, 'stride': 2, 'ceil_mode': true";
  Lowering const plain = lower_on("tosa", pool, "f32[1, 8, 9, 1]");
  REQUIRE(list_types(plain.steps) == "pool_2d");
  CHECK(get_step<Pool2DAttrs>(plain, 0).padding == std::array<Padding, 2>{{{0, 1}, {0, 0}}});

  SUBCASE("which an average does not count, even if it counts its own") {
    Lowering const counting =
        lower_on("tosa", pool + ", 'padding': 1, 'count_include_pad': true", "f32[1, 8, 9, 1]");
    REQUIRE(list_types(counting.steps) == "pad; pool_2d");
    CHECK(get_step<PadAttrs>(counting, 0) == PadAttrs{{{0, 0}, {1, 1}, {1, 1}, {0, 0}}, 0});
    CHECK(get_step<Pool2DAttrs>(counting, 1).padding == std::array<Padding, 2>{{{0, 1}, {0, 0}}});
  }
}

TEST_CASE("a max is padded with the lowest value, never with zero") {
  std::string const pool = LAST + "'pool_type': 'max', 'kernel': 3, 'stride': 1, 'padding': 1";
  CHECK(get_step<PadAttrs>(lower_on("linalg", pool, "i8[1, 4, 4, 1]"), 0).value == -128);
  CHECK(get_step<PadAttrs>(lower_on("linalg", pool, "f32[1, 4, 4, 1]"), 0).value ==
        get_value_range(DataType::F32).lowest);
}

TEST_CASE("a min of i64 is not padded with a value that an element can exceed") {
  CHECK(
      lower_on("linalg", LAST + "'pool_type': 'min', 'kernel': 3, 'stride': 1, 'padding': 1", "i64[1, 4, 1]")
          .verdict == Verdict::UNSUPPORTED);
}

TEST_CASE("a min is a negated max only where negation cannot overflow") {
  std::string const pool = LAST + "'pool_type': 'min', 'kernel': 2, 'stride': 2";
  CHECK(list_types(lower_on("tosa", pool, "f32[1, 4, 4, 1]").steps) ==
        "element_unary; pool_2d; element_unary");
  Lowering const widened = lower_on("tosa", pool, "i8[1, 4, 4, 1]");
  REQUIRE(list_types(widened.steps) == "cast; element_unary; pool_2d; element_unary; cast");
  CHECK(get_step<CastAttrs>(widened, 0).dtype == DataType::I16);
  CHECK(lower_on("ethos_u", pool, "i8[1, 4, 4, 1]").verdict == Verdict::UNSUPPORTED);
}

TEST_CASE("an average on Linalg is a sum and a scale") {
  std::string const pool = LAST + "'pool_type': 'avg', 'kernel': 3, 'stride': 1";
  Lowering const floats = lower_on("linalg", pool, "f32[1, 4, 4, 1]");
  REQUIRE(list_types(floats.steps) == "pool_2d; scale");
  CHECK(get_step<ScaleAttrs>(floats, 1).factor == 1.0 / 9);
  CHECK(floats.notes.back().find("last bit") != std::string::npos);

  Lowering const halves = lower_on("linalg", pool, "f16[1, 4, 4, 1]");
  REQUIRE(list_types(halves.steps) == "pool_2d; scale; cast");
  CHECK(get_step<Pool2DAttrs>(halves, 0).output_dtype == DataType::F32);
}

TEST_CASE("an average that leaves its padding out weights the sums of its short windows") {
  Pool1DAttrs const pool{.pool_type = PoolOp::AVG, .kernel = {3}, .stride = {1}, .padding = 1};
  auto const run = [&](DataType dtype, std::vector<double> const& values, std::string const& types) {
    auto const x =
        reference::Tensor::generate({{1, 1, 4}, dtype}, [&](Dims const& at) { return values[at[2]]; });
    Lowering const lowering = lower(get_target("linalg"), pool, x.shape).value();
    CHECK(list_types(lowering.steps) == types);
    return run_steps(lowering.steps, x).values;
  };
  CHECK(run(DataType::F32, {6, 12, 18, 0}, "pad; pool_1d; scale; pad; pool_1d; pad; pool_1d") ==
        std::vector<double>{9, 12, 10, 9});
  CHECK(run(DataType::I8, {127, 126, -128, -127}, "pad; pool_1d; pad; pool_1d; pad; pool_1d; scale; cast") ==
        std::vector<double>{127, 42, -43, -128});
}

TEST_CASE("every undilated average of floats runs on Linalg") {
  check_property("averages", 300, [] {
    std::int64_t const kernel = draw(2, 16);
    Pool1DAttrs const pool{.pool_type = PoolOp::AVG,
                           .kernel = {kernel},
                           .stride = {draw(1, 5)},
                           .padding = {{{draw(0, kernel - 1), draw(0, kernel - 1)}}},
                           .ceil_mode = draw_chance(),
                           .count_include_pad = draw_chance(4)};
    TensorShape const input{{1, 1, draw(1, 24)}, DataType::F32};
    if (!get_output_shape(pool, input)) {
      discard_case();
    }
    PROPERTY_REQUIRE(require_right_lowering(get_target("linalg"), {pool, input}) == Verdict::REWRITTEN);
  });
}

TEST_CASE("an average takes at most 64 weightings, and integers only those that cannot overflow") {
  auto const judge = [](std::int64_t padding, std::string const& dtype) {
    return lower_on("linalg",
                    "'pool_type': 'avg', 'stride': 1, 'kernel': " + std::to_string(2 * padding + 1) +
                        ", 'padding': " + std::to_string(padding),
                    dtype + "[1, 1, 99, 99]")
        .verdict;
  };
  CHECK(judge(32, "f32") == Verdict::REWRITTEN);
  CHECK(judge(33, "f32") == Verdict::UNSUPPORTED);
  CHECK(judge(5, "i8") == Verdict::REWRITTEN);
  CHECK(judge(6, "i8") == Verdict::UNSUPPORTED);
}

TEST_CASE("a 1-D pool runs as one row of a 2-D pool") {
  std::string const pool = "'kernel': 3, 'stride': 2, 'pool_type': ";
  for (std::string_view const target : {"tosa", "tflite", "ethos_u", "vela", "cudnn"}) {
    Lowering const lowering =
        lower_on(target, LAST + pool + "'max'", target == "cudnn" ? "f32[1, 9, 4]" : "i8[1, 9, 4]");
    REQUIRE(list_types(lowering.steps) == "reshape; pool_2d; reshape");
    CHECK(get_step<ReshapeAttrs>(lowering, 0).dims == Dims{1, 1, 9, 4});
    CHECK(get_step<Pool2DAttrs>(lowering, 1).kernel == PerAxis<2>{1, 3});
  }
  SUBCASE("where the target has 1-D pools, only if that is better") {
    CHECK(list_types(lower_on("pytorch", LAST + pool + "'max'", "f32[1, 9, 4]").steps) ==
          "transpose; pool_1d; transpose");
    CHECK(list_types(lower_on("pytorch", pool + "'sum'", "f32[1, 4, 9]").steps) ==
          "reshape; pool_2d; reshape");
  }
}

TEST_CASE("a scaled sum of integers rounds exact halves away from zero") {
  for (std::int64_t kernel = 2; kernel <= 400; kernel += 2) {
    Pool1DAttrs const pool{.pool_type = PoolOp::AVG, .kernel = {kernel}, .stride = {1}};
    auto const x = reference::Tensor::generate({{1, 2, kernel}, DataType::I8}, [](Dims const& at) {
      return static_cast<double>(at[2] % 2 * (1 - 2 * at[1]));
    });
    CAPTURE(kernel);
    CHECK(run_steps(lower(get_target("linalg"), pool, x.shape)->steps, x).values ==
          std::vector<double>{1, -1});
  }
}

TEST_CASE("a sum is an average with a divisor of 1, in preference to a scale") {
  Lowering const lowering =
      lower_on("pytorch", "'pool_type': 'sum', 'kernel': 3, 'stride': 1", "f32[1, 1, 4, 4]");
  REQUIRE(list_types(lowering.steps) == "pool_2d");
  CHECK(get_step<Pool2DAttrs>(lowering, 0).divisor_override == 1);
}

TEST_CASE("an integer average, which saturates, does not become a sum, which wraps") {
  std::string const pool = "'pool_type': 'avg', 'kernel': 3, 'stride': 1, 'divisor_override': 1";
  CHECK(lower_on("linalg", pool, "i32[1, 1, 4]").verdict == Verdict::UNSUPPORTED);
  CHECK(list_types(lower_on("linalg", pool + ", 'output_dtype': 'i32'", "i8[1, 1, 4]").steps) == "pool_1d");
}

TEST_CASE("a stride that is too long becomes a divisor of it and a slice") {
  Lowering const lowering =
      lower_on("ethos_u", LAST + "'pool_type': 'max', 'kernel': [2, 4], 'stride': [5, 4]", "i8[1, 3, 20, 4]");
  REQUIRE(list_types(lowering.steps) == "slice; pool_2d; slice");
  CHECK(get_step<Pool2DAttrs>(lowering, 1).stride == PerAxis<2>{1, 2});
  CHECK(get_step<SliceAttrs>(lowering, 2) == SliceAttrs{2, 0, 9, 2});
}

TEST_CASE("a dilation that divides the stride becomes a slice") {
  std::string const pool = LAST + "'pool_type': 'max', 'kernel': [1, 3], 'dilation': 2, 'stride': ";
  CHECK(list_types(lower_on("cudnn", pool + "2", "f32[1, 9, 9, 1]").steps) == "slice; pool_2d");
  CHECK(lower_on("cudnn", pool + "3", "f32[1, 9, 9, 1]").verdict == Verdict::UNSUPPORTED);
}

TEST_CASE("an average whose padding cannot be written gets more, and its extra outputs are cut") {
  std::string const pool = LAST + "'pool_type': 'avg', 'kernel': 3, 'stride': 1, 'padding': [[0, 1], [1, 1]]";
  for (std::string_view const target : {"cudnn", "tflite"}) {
    Lowering const lowering = lower_on(target, pool, "f32[1, 8, 8, 1]");
    REQUIRE(list_types(lowering.steps) == "pool_2d; slice");
    CHECK(get_step<SliceAttrs>(lowering, 1) == SliceAttrs{.dim = 1, .start = 1, .stop = 8});
  }
}

TEST_CASE("an activation stays fused where it can") {
  std::string const pool = "'kernel': 2, 'stride': 2, 'activation': 'relu', 'pool_type': ";
  CHECK(list_types(lower_on("tflite", pool + "'max'", "f32[1, 2, 4, 4]").steps) ==
        "transpose; pool_2d; transpose");
  CHECK(list_types(lower_on("tflite", LAST + pool + "'min'", "f32[1, 4, 4, 2]").steps) ==
        "element_unary; pool_2d; element_unary; element_unary");
}

TEST_CASE("a smooth activation reads the pooled value as the output's type holds it") {
  for (std::string_view const target : {"tflite", "linalg"}) {
    for (Activation const& activation : {Activation::gelu(), Activation::tanh(), Activation::sigmoid()}) {
      Pool2DAttrs const pool{.pool_type = PoolOp::AVG,
                             .kernel = {3, 3},
                             .stride = {1, 1},
                             .layout = Layout::CHANNELS_LAST,
                             .activation = activation};
      Operator const op{pool};
      reference::Tensor const x = make_data(whole("bf16[1, 12, 12, 4]"), Values::FINITE, 1);
      Lowering const lowering = lower(get_target(target), pool, x.shape).value();
      CAPTURE(list_types(lowering.steps));
      CHECK(find_difference(run_steps(lowering.steps, x), run_steps({&op, 1}, x), 0) == "");
    }
  }
}

TEST_CASE("the reason says what no step can mend") {
  std::string const pool = LAST + "'pool_type': 'max', 'kernel': 2, 'stride': 2";
  CHECK(lower_on("tosa", pool, "f32[1, 4, 4, 4, 1]").reason.starts_with("No rewrite changes the number"));
  CHECK(lower_on("ethos_u", pool, "i8[2, 4, 4, 1]").reason.ends_with("Shard them."));
  CHECK(lower_on("ethos_u", pool, "f32[1, 4, 4, 1]").reason.ends_with("gives exactly this max of f32."));
}

TEST_CASE("notes are about the pool that runs") {
  std::string const pool = LAST + "'kernel': 2, 'stride': 2, 'pool_type': ";
  CHECK(lower_on("tflite", pool + "'min'", "f32[1, 4, 4, 1]").notes.back() ==
        "Without that delegate, a max skips NaN.");
  CHECK(lower_on("tflite", pool + "'max'", "i8[1, 4, 4, 1]").notes.empty());
  CHECK(lower_on("tflite", pool + "'avg'", "f32[1, 4, 4, 1]").notes.size() == 2);
}

TEST_CASE("huge attributes give a valid chain or none") {
  int rewrites = 0;
  check_property("huge", 1000, [&] {
    auto const draw_huge = [] {
      return std::max<std::int64_t>(
          1, (std::int64_t{1} << draw_from({0, 1, 2, 20, 31, 58, 59, 60})) - draw(0, 2));
    };
    Pool2DAttrs const pool{.pool_type = draw_from({PoolOp::MAX, PoolOp::MIN, PoolOp::AVG, PoolOp::SUM}),
                           .kernel = {draw_huge(), draw(1, 2)},
                           .stride = {draw_huge(), 1},
                           .padding = {{{draw_huge() - 1, draw_huge() - 1}, {}}},
                           .dilation = {draw_chance() ? 1 : draw_huge(), 1},
                           .ceil_mode = draw_chance(),
                           .count_include_pad = draw_chance()};
    TensorShape const input{{1, draw(1, 3), draw_huge(), 2}, draw_from({DataType::I8, DataType::BF16})};
    if (!get_output_shape(pool, input)) {
      discard_case();
    }
    for (Target const& target : get_built_in_targets()) {
      if (Lowering const lowering = lower(target, pool, input).value(); !lowering.steps.empty()) {
        PROPERTY_REQUIRE(find_fault(target, lowering, {pool, input}).empty());
        ++rewrites;
      }
    }
  });
  CHECK_COVERAGE(rewrites > 500);
}

}  // namespace
}  // namespace shardwise::test
