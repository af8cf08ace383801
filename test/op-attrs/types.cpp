#include "support/answers.h"
#include "support/property.h"
#include "support/random_operators.h"

namespace shardwise::test {
namespace {

TEST_CASE("types") {
  SUBCASE("two elements of i4 share a byte") {
    CHECK(get_size_in_bytes(whole("i4[3, 5]")) == 8);
    CHECK(get_size_in_bytes(whole("f8_e4m3[3, 5]")) == 15);
    CHECK(get_size_in_bytes(whole("u64[3, 5]")) == 120);
  }
  SUBCASE("a lossless cast keeps every value") {
    using enum DataType;
    CHECK((is_lossless_cast(I4, I8) && is_lossless_cast(U16, I32) && is_lossless_cast(F8_E5M2, F16) &&
           is_lossless_cast(F8_E4M3, BF16)));
    CHECK(!(is_lossless_cast(I4, U8) || is_lossless_cast(U32, I32) || is_lossless_cast(U64, F64) ||
            is_lossless_cast(F8_E4M3, F8_E5M2) || is_lossless_cast(F8_E5M2, F8_E4M3)));
    CHECK(get_value_range(F8_E4M3) == Interval{-448, 448});
    CHECK(get_value_range(I4) == Interval{-8, 7});
  }
  SUBCASE("a product sums in a wider type") {
    CHECK(answer(LinearAttrs{.out_channels = 4, .output_dtype = DataType::I32}, {"i8[2, 6/2]"}) ==
          "i32[2, 4] sum=2");
    CHECK(weights(LinearAttrs{.out_channels = 4, .use_bias = true, .output_dtype = DataType::F32},
                  {"f8_e4m3[2, 6]"}) == "f8_e4m3[4, 6]; f32[4]");
    CHECK(answer(BatchMatmulAttrs{DataType::F16}, {"f32[2, 6]", "f32[6, 3]"}) == "invalid_attrs");
  }
}

TEST_CASE("integer partial sums, which add up only modulo their type,") {
  SUBCASE("pass what keeps the type") {
    CHECK(answer(ReduceAttrs{ReduceOp::SUM, {0}}, {"i8[4/2] sum=3"}) == "i8[] sum=6");
  }
  SUBCASE("pass no cast to a wider type") {
    CHECK(answer(CastAttrs{DataType::F32}, {"i8[] sum=2"}) == "not_linear");
    CHECK(answer(CastAttrs{DataType::I32}, {"u8[4] sum=2"}) == "not_linear");
    CHECK(answer(CastAttrs{DataType::F32}, {"f16[4] sum=2"}) == "f32[4] sum=2");
  }
  SUBCASE("pass no widening sum") {
    CHECK(answer(Pool1DAttrs{.pool_type = PoolOp::SUM, .kernel = 2, .stride = 2}, {"i8[1, 1, 4] sum=2"}) ==
          "not_linear");
    CHECK(answer(LinearAttrs{.out_channels = 4, .output_dtype = DataType::I32}, {"i8[2, 6] sum=2"}) ==
          "not_linear");
  }
  SUBCASE("never reach an output of more bits, in any operator") {
    check_property("integer terms", 3000, [] {
      Query const query = draw_accepted_query(draw_application());
      DataType const output = get_output_shape(query.op, query.inputs, query.allowances())->dtype;
      for (ParallelTensorShape const& input : query.inputs) {
        if (is_integer(input.dtype) && input.sum_degree.value > 1) {
          PROPERTY_REQUIRE(is_integer(output) && get_format(output).bits <= get_format(input.dtype).bits);
        }
      }
    });
  }
}

TEST_CASE("an operand without a gradient keeps its shape") {
  GradientShapes const gradients =
      get_gradient_shapes(WhereAttrs{}, shapes({"bool[8, 4] copy=2", "f32[8, 4] sum=2", "f32[8, 4] sum=2"}))
          .value();
  CHECK(gradients.inputs == shapes({"bool[8, 4] copy=2", "f32[8, 4] copy=2", "f32[8, 4] copy=2"}));
  check_property("gradient shapes", 1000, [] {
    Query const query = draw_accepted_query(draw_application());
    GradientShapes const all = get_gradient_shapes(query.op, query.inputs, query.allowances()).value();
    for (std::vector<ParallelTensorShape> const* const side : {&all.inputs, &all.outputs}) {
      for (ParallelTensorShape const& shape : *side) {
        PROPERTY_REQUIRE(validate(shape, query.allowances()).has_value());
      }
    }
  });
}

}  // namespace
}  // namespace shardwise::test
