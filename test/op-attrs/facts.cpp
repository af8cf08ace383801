#include "support/answers.h"

namespace shardwise::test {
namespace {

Signature signature_of(Operator const& op, Texts inputs) {
  std::vector<TensorShape> wholes;
  std::transform(inputs.begin(), inputs.end(), std::back_inserter(wholes), whole);
  return get_signature(op, wholes).value();
}

TEST_CASE("a signature says") {
  SUBCASE("whether the output is a view") {
    CHECK(signature_of(ReshapeAttrs{{24}}, {"f32[4, 6]"}).is_view);
    CHECK(signature_of(TransposeAttrs{{1, 0}}, {"f32[4, 6]"}).is_view);
    CHECK(!signature_of(CastAttrs{DataType::F16}, {"f32[4, 6]"}).is_view);
  }
  SUBCASE("how much of an input is read") {
    CHECK(signature_of(EmbeddingAttrs{100, 8}, {"i64[4]"}).inputs[1].reading == Reading::SAMPLE);
    CHECK(signature_of(RandomAttrs{}, {"f32[4]"}).inputs[0].reading == Reading::NOTHING);
    CHECK(signature_of(SoftmaxAttrs{}, {"f32[4]"}).inputs[0].reading == Reading::ALL);
  }
  SUBCASE("which values an input may have") {
    Signature const lookup = signature_of(EmbeddingAttrs{100, 8}, {"i64[4]"});
    CHECK(lookup.inputs[0].domain == Domain::INDEX);
    CHECK(lookup.index_count == 100);
    CHECK(signature_of(ElementUnaryAttrs{UnaryOp::LOG}, {"f32[4]"}).inputs[0].domain == Domain::POSITIVE);
  }
  SUBCASE("what the backward pass reads") {
    auto const reads = [](Operator const& op, Texts inputs, IndexSet differentiated) {
      return get_backward_reads(signature_of(op, inputs), differentiated);
    };
    LinearAttrs const linear{.out_channels = 4, .use_bias = true};
    CHECK(reads(linear, {"f32[2, 3]"}, {0}) == BackwardReads{.inputs = {1}});
    CHECK(reads(linear, {"f32[2, 3]"}, {1}) == BackwardReads{.inputs = {0}});
    CHECK(reads(linear, {"f32[2, 3]"}, {2}) == BackwardReads{});
    CHECK(reads(LinearAttrs{4, false, Activation::gelu()}, {"f32[2, 3]"}, {0}) ==
          BackwardReads{.inputs = {1}, .preactivation = true});
    CHECK(reads(SoftmaxAttrs{}, {"f32[4]"}, {0}) == BackwardReads{.outputs = true});
    CHECK(reads(ElementBinaryAttrs{BinaryOp::ADD}, {"f32[4]", "f32[4]"}, {0, 1}) == BackwardReads{});
  }
}

TEST_CASE("a random operator") {
  SUBCASE("takes a seed, and no other does") {
    CHECK(with_seed(DropoutAttrs{.rate = 0.5}, 7) == Operator{DropoutAttrs{.rate = 0.5, .seed = 7}});
    CHECK(with_seed(RandomAttrs{}, 7) == Operator{RandomAttrs{.seed = 7}});
    CHECK(with_seed(SoftmaxAttrs{}, 7) == Operator{SoftmaxAttrs{}});
    CHECK(signature_of(RandomAttrs{}, {"f32[4]"}).is_random);
  }
  SUBCASE("is the same in copies, and differs between shards") {
    for (Operator const& op : std::vector<Operator>{RandomAttrs{}, DropoutAttrs{.rate = 0.5}}) {
      CHECK(answer(op, {"f32[8/2] copy=2"}) == "f32[8/2] copy=2");
      CHECK(local_operator(op, {"f32[8/2] copy=2"}, 2) == local_operator(op, {"f32[8/2] copy=2"}, 3));
      CHECK(local_operator(op, {"f32[8/2] copy=2"}, 1) != local_operator(op, {"f32[8/2] copy=2"}, 2));
    }
  }
}

}  // namespace
}  // namespace shardwise::test
