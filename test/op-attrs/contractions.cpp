#include "support/answers.h"

namespace shardwise::test {
namespace {

TEST_CASE("linear") {
  LinearAttrs const linear{.out_channels = 70, .use_bias = true};
  SUBCASE("one device") {
    TensorShape const x = whole("f32[8, 12]");
    CHECK(get_output_shape(linear, x) == whole("f32[8, 70]"));
    CHECK(get_projection_shape(linear, x) == whole("f32[70, 12]"));
    CHECK(get_bias_shape(linear, x) == whole("f32[70]"));
    CHECK(get_output_shape(linear, x, whole("f32[70, 12]"), whole("f32[70]")) == whole("f32[8, 70]"));
    CHECK(code_of(get_bias_shape(LinearAttrs{.out_channels = 70}, x)) == "invalid_shape");
  }
  SUBCASE("data parallelism copies the weights") {
    CHECK(answer(linear, {"f32[8/2, 12]"}) == "f32[8/2, 70]");
    CHECK(weights(linear, {"f32[8/2, 12]"}) == "f32[70, 12] copy=2; f32[70] copy=2");
  }
  SUBCASE("copies become output channels") {
    CHECK(answer(linear, {"f32[8, 12] copy=7"}) == "f32[8, 70/7]");
    CHECK(get_projection_shape(linear, parallel("f32[8, 12] copy=7")) == parallel("f32[70/7, 12]"));
    CHECK(answer(linear, {"f32[8, 12] copy=71"}) == "empty_shard");
  }
  SUBCASE("input channels give partial sums and a partial bias") {
    CHECK(answer(linear, {"f32[8, 12/3]"}) == "f32[8, 70] sum=3");
    CHECK(weights(linear, {"f32[8, 12/3]"}) == "f32[70, 12/3]; f32[70] sum=3");
  }
  SUBCASE("partial sums of the weight") {
    CHECK(get_output_shape(linear, parallel("f32[8, 12] copy=2"), parallel("f32[70, 12] sum=2"),
                           parallel("f32[70] sum=2")) == parallel("f32[8, 70] sum=2"));
  }
  SUBCASE("combined") {
    CHECK(answer(linear, {"f32[8/2, 12/3] sum=5 copy=7"}) == "f32[8/2, 70/7] sum=15");
    CHECK(weights(linear, {"f32[8/2, 12/3] sum=5 copy=7"}) ==
          "f32[70/7, 12/3] copy=10; f32[70/7] sum=15 copy=2");
  }
  SUBCASE("refuses a bias that each piece would add") {
    CHECK(refusal(linear, {"f32[8, 12/2]", "f32[70, 12/2]", "f32[70] copy=2"})
              .starts_with(
                  "linear: bias (input 2) is part of a result of 2 partial sums, but has sum degree 1."));
  }
  SUBCASE("refuses an activation on partial sums") {
    CHECK(answer(LinearAttrs{70, true, Activation::relu()}, {"f32[8, 12/3]"}) == "not_linear");
  }
  SUBCASE("names the operand and the dimension that do not fit") {
    CHECK(refusal(linear, {"f32[8, 12]", "f32[70, 11]", "f32[70]"}) ==
          "linear: dimension 1 (in_channels) of weight (input 1) has size 11, but must have size 12.");
    CHECK(refusal(linear, {"f32[8, 12]", "f16[70, 12]", "f32[70]"}) ==
          "linear: weight (input 1) is f16, but must be f32.");
    CHECK(refusal(linear, {"f32[8, 12]", "f32[70, 12]"}) ==
          "linear: it takes 3 inputs, or 1 without its weights, but got 2.");
  }
}

TEST_CASE("batch_matmul") {
  BatchMatmulAttrs const matmul;
  SUBCASE("batch") {
    CHECK(answer(matmul, {"f32[4/2, 6, 10]", "f32[4/2, 10, 14]"}) == "f32[4/2, 6, 14]");
  }
  SUBCASE("rows, against a broadcast operand") {
    CHECK(answer(matmul, {"f32[4, 6/3, 10]", "f32[10, 14] copy=3"}) == "f32[4, 6/3, 14]");
  }
  SUBCASE("the contraction") {
    CHECK(answer(matmul, {"f32[6, 10/5]", "f32[10/5, 14]"}) == "f32[6, 14] sum=5");
  }
  SUBCASE("vectors") {
    CHECK(answer(matmul, {"f32[10/2]", "f32[3, 10/2, 14]"}) == "f32[3, 14] sum=2");
  }
  SUBCASE("every degree at once") {
    CHECK(answer(matmul, {"f32[4/2, 6/3, 10/5] sum=11 copy=91", "f32[4/2, 10/5, 14/7] sum=13 copy=33"}) ==
          "f32[4/2, 6/3, 14/7] sum=715");
  }
  SUBCASE("refuses unequal piece counts") {
    CHECK(answer(matmul, {"f32[6/2, 10]", "f32[10, 14]"}) == "degree_mismatch");
  }
  SUBCASE("refuses unequal cuts of the contraction") {
    CHECK(answer(matmul, {"f32[6, 10/2]", "f32[10, 14] copy=2"}) == "degree_mismatch");
  }
  SUBCASE("refuses tasks that would make only the diagonal blocks") {
    CHECK(answer(matmul, {"f32[6/2, 10]", "f32[10, 14/2]"}) == "degree_mismatch");
  }
}

TEST_CASE("conv_2d") {
  Conv2DAttrs conv{.out_channels = 24, .kernel = {3, 3}, .padding = {{{1, 1}, {1, 1}}}, .use_bias = true};
  SUBCASE("data parallelism") {
    CHECK(answer(conv, {"f32[8/2, 12, 8, 8]"}) == "f32[8/2, 24, 8, 8]");
  }
  SUBCASE("output channels") {
    CHECK(get_kernel_shape(conv, parallel("f32[8, 12, 8, 8] copy=4")) == parallel("f32[24/4, 12, 3, 3]"));
  }
  SUBCASE("input channels") {
    CHECK(answer(conv, {"f32[8, 12/3, 8, 8]"}) == "f32[8, 24, 8, 8] sum=3");
  }
  SUBCASE("rows need a halo") {
    CHECK(answer(conv, {"f32[8, 12, 8/2, 8]"}) == "needs_halo");
    CHECK(get_halo_plan(conv, parallel("f32[8, 12, 8/2, 8]"))->dims[0].pieces[0].needs == Range{0, 5});
  }
  SUBCASE("groups shard both sides' channels, and copies stay copies") {
    conv.groups = 4;
    CHECK(answer(conv, {"f32[8, 12/2, 8, 8] copy=3"}) == "f32[8, 24/2, 8, 8] copy=3");
    CHECK(weights(conv, {"f32[8, 12/2, 8, 8] copy=3"}) == "f32[24/2, 3, 3, 3] copy=3; f32[24/2] copy=3");
    CHECK(std::get<Conv2DAttrs>(local_operator(conv, {"f32[8, 12/2, 8, 8]"}, 1)).groups == 2);
    CHECK(answer(conv, {"f32[8, 12/3, 8, 8]"}) == "cannot_shard");
  }
  SUBCASE("depthwise, in uneven pieces") {
    conv.groups = conv.out_channels = 7;
    CHECK(answer(conv, {"f32[8, 7/2, 8, 8]"}) == "f32[8, 7/2, 8, 8]");
  }
  SUBCASE("refuses groups that do not divide the channels") {
    conv.groups = 8;
    CHECK(answer(conv, {"f32[8, 12, 8, 8]"}) == "invalid_shape");
  }
}

TEST_CASE("conv_transpose_2d") {
  ConvTranspose2DAttrs up{.out_channels = 4, .kernel = {2, 2}, .stride = {2, 2}};
  SUBCASE("rows are free where windows do not overlap") {
    CHECK(answer(up, {"f32[1, 8, 6/2, 6]"}) == "f32[1, 4, 12/2, 12]");
  }
  SUBCASE("the kernel lists input channels first") {
    CHECK(weights(up, {"f32[1, 8/4, 6, 6] copy=2"}) == "f32[8/4, 4/2, 2, 2]");
  }
  SUBCASE("overlapping windows need a halo") {
    up = {.out_channels = 4,
          .kernel = {3, 3},
          .stride = {2, 2},
          .padding = {{{1, 1}, {1, 1}}},
          .output_padding = {1, 1}};
    CHECK(answer(up, {"f32[1, 8, 6/2, 6]"}) == "needs_halo");
    CHECK(get_halo_plan(up, parallel("f32[1, 8, 6/2, 6]"))->dims[0].pieces ==
          std::vector<HaloPiece>{{{0, 3}, {0, 4}}, {{3, 6}, {3, 6}}});
  }
}

TEST_CASE("embedding") {
  EmbeddingAttrs bag{.num_entries = 1000, .out_channels = 128, .aggr = AggregateOp::AVG};
  SUBCASE("data parallelism") {
    CHECK(weights(bag, {"i32[48/4, 56]"}) == "f32[1000, 128] copy=4");
  }
  SUBCASE("features give partial sums, which divide by the whole count") {
    CHECK(answer(bag, {"i32[48, 56/4]"}) == "f32[48, 128] sum=4");
    CHECK(std::get<EmbeddingAttrs>(local_operator(bag, {"i32[48, 56/4]"}, 0)).divisor == 56);
  }
  SUBCASE("output channels") {
    CHECK(answer(bag, {"i32[48, 56] copy=4"}) == "f32[48, 128/4]");
  }
  SUBCASE("entries") {
    bag.aggr.reset();
    CHECK(answer(bag, {"i32[48] copy=3", "bf16[1000/3, 128]"}) == "bf16[48, 128] sum=3");
    CHECK(local_operator(bag, {"i32[48] copy=3", "bf16[1000/3, 128]"}, 2) ==
          Operator{EmbeddingAttrs{.num_entries = 332, .out_channels = 128, .first_entry = 668}});
  }
  SUBCASE("refuses partial indices") {
    CHECK(answer(bag, {"i32[48, 56] sum=2"}) == "not_linear");
  }
  SUBCASE("refuses indices that are not integers") {
    CHECK(answer(bag, {"f32[48, 56]"}) == "invalid_shape");
  }
}

TEST_CASE("gather") {
  SUBCASE("by indices") {
    CHECK(answer(GatherAttrs{1}, {"f32[4, 9, 5] copy=2", "i64[6/2, 3]"}) == "f32[4, 6/2, 3, 5]");
  }
  SUBCASE("by the gathered dimension") {
    CHECK(answer(GatherAttrs{1}, {"f32[4, 9/3, 5]", "i64[] copy=3"}) == "f32[4, 5] sum=3");
  }
  SUBCASE("by element, along another dimension") {
    CHECK(answer(GatherElementsAttrs{1}, {"f32[4/2, 9]", "i64[4/2, 3]"}) == "f32[4/2, 3]");
  }
  SUBCASE("refuses partial booleans") {
    CHECK(answer(GatherAttrs{0}, {"bool[9/3]", "i64[2] copy=3"}) == "not_linear");
  }
  SUBCASE("refuses cuts of unequal dimensions") {
    CHECK(answer(GatherElementsAttrs{1}, {"f32[6/2, 9]", "i64[4/2, 3]"}) == "cannot_shard");
  }
}

TEST_CASE("attention") {
  AttentionAttrs const causal{.causal = true};
  SUBCASE("heads") {
    CHECK(answer(causal, {"f32[2, 8/4, 16, 4]", "f32[2, 8/4, 16, 4]", "f32[2, 8/4, 16, 6]"}) ==
          "f32[2, 8/4, 16, 6]");
  }
  SUBCASE("heads that share keys") {
    CHECK(answer(causal, {"f32[2, 8/2, 16, 4]", "f32[2, 2/2, 16, 4]", "f32[2, 2/2, 16, 6]"}) ==
          "f32[2, 8/2, 16, 6]");
  }
  SUBCASE("queries, each task with its offset into the mask") {
    CHECK(local_operator(causal, {"f32[2, 8, 16/2, 4]", "f32[2, 8, 16, 4] copy=2", "f32[2, 8, 16, 6] copy=2"},
                         1) == Operator{AttentionAttrs{true, 8}});
  }
  SUBCASE("refuses to split the keys") {
    CHECK(answer(causal, {"f32[2, 8, 16, 4] copy=2", "f32[2, 8, 16/2, 4]", "f32[2, 8, 16/2, 6]"}) ==
          "cannot_shard");
  }
}

TEST_CASE("multi_head_attention") {
  MultiHeadAttentionAttrs const attention{.embed_dim = 32, .num_heads = 8, .use_bias = true};
  SUBCASE("data parallelism") {
    CHECK(answer(attention, {"f32[4/2, 5, 32]", "f32[4/2, 7, 24]", "f32[4/2, 7, 16]"}) == "f32[4/2, 5, 32]");
  }
  SUBCASE("heads give partial sums and a partial output bias") {
    Texts const copies = {"f32[4, 5, 32] copy=2", "f32[4, 7, 24] copy=2", "f32[4, 7, 16] copy=2"};
    CHECK(answer(attention, copies) == "f32[4, 5, 32] sum=2");
    CHECK(weights(attention, copies) ==
          "f32[8/2, 4, 32]; f32[8/2, 4, 24]; f32[8/2, 4, 16]; f32[32, 8/2, 4]; f32[8/2, 4]; f32[8/2, 4]; "
          "f32[8/2, 4]; f32[32] sum=2");
  }
  SUBCASE("refuses partial queries") {
    CHECK(answer(attention, {"f32[4, 5, 32] sum=2", "f32[4, 7, 24] copy=2", "f32[4, 7, 16] copy=2"}) ==
          "not_linear");
  }
}

}  // namespace
}  // namespace shardwise::test
