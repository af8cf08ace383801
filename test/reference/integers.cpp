#include <numeric>

#include "helpers.h"

namespace shardwise::test {
namespace {

/// The engine lets no integer terms reach another type, so a wrong rule has to lie about the type too.
void hide_widening(Signature& signature) {
  signature.outputs[0].dtype = signature.inputs[0].dtype;
  signature.nonlinearity = {};
}

TEST_CASE("integers wrap in their own types") {
  ReduceAttrs const sum{ReduceOp::SUM, {0}};
  CHECK(gives(sum, {tensor("i8[2]", {100, 100})}, {-56}));
  CHECK(gives(sum, {tensor("u8[2]", {200, 100})}, {44}));
  CHECK(gives(sum, {tensor("i64[3]", {0x1p62, 1, -0x1p62})}, {1}));
  CHECK(gives(sum, {tensor("i64[3]", {0x1p62, 0x1p62, 0x1p62})}, {-0x1p62}));
  CHECK(gives(sum, {tensor("u64[2]", {0x1p63, 0x1p63 + 0x1p20})}, {0x1p20}));
  CHECK(gives(sum, {tensor("i4[2]", {7, 2})}, {-7}));
  CHECK(gives(BatchMatmulAttrs{DataType::I32}, {tensor("i8[1]", {100}), tensor("i8[1]", {100})}, {10000}));
  CHECK(gives(ReduceAttrs{ReduceOp::MEAN, {0}}, {tensor("i8[2]", {100, 101})}, {101}));
  CHECK(gives(ReduceAttrs{ReduceOp::PROD, {0}}, {tensor("i16[2]", {300, 300})}, {24464}));
  CHECK(gives(CumulativeSumAttrs{0}, {tensor("i8[3]", {100, 100, -100})}, {100, -56, 100}));
  CHECK(gives(ElementUnaryAttrs{UnaryOp::NEG}, {tensor("i8[2]", {-128, 5})}, {-128, -5}));
  CHECK(gives(ElementUnaryAttrs{UnaryOp::ABS}, {tensor("i8[2]", {-128, -5})}, {-128, 5}));
  CHECK(gives(ElementScalarAttrs{BinaryOp::POW, 41}, {tensor("i32[1]", {3})}, {2069870691}));
  CHECK(gives(ElementScalarAttrs{BinaryOp::DIV, -1}, {tensor("i8[2]", {-128, 7})}, {-128, -7}));
  CHECK(gives(CastAttrs{DataType::U8}, {tensor("i32[2]", {-1, 258})}, {255, 2}));
  // The product needs 62 bits, of which a double would keep only the high ones.
  Tensor const greatest = tensor("i32[1]", {0x1p31 - 1});
  CHECK(gives(BatchMatmulAttrs{}, {greatest, greatest}, {1}));
}

TEST_CASE("integers that differ by one differ") {
  CHECK(get_difference(tensor("i32[]", {2e9}), tensor("i32[]", {2e9 + 1})) == 1);
}

TEST_CASE("a sum in pieces that is then widened gives another value") {
  auto const run = [](Operator const& op, Texts input, Spread const& held) {
    return run_tasks(get_schedule({op, shapes(input)}).value(), {&held, 1}, {evaluate_real}).value()[0];
  };
  Random random{1};
  Spread const halves =
      spread(tensor("i8[4]", {100, 100, -100, 0}), {whole("i8[4]"), {2}, {Placement::shard(0)}}, random);
  Spread const terms = run(ReduceAttrs{ReduceOp::SUM, {0}}, {"i8[4/2]"}, halves);
  CHECK(assemble(terms, whole("i8[]")).value() == tensor("i8[]", {100}));
  Spread const widened =
      run(CustomOperator{"wrong", WrongRule{CastAttrs{DataType::F32}, hide_widening}}, {"i8[] sum=2"}, terms);
  CHECK(assemble(widened, whole("f32[]")).value() == tensor("f32[]", {-156}));
}

TEST_CASE("the checker catches integer terms that pass a widening") {
  for (std::string const type : {"i4", "i8", "u8", "i16", "u16", "i32", "u32", "i64", "u64"}) {
    CAPTURE(type);
    std::string const terms = type + "[1, 4, 8] sum=2";
    CHECK(verify({ScaleAttrs{3}, shapes({terms})}).value().matches());
    CHECK(verify_wrong_rule(CastAttrs{DataType::F32}, {terms}, hide_widening)
              .mismatch.starts_with("output 0 differs"));
  }
  Pool1DAttrs const pool{
      .pool_type = PoolOp::SUM, .kernel = {2}, .stride = {2}, .output_dtype = DataType::I64};
  CHECK(verify_wrong_rule(pool, {"i32[1, 4, 8] sum=2"}, hide_widening)
            .mismatch.starts_with("output 0 differs"));
}

TEST_CASE("terms of any 64-bit integers add up exactly") {
  CHECK(verify(allowing_all(CumulativeSumAttrs{0}, {"u64[8/2] sum=3"})).value().mismatch == "");
  for (Values const& values : {Values{1, -2, 0}, Values{0x1p53 - 1, 3, -0x1p63}, Values{0x1p63, 0x1p60, 7}}) {
    CHECK(verify({NoopAttrs{}, shapes({"i64[3] sum=5"})}, {.inputs = {tensor("i64[3]", values)}})
              .value()
              .matches());
  }
}

TEST_CASE("products in a wider type verify exactly") {
  for (DataType const wider : {DataType::I64, DataType::F64}) {
    LinearAttrs const layer{.out_channels = 3, .use_bias = true, .output_dtype = wider};
    CHECK(verify({layer, shapes({"i32[4, 8/2]"})}, {.gradients = true}).value().mismatch == "");
  }
}

TEST_CASE("an evaluator that works in plain doubles still verifies") {
  auto const dot = [](Operator const& /*op*/, std::span<Tensor const> inputs) {
    Values const& a = inputs[0].values;
    return Tensors{{{{}, inputs[0].shape.dtype},
                    {std::inner_product(a.begin(), a.end(), inputs[1].values.begin(), 0.0)}}};
  };
  CustomOperator const op{"dot", WrongRule{BatchMatmulAttrs{}, [](Signature& /*signature*/) {}}};
  for (std::string const type : {"i8", "i16", "i32", "i64"}) {
    CAPTURE(type);
    CHECK(verify({op, shapes({type + "[12/2] sum=2", type + "[12/2] copy=2"})}, {.evaluator = dot})
              .value()
              .mismatch == "");
  }
}

}  // namespace
}  // namespace shardwise::test
