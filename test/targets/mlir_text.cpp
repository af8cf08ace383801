#include <shardwise/targets/mlir.h>

#include <cmath>

#include "helpers/pools.h"
#include "support/shapes.h"

// What needs no MLIR tools. The tests in mlir/ verify and run the text.

namespace shardwise::test {
namespace {

using namespace targets;

std::string emit(MlirDialect dialect, std::vector<Operator> const& steps, std::string_view input,
                 std::string_view name = "pool") {
  auto const text = emit_mlir(dialect, steps, whole(input), name);
  return text ? *text : "error: " + text.error().message;
}

TEST_CASE("TOSA lists padding as top, bottom, left, right") {
  Pool2DAttrs const pool{
      .kernel = {3, 4}, .stride = {1, 2}, .padding = {{{0, 1}, {2, 3}}}, .layout = Layout::CHANNELS_LAST};
  CHECK(emit(MlirDialect::TOSA, {pool}, "f32[1, 8, 9, 5]") ==
        "func.func @pool(%x: tensor<1x8x9x5xf32>) -> tensor<1x7x6x5xf32> {\n"
        "  %0 = tosa.max_pool2d %x {kernel = array<i64: 3, 4>, stride = array<i64: 1, 2>, "
        "pad = array<i64: 0, 1, 2, 3>} : (tensor<1x8x9x5xf32>) -> tensor<1x7x6x5xf32>\n"
        "  return %0 : tensor<1x7x6x5xf32>\n"
        "}\n");
}

TEST_CASE("Linalg has one multiplication for the steps of a weighting") {
  Lowering const lowering =
      lower_on("linalg", "'pool_type': 'avg', 'kernel': 3, 'stride': 1, 'padding': 1", "f32[1, 2, 8, 8]");
  std::string const text = emit(MlirDialect::LINALG, lowering.steps, "f32[1, 2, 8, 8]");
  CHECK(text.find("linalg.pooling_") == text.rfind("linalg.pooling_"));
  CHECK(text.find("linalg.index 2") < text.find("linalg.index 3"));
}

TEST_CASE("a pad is written only if it adds a constant") {
  for (MlirDialect const dialect : {MlirDialect::TOSA, MlirDialect::LINALG}) {
    for (PadMode const mode : {PadMode::REFLECT, PadMode::EDGE, PadMode::WRAP}) {
      CHECK(emit(dialect, {PadAttrs{{Padding{1, 1}}, 0, mode}}, "f32[4]").find("has no form of pad") !=
            std::string::npos);
    }
    CHECK(emit(dialect, {PadAttrs{{Padding{-1, 1}}}}, "f32[4]").starts_with("error: "));
    CHECK(emit(dialect, {PadAttrs{{Padding{1, 1}}, -HUGE_VAL}}, "f16[4]").find("0xFC00") !=
          std::string::npos);
  }
}

TEST_CASE("what a dialect cannot express is an error") {
  Pool2DAttrs const pool{.kernel = {2, 2}, .stride = {2, 2}};
  CHECK(
      emit(MlirDialect::TOSA, {pool}, "f32[1, 1, 4, 4]").starts_with("error: the layout is channels_first"));
  CHECK(emit(MlirDialect::TOSA, {CastAttrs{DataType::F64}}, "f32[4]") ==
        "error: tosa has no form of cast(dtype=f64) on f32[4]");
  CHECK(emit(MlirDialect::LINALG, {SoftmaxAttrs{}}, "f32[4]")
            .starts_with("error: linalg has no form of softmax"));
  CHECK(emit(MlirDialect::LINALG, {pool}, "f32[4]").starts_with("error: pool_2d"));
  CHECK(emit(MlirDialect::LINALG, {}, "f32[4]") == "error: there are no steps to write");
  CHECK(
      emit(MlirDialect::LINALG, {pool}, "f32[1, 1, 4, 4]", "f() {").starts_with("error: a function's name"));
}

}  // namespace
}  // namespace shardwise::test
