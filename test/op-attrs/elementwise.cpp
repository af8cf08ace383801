#include "support/answers.h"

namespace shardwise::test {
namespace {

TEST_CASE("one input") {
  SUBCASE("shards and copies pass any function") {
    CHECK(answer(ElementUnaryAttrs{UnaryOp::GELU}, {"f32[6/2, 8] copy=3"}) == "f32[6/2, 8] copy=3");
  }
  SUBCASE("partial sums pass what is linear") {
    for (Operator const& op :
         std::vector<Operator>{ElementUnaryAttrs{UnaryOp::NEG}, ScaleAttrs{0.5},
                               ElementScalarAttrs{BinaryOp::DIV, 3}, DropoutAttrs{0.1}, NoopAttrs{}}) {
      CHECK_MESSAGE(answer(op, {"f32[6] sum=2"}) == "f32[6] sum=2", to_string(op));
    }
    CHECK(answer(CastAttrs{DataType::BF16}, {"f32[6] sum=2"}) == "bf16[6] sum=2");
  }
  SUBCASE("and nothing else") {
    for (Operator const& op :
         std::vector<Operator>{ElementUnaryAttrs{UnaryOp::RELU}, ActivationAttrs{Activation::clip(0, 6)},
                               ElementScalarAttrs{BinaryOp::ADD, 3},
                               ElementScalarAttrs{BinaryOp::DIV, 3, true}, CastAttrs{DataType::I64}}) {
      CHECK_MESSAGE(answer(op, {"f32[6] sum=2"}) == "not_linear", to_string(op));
    }
    CHECK(answer(ScaleAttrs{0.5}, {"i32[6] sum=2"}) == "not_linear");
  }
  SUBCASE("types") {
    CHECK(answer(ElementUnaryAttrs{UnaryOp::IS_NAN}, {"f16[6/2]"}) == "bool[6/2]");
    CHECK(answer(ElementUnaryAttrs{UnaryOp::EXP}, {"i32[6]"}) == "invalid_shape");
    CHECK(answer(ElementScalarAttrs{BinaryOp::ADD, 0.5}, {"i32[6]"}) == "invalid_attrs");
  }
  SUBCASE("dropout knows where its piece lies") {
    CHECK(std::get<DropoutAttrs>(local_operator(DropoutAttrs{0.1}, {"f32[6, 8/2]"}, 1)).origin == Dims{0, 4});
  }
}

TEST_CASE("two inputs") {
  ElementBinaryAttrs const add{BinaryOp::ADD};
  ElementBinaryAttrs const mul{BinaryOp::MUL};
  SUBCASE("a broadcast operand is copied") {
    CHECK(answer(add, {"f32[6/2, 8/4, 12]", "f32[8/4, 1] copy=2"}) == "f32[6/2, 8/4, 12]");
  }
  SUBCASE("a sum needs both partial") {
    CHECK(answer(add, {"f32[4] sum=2", "f32[4] sum=2"}) == "f32[4] sum=2");
    CHECK(answer(add, {"f32[4] sum=2", "f32[1] copy=2"}) == "not_linear");
  }
  SUBCASE("the advice is to make the whole operand partial, whichever comes first") {
    CHECK(refusal(add, {"f32[4] copy=2", "f32[4] sum=2"})
              .ends_with("make the inputs that it is combined with partial too."));
  }
  SUBCASE("a product needs a copy for each term") {
    CHECK(answer(mul, {"f32[4] sum=2 copy=3", "f32[4] sum=3 copy=2"}) == "f32[4] sum=6");
    CHECK(answer(mul, {"f32[4] sum=2", "f32[4] sum=2"}) == "degree_mismatch");
  }
  SUBCASE("a quotient is linear in its numerator only") {
    CHECK(answer(ElementBinaryAttrs{BinaryOp::DIV}, {"f32[4] sum=2", "f32[4] copy=2"}) == "f32[4] sum=2");
    CHECK(answer(ElementBinaryAttrs{BinaryOp::DIV}, {"f32[4] copy=2", "f32[4] sum=2"}) == "not_linear");
  }
  SUBCASE("comparisons and logic") {
    CHECK(answer(ElementBinaryAttrs{BinaryOp::LESS}, {"i64[4/2]", "i64[] copy=2"}) == "bool[4/2]");
    CHECK(answer(ElementBinaryAttrs{BinaryOp::AND}, {"f32[4]", "f32[4]"}) == "invalid_shape");
  }
  SUBCASE("where is linear in its branches together") {
    CHECK(answer(WhereAttrs{}, {"bool[4] copy=2", "f32[4] sum=2", "f32[] sum=2"}) == "f32[4] sum=2");
  }
  SUBCASE("refuses sizes that do not broadcast") {
    CHECK(refusal(add, {"f32[6, 8]", "f32[7]"}) ==
          "element_binary: dimension 0 of b (input 1) has size 7, but must have size 8.");
  }
}

}  // namespace
}  // namespace shardwise::test
