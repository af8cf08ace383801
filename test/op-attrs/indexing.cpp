#include "support/answers.h"

namespace shardwise::test {
namespace {

TEST_CASE("scatter") {
  ScatterAttrs const add{.dim = 0, .add = true};
  SUBCASE("splits the other dimensions") {
    CHECK(answer(ScatterAttrs{}, {"f32[6, 4/2]", "i64[3, 4/2]", "f32[3, 4/2]"}) == "f32[6, 4/2]");
    CHECK(answer(ScatterAttrs{}, {"f32[6, 4/2]", "i64[3, 1] copy=2", "f32[3, 4/2]"}) == "f32[6, 4/2]");
  }
  SUBCASE("splits its target, and each task skips the others' indices") {
    CHECK(answer(add, {"f32[6/2, 4]", "i64[3, 4] copy=2", "f32[3, 4] copy=2"}) == "f32[6/2, 4]");
    CHECK(std::get<ScatterAttrs>(
              local_operator(add, {"f32[6/2, 4]", "i64[3, 4] copy=2", "f32[3, 4] copy=2"}, 1))
              .first_index == 3);
  }
  SUBCASE("splits its updates only if it adds them") {
    CHECK(answer(add, {"f32[6, 4] sum=2", "i64[4/2, 4]", "f32[4/2, 4]"}) == "f32[6, 4] sum=2");
    CHECK(answer(add, {"f32[6, 4] copy=2", "i64[4/2, 4]", "f32[4/2, 4]"}) == "not_linear");
    CHECK(answer(ScatterAttrs{}, {"f32[6, 4] sum=2", "i64[4/2, 4]", "f32[4/2, 4]"}) == "cannot_shard");
  }
}

TEST_CASE("sort splits the other dimensions") {
  CHECK(answer(SortAttrs{}, {"f32[4/2, 6]"}) == "f32[4/2, 6]; i64[4/2, 6]");
  CHECK(answer(SortAttrs{}, {"f32[4, 6] sum=2"}) == "not_linear");
}

TEST_CASE("embedding bags") {
  EmbeddingBagAttrs const sum{.num_entries = 100, .out_channels = 8};
  SUBCASE("split by bags") {
    CHECK(answer(sum, {"i64[20] copy=2", "i64[6/2, 2]", "f32[100, 8] copy=2"}) == "f32[6/2, 8]");
  }
  SUBCASE("split by columns of the table") {
    CHECK(answer(sum, {"i64[20] copy=2", "i64[6, 2] copy=2", "f32[100, 8/2]"}) == "f32[6, 8/2]");
  }
  SUBCASE("split by rows of the table, or by indices, give partial sums") {
    CHECK(answer(sum, {"i64[20] copy=2", "i64[6, 2] copy=2", "f32[100/2, 8]"}) == "f32[6, 8] sum=2");
    CHECK(answer(sum, {"i64[20/2]", "i64[6, 2] copy=2", "f32[100, 8] copy=2"}) == "f32[6, 8] sum=2");
  }
  SUBCASE("but not of a max") {
    CHECK(answer(EmbeddingBagAttrs{100, 8, BagMode::MAX},
                 {"i64[20] copy=2", "i64[6, 2] copy=2", "f32[100/2, 8]"}) == "cannot_shard");
  }
}

TEST_CASE("a grouped product") {
  GroupedMatmulAttrs const experts{.out_channels = 6};
  SUBCASE("splits rows") {
    CHECK(answer(experts, {"f32[16/2, 4]", "i32[4, 2] copy=2", "f32[4, 4, 6] copy=2"}) == "f32[16/2, 6]");
    CHECK(std::get<GroupedMatmulAttrs>(
              local_operator(experts, {"f32[16/2, 4]", "i32[4, 2] copy=2", "f32[4, 4, 6] copy=2"}, 1))
              .first_row == 8);
  }
  SUBCASE("splits experts, into partial sums") {
    CHECK(answer(experts, {"f32[16, 4] copy=2", "i32[4/2, 2]", "f32[4/2, 4, 6]"}) == "f32[16, 6] sum=2");
  }
  SUBCASE("splits each expert's matrix either way") {
    CHECK(answer(experts, {"f32[16, 4] copy=2", "i32[4, 2] copy=2", "f32[4, 4, 6/2]"}) == "f32[16, 6/2]");
    CHECK(answer(experts, {"f32[16, 4/2]", "i32[4, 2] copy=2", "f32[4, 4/2, 6]"}) == "f32[16, 6] sum=2");
  }
}

TEST_CASE("einsum") {
  SUBCASE("carries the output's letters and sums the others") {
    CHECK(answer(EinsumAttrs{"gsec,gsm->egcm"}, {"f32[2/2, 8/2, 3, 4]", "f32[2/2, 8/2, 5]"}) ==
          "f32[3, 2/2, 4, 5] sum=2");
  }
  SUBCASE("broadcasts an ellipsis, and orders an implicit output by letter") {
    CHECK(answer(EinsumAttrs{"...kj, ...ji"}, {"f32[6/2, 3, 4]", "f32[1, 4, 5] copy=2"}) == "f32[6/2, 5, 3]");
  }
  SUBCASE("keeps a diagonal whole") {
    CHECK(answer(EinsumAttrs{"bii->bi"}, {"f32[2/2, 4, 4]"}) == "f32[2/2, 4]");
    CHECK(answer(EinsumAttrs{"bii->bi"}, {"f32[2, 4/2, 4]"}) == "cannot_shard");
  }
  SUBCASE("is linear in each input alone") {
    CHECK(answer(EinsumAttrs{"i,i,i->"}, {"f32[4] copy=2", "f32[4] copy=2", "f32[4] sum=2"}) ==
          "f32[] sum=2");
  }
  SUBCASE("refuses an equation that does not fit") {
    for (char const* const equation :
         {"", "ij->k", "ij->ii", "i->i", "ij,jk", "i1", "ij->->", "..ij", "......"}) {
      CHECK_MESSAGE(!get_output_shape(EinsumAttrs{equation}, whole("f32[4, 4]")), equation);
    }
  }
}

}  // namespace
}  // namespace shardwise::test
