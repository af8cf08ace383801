#include <map>
#include <unordered_set>

#include "support/answers.h"
#include "support/property.h"
#include "support/random_operators.h"

namespace shardwise::test {
namespace {

TEST_CASE("ParallelTensorShape") {
  TensorShape const images{{64, 3, 10, 224}, DataType::F16};
  ParallelTensorShape const lifted =
      lift_to_parallel_with_degrees(images, SumDegree{2}, DiscardCopyDegree{3}, {4, 1, 4, 1}).value();

  SUBCASE("prints with degrees of 1 left out") {
    CHECK(to_string(lifted) == "f16[64/4, 3, 10/4, 224] sum=2 copy=3");
    CHECK(to_string(lift_to_parallel(TensorShape{})) == "f32[]");
  }
  SUBCASE("reduces to the whole tensor") {
    CHECK(get_reduced_shape(lifted) == images);
  }
  SUBCASE("has as many pieces as its degrees multiply to") {
    CHECK(get_num_pieces(lifted) == 96);
  }
  SUBCASE("is cut every ceil(size / degree) elements") {
    CHECK(get_piece_shape(lifted) == whole("f16[16, 3, 3, 224]"));
    CHECK(get_piece_range(10, 4, 2) == Range{6, 9});
    CHECK(get_piece_range(10, 4, 3) == Range{9, 10});
  }
  SUBCASE("has a gradient with sums and copies swapped") {
    CHECK(get_gradient_shape(lifted) == parallel("f16[64/4, 3, 10/4, 224] sum=3 copy=2"));
  }
  SUBCASE("is a key of hashed and ordered containers") {
    std::vector const distinct =
        shapes({"f32[2, 4]", "f32[4, 2]", "f32[4/2]", "f16[2, 4]", "f32[2, 4] sum=2", "f32[2, 4] copy=2"});
    std::unordered_set<std::size_t> hashes;
    std::map<ParallelTensorShape, int> ordered;
    for (ParallelTensorShape const& shape : distinct) {
      hashes.insert(std::hash<ParallelTensorShape>{}(shape));
      ++ordered[shape];
      ++ordered[parallel(to_string(shape))];
    }
    CHECK(hashes.size() == distinct.size());
    CHECK(ordered.size() == distinct.size());
  }
  SUBCASE("needs a degree for each dimension") {
    CHECK(code_of(lift_to_parallel_with_degrees(images, {}, {}, {4, 1})) == "invalid_shape");
  }
}

TEST_CASE("an invalid shape is refused") {
  CHECK(code_of(validate(parallel("f32[4, 0]"))) == "invalid_shape");
  CHECK(code_of(validate(parallel("f32[4/0]"))) == "invalid_shape");
  CHECK(code_of(validate(parallel("f32[4] sum=-1"))) == "invalid_shape");
  CHECK(code_of(validate(parallel("f32[9/4]"))) == "empty_shard");
  CHECK(code_of(validate(parallel("f32[3/4]"))) == "empty_shard");
  CHECK(code_of(validate(parallel("bool[4] sum=2"))) == "not_linear");
  CHECK(code_of(validate(parallel("f32[1, 1, 1, 1, 1, 1, 1, 1, 1]"))) == "too_large");
  CHECK(code_of(validate(parallel("f32[4294967296, 2147483648]"))) == "too_large");
  CHECK(code_of(validate(parallel("f32[] sum=4294967296 copy=2147483648"))) == "too_large");
  CHECK(code_of(validate(parallel("f32[9223372036854775807/4611686018427387904]"))) == "accepted");
  CHECK(code_of(get_size_in_bytes(whole("f32[4611686018427387904]"))) == "too_large");
  CHECK(get_size_in_bytes(whole("bf16[3, 5]")) == 30);
}

TEST_CASE("the notation") {
  SUBCASE("takes any spacing, letter case and order of degrees") {
    CHECK(parallel(" F32 [ 8 / 2,3 ]copy = 3 sum=2 ") == parallel("f32[8/2, 3] sum=2 copy=3"));
  }
  SUBCASE("says where it went wrong") {
    CHECK(parse_shape("f32[8, 2.5]").error().message.starts_with("expected ',' or ']' at column 9"));
    for (char const* const text : {"", "float[8]", "f32", "f32[8", "f32[8,]", "f32[8/]", "f32[8] sum=2 sum=2",
                                   "f32[8] x", "f32[99999999999999999999]"}) {
      CHECK_MESSAGE(!parse_shape(text), text);
    }
  }
  SUBCASE("round-trips") {
    check_property("notation", 200, [] {
      for (ParallelTensorShape const& shape : draw_accepted_query(draw_application()).inputs) {
        PROPERTY_REQUIRE(parse_shape(to_string(shape)) == shape);
      }
    });
  }
}

TEST_CASE("every problem has a name and a sentence") {
  int named = 0;
  for (int value = 0; value < first_problem(ErrorCode::DOES_NOT_FIT); ++value) {
    auto const problem = static_cast<Problem>(value);
    if (to_string(problem) != "unknown") {
      ++named;
      CHECK(parse_problem(to_string(problem)) == problem);
      CHECK(refuse(problem, "subject", 1, 2, 3).value().message().ends_with('.'));
      // A gap would be a problem without a sentence.
      CHECK((value % PROBLEMS_PER_CODE == 0 || to_string(static_cast<Problem>(value - 1)) != "unknown"));
    }
  }
  CHECK(named > 40);
}

TEST_CASE("an operator is a value") {
  Operator const a = PadAttrs{.padding = {{1, 2}}, .value = 0.0};
  Operator const b = PadAttrs{.padding = {{1, 2}}, .value = -0.0};
  Operator const c = PadAttrs{.padding = {{2, 1}}};
  CHECK(std::unordered_set{a, b, c}.size() == 2);
  CHECK(a < c);
  CHECK(to_string(c) == "pad(padding=[[2,1]])");
}

}  // namespace
}  // namespace shardwise::test
