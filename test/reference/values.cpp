#include <cmath>
#include <numeric>
#include <unordered_set>

#include "helpers.h"

namespace shardwise::test {
namespace {

TEST_CASE("pools") {
  Tensor const x = tensor("f32[1, 1, 5]", {1, 2, 3, 4, 5});
  Pool1DAttrs pool{.pool_type = PoolOp::AVG, .kernel = {2}, .stride = {2}, .padding = {{{1, 0}}}};
  CHECK(gives(pool, {x}, {1, 2.5, 4.5}));
  pool.count_include_pad = true;
  CHECK(gives(pool, {x}, {0.5, 2.5, 4.5}));
  pool.padding = {};
  pool.ceil_mode = true;
  CHECK(gives(pool, {x}, {1.5, 3.5, 5}));
  CHECK(gives(pool, {tensor("i8[1, 1, 4]", {1, 2, -1, -2})}, {2, -2}));
  pool.pool_type = PoolOp::MAX;
  CHECK(gives(pool, {tensor("f32[1, 1, 5]", {NAN, 1, 1, NAN, -INFINITY})}, {NAN, NAN, -INFINITY}));
}

TEST_CASE("rounding divisions and bits") {
  Tensor const a = tensor("i8[4]", {7, -7, 7, -128});
  Tensor const b = tensor("i8[4]", {2, 2, -2, 8});
  CHECK(gives(ElementBinaryAttrs{BinaryOp::FLOOR_DIV}, {a, b}, {3, -4, -4, -16}));
  CHECK(gives(ElementBinaryAttrs{BinaryOp::REMAINDER}, {a, b}, {1, 1, -1, 0}));
  CHECK(gives(ElementBinaryAttrs{BinaryOp::BITWISE_XOR}, {a, b}, {5, -5, -7, -120}));
  CHECK(gives(ElementBinaryAttrs{BinaryOp::SHIFT_LEFT}, {a, b}, {28, -28, 0, 0}));
  CHECK(gives(ElementBinaryAttrs{BinaryOp::SHIFT_RIGHT}, {a, b}, {1, -2, 0, -1}));
  CHECK(gives(ElementUnaryAttrs{UnaryOp::BITWISE_NOT}, {tensor("u8[2]", {0, 200})}, {255, 55}));
  CHECK(gives(ElementScalarAttrs{BinaryOp::FLOOR_DIV, 0.1}, {tensor("f64[1]", {1})}, {9}));
  CHECK(gives(ElementBinaryAttrs{BinaryOp::FLOOR_DIV},
              {tensor("f32[3]", {1, -1, 1}), tensor("f32[3]", {INFINITY, INFINITY, -INFINITY})},
              {0, -1, -1}));
}

TEST_CASE("products") {
  Tensor const x = tensor("f32[1, 2, 3]", {1, 2, 3, 4, 5, 6});
  CHECK(gives(Conv1DAttrs{.out_channels = 2, .kernel = {2}, .groups = 2, .use_bias = true},
              {x, tensor("f32[2, 1, 2]", {1, 10, 0, -1}), tensor("f32[2]", {0, 100})}, {21, 32, 95, 94}));
  CHECK(gives(
      ConvTranspose1DAttrs{
          .out_channels = 1, .kernel = {2}, .stride = {2}, .padding = {{{1, 0}}}, .output_padding = {1}},
      {x, tensor("f32[2, 1, 2]", {1, 10, 0, 100})}, {410, 2, 520, 3, 630, 0}));
  CHECK(gives(LinearAttrs{1, true, Activation::relu()},
              {x, tensor("f32[1, 3]", {1, 0, 1}), tensor("f32[1]", {-5})}, {0, 5}));
  CHECK(gives(BatchMatmulAttrs{}, {x, tensor("f32[3, 2]", {1, 0, 0, 1, 1, 1})}, {4, 5, 10, 11}));
  Tensor const qk = tensor("f32[1, 1, 2, 1]", {0, std::log(3.0)});
  CHECK(gives(AttentionAttrs{true},
              {tensor("f32[1, 1, 2, 1]", {1, 1}), qk, tensor("f32[1, 1, 2, 1]", {4, 8})}, {4, 7}));
}

TEST_CASE("statistics") {
  Tensor const x = tensor("f32[2, 2]", {1, 3, 7, 1});
  CHECK(gives(SoftmaxAttrs{0}, {tensor("f32[2]", {1000, 1000 + std::log(3.0)})}, {0.25, 0.75}));
  CHECK(gives(LayerNormAttrs{{1}, true}, {x, tensor("f32[2]", {2, 3}), tensor("f32[2]", {10, 20})},
              {8, 23, 12, 17}));
  CHECK(gives(RmsNormAttrs{{1}}, {tensor("f32[1, 2]", {7, 1})}, {1.4, 0.2}));
  CHECK(gives(BatchNormAttrs{true}, {x, tensor("f32[2]", {2, 3}), tensor("f32[2]", {10, 20})},
              {8, 23, 12, 17}));
  CHECK(gives(CrossEntropyAttrs{}, {tensor("f32[2, 2]", {0, 0, 0, std::log(3.0)}), tensor("i64[2]", {1, 0})},
              {std::log(8.0) / 2}));
  CHECK(gives(ReduceAttrs{ReduceOp::ARG_MIN, {0, 1}}, {x}, {0}));
  CHECK(gives(CumulativeSumAttrs{1, true, true}, {x}, {3, 0, 1, 0}));
  CHECK(gives(TopKAttrs{1}, {x}, {1, 0}, 1));
}

TEST_CASE("lookups and movement") {
  Tensor const x = tensor("f32[3, 2]", {1, 2, 3, 4, 5, 6});
  CHECK(gives(EmbeddingAttrs{3, 2, AggregateOp::AVG}, {tensor("i32[2]", {0, 2}), x}, {3, 4}));
  CHECK(gives(GatherAttrs{1}, {x, tensor("i32[]", {1})}, {2, 4, 6}));
  CHECK(gives(GatherElementsAttrs{0}, {x, tensor("i32[1, 2]", {2, 0})}, {5, 2}));
  CHECK(gives(TransposeAttrs{{1, 0}}, {x}, {1, 3, 5, 2, 4, 6}));
  CHECK(gives(SliceAttrs{0, -3, 9, 2}, {x}, {1, 2, 5, 6}));
  CHECK(gives(PadAttrs{{{1, 0}}, 9}, {tensor("f32[2]", {1, 2})}, {9, 1, 2}));
  CHECK(gives(SplitAttrs{1, {1, 1}}, {x}, {2, 4, 6}, 1));
}

TEST_CASE("dropout drops about its rate, and scales the rest") {
  Tensor const y =
      evaluate(DropoutAttrs{0.25}, Tensors{Tensor::filled(whole("f32[100, 100]"), 3)}).value()[0];
  auto const kept = std::count(y.values.begin(), y.values.end(), 4);
  CHECK(kept + std::count(y.values.begin(), y.values.end(), 0) == 10000);
  CHECK(std::abs(kept - 7500) < 200);
}

TEST_CASE("random values differ with the seed and the step") {
  Tensors const ones{Tensor::filled(whole("f32[100, 100]"), 1)};
  auto const draw_mask = [&](std::int64_t seed, std::int64_t step) {
    return evaluate(DropoutAttrs{.rate = 0.5, .seed = seed, .step = step}, ones).value()[0].values;
  };
  std::vector const masks{draw_mask(0, 0), draw_mask(0, 1), draw_mask(1, 0), draw_mask(1, 1)};
  CHECK(draw_mask(1, 0) == masks[2]);
  for (std::size_t a = 0; a < masks.size(); ++a) {
    for (std::size_t b = 0; b < a; ++b) {
      int const agreements = std::inner_product(masks[a].begin(), masks[a].end(), masks[b].begin(), 0,
                                                std::plus{}, std::equal_to{});
      CHECK(std::abs(agreements - 5000) < 200);
    }
  }
}

TEST_CASE("random tensors have their distribution's mean and variance") {
  auto const measure = [](Distribution distribution, ReduceOp function) {
    Tensors const values =
        evaluate(RandomAttrs{distribution}, Tensors{Tensor::filled(whole("f32[100, 100]"))}).value();
    return evaluate(ReduceAttrs{function, {0, 1}}, values).value()[0].values[0];
  };
  CHECK(std::abs(measure(Distribution::UNIFORM, ReduceOp::MEAN) - 0.5) < 0.015);
  CHECK(std::abs(measure(Distribution::UNIFORM, ReduceOp::VARIANCE) - 1.0 / 12) < 0.005);
  CHECK(std::abs(measure(Distribution::NORMAL, ReduceOp::MEAN)) < 0.05);
  CHECK(std::abs(measure(Distribution::NORMAL, ReduceOp::VARIANCE) - 1) < 0.07);
}

TEST_CASE("tensors and verifications print, compare and hash") {
  Tensor const x = tensor("f32[2]", {1, 2.5});
  CHECK(fmt::format("{}", x) == "{shape=f32[2], values=[1.0,2.5]}");
  CHECK(std::unordered_set{x, x, tensor("f32[2]", {1, 2})}.size() == 2);
  CHECK(std::unordered_set{Held{{}, x}, Held{{.term = 1}, x}}.size() == 2);
  CHECK(to_string(Verification{2, 1, "wrong"}) == "{tasks=2, difference=1.0, mismatch=wrong}");
}

TEST_CASE("random inputs keep a long product well above the tolerance") {
  ReduceAttrs const product{ReduceOp::PROD, {0}};
  Random random{1};
  Tensors const inputs = make_random_inputs(product, std::vector{whole("f32[1000]")}, random);
  CHECK(std::abs(evaluate(product, inputs).value()[0].values[0]) > 1e-3);
}

TEST_CASE("evaluate refuses") {
  CHECK(code_of(evaluate(MaxUnpool1DAttrs{.kernel = {2}, .stride = {2}},
                         Tensors{tensor("f32[1, 1, 2]", {1, 2}), tensor("i64[1, 1, 2]", {2, 3})})) ==
        "invalid_shape");
  CHECK(code_of(evaluate(GatherAttrs{0}, Tensors{tensor("f32[2]", {1, 2}), tensor("i32[]", {2})})) ==
        "invalid_shape");
  CHECK(code_of(evaluate(NoopAttrs{}, Tensors{tensor("f32[3]", {1, 2})})) == "invalid_shape");
  CHECK(code_of(evaluate(LinearAttrs{1}, Tensors{tensor("f32[2]", {1, 2})})) == "invalid_shape");
}

}  // namespace
}  // namespace shardwise::test
