#include "support/answers.h"
#include "support/property.h"
#include "support/random_operators.h"

namespace shardwise::test {
namespace {

/// The outputs and the exchanges of a split that is refused without them.
std::string exchanged(Operator const& op, Texts inputs) {
  CHECK(!get_output_shape(op, shapes(inputs), Halos::FORBID | Cuts::ANY));
  return answer(op, inputs, Exchanges::ALLOW) + " after " + exchanges(op, inputs);
}

TEST_CASE("with an exchange") {
  SUBCASE("softmax splits its dimension") {
    CHECK(exchanged(SoftmaxAttrs{1}, {"f32[2, 240/4]"}) ==
          "f32[2, 240/4] after log_sum_exp among 4: 16 bytes");
    CHECK(exchanged(SoftmaxAttrs{.dim = 1, .log = true}, {"bf16[6/3, 240/4]"}) ==
          "bf16[6/3, 240/4] after log_sum_exp among 4: 16 bytes");
  }
  SUBCASE("a loss splits its vocabulary") {
    CHECK(
        exchanged(CrossEntropyAttrs{.reduction = LossReduction::NONE}, {"f32[2, 240/4]", "i64[2] copy=4"}) ==
        "f32[2] copy=4 after log_sum_exp among 4: 24 bytes");
  }
  SUBCASE("a mean loss counts the labels that it does not ignore") {
    CHECK(exchanged(CrossEntropyAttrs{.ignore_index = -100}, {"f32[8/4, 5]", "i64[8/4]"}) ==
          "f32[] sum=4 after sum among 4: 4 bytes");
    CHECK(answer(CrossEntropyAttrs{.reduction = LossReduction::SUM, .ignore_index = -100},
                 {"f32[8/4, 5]", "i64[8/4]"}) == "f32[] sum=4");
    CHECK(answer(CrossEntropyAttrs{.label_smoothing = 0.1}, {"f32[8/4, 5]", "i64[8/4]"}) == "f32[] sum=4");
  }
  SUBCASE("a weighted mean loss adds up its labels' weights") {
    CHECK(exchanged(CrossEntropyAttrs{.use_class_weights = true},
                    {"f32[8/4, 5]", "i64[8/4]", "f32[5] copy=4"}) ==
          "f32[] sum=4 after sum among 4: 4 bytes");
  }
  SUBCASE("layer norm splits its features") {
    CHECK(exchanged(LayerNormAttrs{.dims = {1}, .affine = true}, {"f32[2, 240/4]"}) ==
          "f32[2, 240/4] after moments among 4: 24 bytes");
  }
  SUBCASE("RMS norm splits its features") {
    CHECK(exchanged(RmsNormAttrs{.dims = {1}}, {"f32[2, 240/4]"}) ==
          "f32[2, 240/4] after sum among 4: 8 bytes");
  }
  SUBCASE("batch norm is synchronised") {
    CHECK(exchanged(BatchNormAttrs{.training = true}, {"f32[8/2, 6, 9/3]"}) ==
          "f32[8/2, 6, 9/3] after moments among 6: 72 bytes");
  }
  SUBCASE("batch norm's running statistics are copies") {
    CHECK(exchanged(BatchNormAttrs{.training = true, .momentum = 0.1}, {"f32[8/4, 6/2]"}) ==
          "f32[8/4, 6/2]; f32[6/2] copy=4; f32[6/2] copy=4 after moments among 4: 36 bytes");
  }
  SUBCASE("group norm splits its rows, and needs none between groups") {
    GroupNormAttrs const norm{.groups = 2, .affine = true};
    CHECK(exchanged(norm, {"f32[3, 6, 16/4]"}) == "f32[3, 6, 16/4] after moments among 4: 72 bytes");
    CHECK(answer(norm, {"f32[3/3, 6/2, 16]"}) == "f32[3/3, 6/2, 16]");
  }
  SUBCASE("instance norm splits its rows") {
    CHECK(exchanged(GroupNormAttrs{.groups = 6}, {"f32[1, 6/2, 16/4]"}) ==
          "f32[1, 6/2, 16/4] after moments among 4: 36 bytes");
  }
  SUBCASE("a variance is copies") {
    CHECK(exchanged(ReduceAttrs{ReduceOp::VARIANCE, {1}}, {"f32[2, 240/4]"}) ==
          "f32[2] copy=4 after moments among 4: 24 bytes");
  }
  SUBCASE("an extreme, and its position, are copies") {
    CHECK(exchanged(ReduceAttrs{ReduceOp::MAX, {1}}, {"f32[2, 240/4]"}) ==
          "f32[2] copy=4 after largest among 4: 24 bytes");
    CHECK(exchanged(ReduceAttrs{ReduceOp::ARG_MIN, {1}}, {"f16[2, 240/4]"}) ==
          "i64[2] copy=4 after smallest among 4: 20 bytes");
  }
  SUBCASE("a product is copies") {
    CHECK(exchanged(ReduceAttrs{ReduceOp::PROD, {1}}, {"f32[2, 240/4]"}) ==
          "f32[2] copy=4 after product among 4: 8 bytes");
  }
  SUBCASE("top-k merges each piece's best") {
    CHECK(exchanged(TopKAttrs{.k = 2}, {"f32[2, 240/4]"}) ==
          "f32[2, 2] copy=4; i64[2, 2] copy=4 after largest among 4: 48 bytes");
  }
  SUBCASE("a running sum adds the pieces before it, or after") {
    CHECK(exchanged(CumulativeSumAttrs{.dim = 1}, {"f32[2, 240/4]"}) ==
          "f32[2, 240/4] after prefix among 4: 8 bytes");
    CHECK(exchanged(CumulativeSumAttrs{.dim = 1, .reverse = true}, {"f32[2, 240/4]"}) ==
          "f32[2, 240/4] after suffix among 4: 8 bytes");
  }
  SUBCASE("a global max pool splits its rows") {
    CHECK(exchanged(Pool2DAttrs{.kernel = {17, 7}, .stride = 1}, {"f32[2, 3, 17/4, 7]"}) ==
          "f32[2, 3, 1, 1] copy=4 after largest among 4: 72 bytes");
    CHECK(exchanged(AdaptivePool1DAttrs{.output_size = 1, .return_indices = true}, {"f32[2, 3, 17/4]"}) ==
          "f32[2, 3, 1] copy=4; i64[2, 3, 1] copy=4 after largest among 4: 72 bytes");
  }
  SUBCASE("a global Lp pool adds up under its root") {
    CHECK(exchanged(Pool1DAttrs{.pool_type = PoolOp::LP, .kernel = 16, .stride = 1}, {"f32[2, 3, 16/4]"}) ==
          "f32[2, 3, 1] copy=4 after sum among 4: 24 bytes");
  }
  SUBCASE("attention splits its keys, and gives partial sums") {
    CHECK(exchanged(AttentionAttrs{},
                    {"f32[1, 2, 3, 4] copy=4", "f32[1, 2, 200/4, 4]", "f32[1, 2, 200/4, 4]"}) ==
          "f32[1, 2, 3, 4] sum=4 after log_sum_exp among 4: 48 bytes");
  }
}

TEST_CASE("an exchange is no way out") {
  CHECK(answer(SoftmaxAttrs{1}, {"f32[2, 6] sum=4"}, Allowances::all()) == "not_linear");
  CHECK(answer(SortAttrs{1}, {"f32[2, 8/2]"}, Allowances::all()) == "cannot_shard");
  CHECK(answer(CumulativeSumAttrs{0}, {"f32[3*8/2]"}, Allowances::all()) == "cannot_shard");
}

TEST_CASE("the phases of a task") {
  auto const phases = [](Operator const& op, Texts inputs) {
    Inference const inference = infer_accepted(op, inputs);
    Phases const both = get_phases(inference.signature, inference.grid);
    std::string text;
    for (std::vector<Phase> const* const pass : {&both.forward, &both.backward}) {
      for (Phase const phase : *pass) {
        text += fmt::format("{} ", phase.kind);
      }
      text += pass == &both.forward ? "| " : "";
    }
    return text;
  };
  CHECK(phases(SoftmaxAttrs{1}, {"f32[2/2, 8]"}) == "finish | finish ");
  CHECK(phases(SoftmaxAttrs{1}, {"f32[2, 8/2]"}) == "reduce combine finish | reduce combine finish ");
  CHECK(phases(Pool1DAttrs{.kernel = 3, .stride = 1, .padding = 1}, {"f32[1, 1, 8/2]"}) ==
        "halo finish | finish halo ");
  CHECK(phases(ReduceAttrs{ReduceOp::ARG_MAX, {0}}, {"f32[8/2]"}) == "reduce combine finish | finish ");
}

TEST_CASE("the members of a group agree on it") {
  check_property("groups of an exchange", 1500, [] {
    Query const query = draw_accepted_query(draw_application());
    Inference const inference = infer_accepted(query);
    std::vector const tasks = get_tasks(query.op, query.inputs, query.allowances()).value();
    PROPERTY_REQUIRE(tasks[0].exchanges.empty() == !query.exchange);
    for (std::int64_t task = 0; task < std::ssize(tasks); ++task) {
      for (std::size_t turn = 0; turn < tasks[0].exchanges.size(); ++turn) {
        Exchange const& own = tasks[task].exchanges.at(turn);
        PROPERTY_REQUIRE(own.group_size > 1 && own.bytes <= tasks[0].exchanges[turn].bytes);
        PROPERTY_REQUIRE(get_group_member(inference.grid, own, own.member) == task);
        for (std::int64_t member = 0; member < own.group_size; ++member) {
          Exchange const& other = tasks.at(get_group_member(inference.grid, own, member)).exchanges.at(turn);
          PROPERTY_REQUIRE(other.group == own.group && other.member == member && other.rows == own.rows);
        }
      }
    }
  });
}

}  // namespace
}  // namespace shardwise::test
