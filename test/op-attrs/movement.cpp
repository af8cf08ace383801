#include "support/answers.h"

namespace shardwise::test {
namespace {

TEST_CASE("reshape keeps a shard exactly when the cuts line up") {
  SUBCASE("merging") {
    CHECK(answer(ReshapeAttrs{{72, 8}}, {"f32[6/2, 12, 8/4]"}) == "f32[72/2, 8/4]");
  }
  SUBCASE("splitting") {
    CHECK(answer(ReshapeAttrs{{6, -1, 8}}, {"f32[6, 96/3] sum=2"}) == "f32[6, 12/3, 8] sum=2");
  }
  SUBCASE("regrouping") {
    CHECK(answer(ReshapeAttrs{{4, 15}}, {"f32[6/2, 10]"}) == "f32[4/2, 15]");
  }
  SUBCASE("a degree that spills into the next dimension") {
    CHECK(answer(ReshapeAttrs{{4, 6}}, {"f32[24/8]"}) == "f32[4/4, 6/2]");
    CHECK(answer(ReshapeAttrs{{24}}, {"f32[4/4, 6/2]"}) == "f32[24/8]");
  }
  SUBCASE("uneven pieces") {
    CHECK(answer(ReshapeAttrs{{10, 2}}, {"f32[5/3, 4]"}) == "f32[10/3, 2]");
    CHECK(answer(ReshapeAttrs{{12}}, {"f32[3/2, 4]"}) == "cannot_shard");
  }
  SUBCASE("refuses an inner dimension") {
    CHECK(answer(ReshapeAttrs{{72}}, {"f32[6, 12/2]"}) == "cannot_shard");
  }
  SUBCASE("refuses another element count") {
    CHECK(refusal(ReshapeAttrs{{5, 5}}, {"f32[6, 4]"}) ==
          "reshape: x (input 0) has 24 elements, but the new dimensions hold 25.");
  }
  SUBCASE("flat") {
    CHECK(answer(FlatAttrs{}, {"f32[8/2, 6/3, 5, 5]"}) == "f32[8/2, 150/3]");
  }
}

TEST_CASE("transpose and broadcast") {
  SUBCASE("degrees move with their dimensions") {
    CHECK(answer(TransposeAttrs{{2, 0, 1}}, {"f32[6/2, 12/3, 8] sum=5"}) == "f32[8, 6/2, 12/3] sum=5");
  }
  SUBCASE("refuses what is no permutation") {
    CHECK(answer(TransposeAttrs{{0, 0}}, {"f32[6, 6]"}) == "invalid_attrs");
  }
  SUBCASE("new dimensions are whole") {
    CHECK(answer(BroadcastAttrs{{6, 12, 8}}, {"f32[12/2, 1] copy=3"}) == "f32[6, 12/2, 8] copy=3");
  }
}

TEST_CASE("slice, pad and reverse") {
  SUBCASE("other dimensions") {
    CHECK(answer(SliceAttrs{1, -5, 99}, {"f32[6/2, 12]"}) == "f32[6/2, 5]");
  }
  SUBCASE("a stride that lines up") {
    CHECK(answer(SliceAttrs{0, 1, 12, 2}, {"f32[12/3]"}) == "f32[6/3]");
  }
  SUBCASE("a slice that shifts the cuts needs a halo") {
    CHECK(answer(SliceAttrs{0, 0, 5}, {"f32[12/2]"}) == "needs_halo");
  }
  SUBCASE("refuses an empty slice") {
    CHECK(answer(SliceAttrs{0, 5, 5}, {"f32[12]"}) == "invalid_shape");
  }
  SUBCASE("each end pads its own side") {
    CHECK(local_operator(PadAttrs{{{2, 2}}}, {"f32[12/2]"}, 1) == Operator{PadAttrs{{{0, 2}}}});
  }
  SUBCASE("only zeros pad partial sums") {
    CHECK(answer(PadAttrs{{{4, 0}}}, {"f32[12] sum=2"}) == "f32[16] sum=2");
    CHECK(answer(PadAttrs{{{4, 0}}, 1}, {"f32[12] sum=2"}) == "not_linear");
  }
  SUBCASE("reverse needs its dimension whole") {
    CHECK(answer(ReverseAttrs{1}, {"f32[6/2, 12]"}) == "f32[6/2, 12]");
    CHECK(answer(ReverseAttrs{1}, {"f32[6, 12/2]"}) == "cannot_shard");
  }
}

TEST_CASE("concat and split") {
  SUBCASE("other dimensions") {
    CHECK(answer(ConcatAttrs{1}, {"f32[6/2, 12] sum=2", "f32[6/2, 10] sum=2", "f32[6/2, 1] sum=2"}) ==
          "f32[6/2, 23] sum=2");
    CHECK(answer(SplitAttrs{1, {4, 8}}, {"f32[6/2, 12]"}) == "f32[6/2, 4]; f32[6/2, 8]");
  }
  SUBCASE("refuses the joined dimension") {
    CHECK(answer(ConcatAttrs{1}, {"f32[6, 12] copy=2", "f32[6, 10/2]"}) == "cannot_shard");
  }
  SUBCASE("refuses sizes that do not add up") {
    CHECK(answer(SplitAttrs{1, {4, 7}}, {"f32[6, 12]"}) == "invalid_shape");
  }
  SUBCASE("names the one input of many that is at fault") {
    std::vector inputs(10000, parallel("f32[6/2, 3]"));
    CHECK(get_output_shape(ConcatAttrs{1}, inputs) == parallel("f32[6/2, 30000]"));
    inputs[9876] = parallel("f32[6, 3] copy=2");
    CHECK(get_output_shape(ConcatAttrs{1}, inputs).error().operand == 9876);
  }
}

TEST_CASE("input and weight") {
  TensorShape const shape = whole("f32[8, 4]");
  SUBCASE("whole by default") {
    CHECK(answer(InputAttrs{shape}, {}) == "f32[8, 4]");
  }
  SUBCASE("stored in shards or copies") {
    CHECK(answer(WeightAttrs{shape}, {"f32[8/2, 4] copy=2"}) == "f32[8/2, 4] copy=2");
  }
  SUBCASE("a weight is never stored as partial sums") {
    CHECK(answer(WeightAttrs{shape}, {"f32[8, 4] sum=2"}) == "not_linear");
  }
}

TEST_CASE("the parallel operators") {
  char const* const input = "f32[16/2, 24] sum=4 copy=3";
  SUBCASE("repartition") {
    CHECK(answer(RepartitionAttrs{0, 4}, {input}) == "f32[16/8, 24] sum=4 copy=3");
    CHECK(answer(RepartitionAttrs{0, 16}, {input}) == "empty_shard");
  }
  SUBCASE("combine") {
    CHECK(answer(CombineAttrs{-2, 2}, {input}) == "f32[16, 24] sum=4 copy=3");
    CHECK(answer(CombineAttrs{0, 3}, {input}) == "degree_mismatch");
  }
  SUBCASE("replicate") {
    CHECK(answer(ReplicateAttrs{2}, {input}) == "f32[16/2, 24] sum=4 copy=6");
    CHECK(answer(ReplicateAttrs{0}, {input}) == "invalid_attrs");
    CHECK(answer(ReplicateAttrs{std::int64_t{1} << 60}, {input}) == "too_large");
  }
  SUBCASE("reduction") {
    CHECK(answer(ReductionAttrs{2}, {input}) == "f32[16/2, 24] sum=2 copy=3");
    CHECK(answer(ReductionAttrs{3}, {input}) == "degree_mismatch");
  }
  SUBCASE("leave the whole tensor as it is") {
    CHECK(get_output_shape(ReductionAttrs{2}, whole("f32[16]")) == whole("f32[16]"));
  }
  SUBCASE("have no independent tasks") {
    CHECK(code_of(get_tasks(CombineAttrs{0, 2}, shapes({input}))) == "cannot_shard");
  }
}

}  // namespace
}  // namespace shardwise::test
