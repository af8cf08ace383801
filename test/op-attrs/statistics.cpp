#include "support/answers.h"

namespace shardwise::test {
namespace {

TEST_CASE("softmax") {
  SUBCASE("other dimensions") {
    CHECK(answer(SoftmaxAttrs{-1}, {"f32[6/2, 8]"}) == "f32[6/2, 8]");
  }
  SUBCASE("refuses its own dimension") {
    CHECK(refusal(SoftmaxAttrs{-1}, {"f32[6, 8/2]"})
              .starts_with(
                  "softmax: dimension 1 of x (input 0) is in 2 pieces, but the operator needs it whole."));
  }
  SUBCASE("refuses a dimension that does not exist") {
    CHECK(refusal(SoftmaxAttrs{2}, {"f32[6, 8]"}) ==
          "softmax: dim names dimension 2, but input 0 has rank 2.");
  }
}

TEST_CASE("layer_norm and rms_norm") {
  LayerNormAttrs const layer{.dims = {-1}, .affine = true};
  SUBCASE("sequence parallelism") {
    CHECK(weights(layer, {"f32[6, 8/4, 12]"}) == "f32[12] copy=4; f32[12] copy=4");
  }
  SUBCASE("partial scale and shift") {
    CHECK(answer(layer, {"f32[6, 12] copy=2", "f32[12] sum=2", "f32[12] sum=2"}) == "f32[6, 12] sum=2");
  }
  SUBCASE("RMS norm has no shift") {
    CHECK(weights(RmsNormAttrs{.dims = {2, 1}, .affine = true}, {"f32[6/2, 8, 12]"}) == "f32[8, 12] copy=2");
  }
  SUBCASE("refuses a normalised dimension") {
    CHECK(answer(layer, {"f32[6, 12/2]"}) == "cannot_shard");
  }
  SUBCASE("refuses a dimension named twice") {
    CHECK(answer(LayerNormAttrs{.dims = {1, -1}}, {"f32[6, 12]"}) == "invalid_attrs");
  }
}

TEST_CASE("batch_norm") {
  SUBCASE("channels") {
    CHECK(weights(BatchNormAttrs{.training = true}, {"f32[8, 12/3, 5]"}) == "f32[12/3]; f32[12/3]");
  }
  SUBCASE("refuses the batch while its statistics span it") {
    CHECK(answer(BatchNormAttrs{.training = true}, {"f32[8/2, 12, 5]"}) == "cannot_shard");
  }
  SUBCASE("the batch, in whole groups") {
    BatchNormAttrs const grouped{.training = true, .groups = 4};
    CHECK(local_operator(grouped, {"f32[8/2, 12, 5]"}, 0) ==
          Operator{BatchNormAttrs{.training = true, .groups = 2}});
    CHECK(answer(grouped, {"f32[8/8, 12, 5]"}) == "cannot_shard");
  }
  SUBCASE("stored statistics leave every dimension free") {
    CHECK(answer(BatchNormAttrs{}, {"f32[8/2, 12, 6/3]", "f32[12] copy=6", "f32[12] copy=6"}) ==
          "f32[8/2, 12, 6/3]");
  }
  SUBCASE("partial sums pass stored statistics only with a partial mean") {
    CHECK(answer(BatchNormAttrs{}, {"f32[8, 3] sum=2", "f32[3] copy=2", "f32[3] sum=2", "f32[3] sum=2",
                                    "f32[3] copy=2"}) == "f32[8, 3] sum=2");
    CHECK(answer(BatchNormAttrs{}, {"f32[8, 3] sum=2", "f32[3] copy=2", "f32[3] sum=2"}) == "not_linear");
  }
}

TEST_CASE("cross_entropy") {
  SUBCASE("a split batch gives a partial mean") {
    CHECK(answer(CrossEntropyAttrs{}, {"f32[7/2, 10]", "i64[7/2]"}) == "f32[] sum=2");
    CHECK(std::get<CrossEntropyAttrs>(local_operator(CrossEntropyAttrs{}, {"f32[7/2, 10]", "i64[7/2]"}, 1))
              .divisor == 7);
  }
  SUBCASE("without a reduction") {
    CHECK(answer(CrossEntropyAttrs{1, LossReduction::NONE}, {"f32[8/2, 10, 3]", "i64[8/2, 3]"}) ==
          "f32[8/2, 3]");
  }
  SUBCASE("refuses the classes") {
    CHECK(answer(CrossEntropyAttrs{}, {"f32[8, 10/2]", "i64[8] copy=2"}) == "cannot_shard");
  }
}

TEST_CASE("reduce") {
  SUBCASE("a kept dimension") {
    CHECK(answer(ReduceAttrs{ReduceOp::ARG_MAX, {1}, true}, {"f32[6/2, 8]"}) == "i64[6/2, 1]");
  }
  SUBCASE("a reduced dimension gives partial sums") {
    CHECK(answer(ReduceAttrs{ReduceOp::MEAN, {0, 1}}, {"f32[3/2, 4] sum=3"}) == "f32[] sum=6");
  }
  SUBCASE("refuses a split max") {
    CHECK(answer(ReduceAttrs{ReduceOp::MAX, {1}}, {"f32[6, 8/2]"}) == "cannot_shard");
  }
  SUBCASE("refuses a split integer mean") {
    CHECK(answer(ReduceAttrs{ReduceOp::MEAN, {1}}, {"i32[6, 8/2]"}) == "not_linear");
  }
}

TEST_CASE("cumsum and topk") {
  SUBCASE("a cumulative sum passes partial sums") {
    CHECK(answer(CumulativeSumAttrs{1}, {"f32[6/2, 8] sum=2"}) == "f32[6/2, 8] sum=2");
  }
  SUBCASE("a cumulative sum refuses its own dimension") {
    CHECK(answer(CumulativeSumAttrs{1}, {"f32[6, 8/2]"}) == "cannot_shard");
  }
  SUBCASE("topk gives values and indices") {
    CHECK(answer(TopKAttrs{3}, {"f32[6/2, 8]"}) == "f32[6/2, 3]; i64[6/2, 3]");
    CHECK(get_output_shape(TopKAttrs{3}, shapes({"f32[6/2, 8]"}), Halos::FORBID, 1) ==
          parallel("i64[6/2, 3]"));
    CHECK(code_of(get_output_shape(TopKAttrs{3}, shapes({"f32[6/2, 8]"}), Halos::FORBID, 2)) ==
          "invalid_shape");
  }
  SUBCASE("topk refuses more than there is") {
    CHECK(answer(TopKAttrs{9}, {"f32[6, 8]"}) == "invalid_shape");
  }
}

}  // namespace
}  // namespace shardwise::test
