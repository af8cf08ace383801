#include <shardwise/op-attrs/parallelizations.h>

#include "support/answers.h"

namespace shardwise::test {
namespace {

enum class Flaw {
  NONE,
  SUMMED_IN_OUTPUT,
  CARRIED_IS_DROPPED,
  UNKNOWN_FACTOR,
  WRONG_SIZE,
  SHARED_LEADER,
  NO_OUTPUT
};

/// A dot product along the last dimension, with a mistake to order.
struct RowDot {
  Flaw flaw = Flaw::NONE;

  bool operator==(RowDot const&) const = default;

  Status describe(InputShapes inputs, Signature& signature) const {
    Axis const rows = signature.carried("rows", inputs[0].size(0));
    Axis const inner = signature.summed("inner", inputs[0].size(1));
    signature.input("a", DataType::F32) = {rows, inner};
    signature.input("b", DataType::F32) = {flaw == Flaw::UNKNOWN_FACTOR ? Axis{4, 9} : rows, inner};
    if (flaw != Flaw::NO_OUTPUT) {
      signature.output("y", DataType::F32) = flaw == Flaw::SUMMED_IN_OUTPUT ? Axes{rows, inner}
                                             : flaw == Flaw::CARRIED_IS_DROPPED
                                                 ? Axes{}
                                                 : Axes{flaw == Flaw::WRONG_SIZE ? rows.resized(3) : rows};
    }
    signature.linear_in({0});
    signature.linear_in(flaw == Flaw::SHARED_LEADER ? IndexSet{0, 1} : IndexSet{1});
    return {};
  }
};

TEST_CASE("a custom operator") {
  Operator const dot = CustomOperator{"row_dot", RowDot{}};
  SUBCASE("gets every rule from its signature") {
    CHECK(answer(dot, {"f32[4/2, 6/3]", "f32[4/2, 6/3]"}) == "f32[4/2] sum=3");
    CHECK(refusal(dot, {"f32[4, 6]", "f32[4, 5]"}) ==
          "row_dot: dimension 1 (inner) of b (input 1) has size 5, but must have size 6.");
    CHECK(answer(dot, {}) == "invalid_shape");
    CHECK(get_valid_parallelizations(dot, std::vector(2, whole("f32[4, 6]")), 2)->size() == 5);
  }
  SUBCASE("compares by its attributes") {
    CHECK(dot == Operator{CustomOperator{"row_dot", RowDot{}}});
    CHECK(dot != Operator{CustomOperator{"row_dot", RowDot{Flaw::NO_OUTPUT}}});
    CHECK(std::hash<Operator>{}(dot) == std::hash<Operator>{}(CustomOperator{"row_dot", RowDot{}}));
  }
  SUBCASE("is refused if its signature contradicts itself") {
    for (Flaw const flaw : {Flaw::SUMMED_IN_OUTPUT, Flaw::CARRIED_IS_DROPPED, Flaw::UNKNOWN_FACTOR,
                            Flaw::WRONG_SIZE, Flaw::SHARED_LEADER, Flaw::NO_OUTPUT}) {
      Result<ParallelTensorShape> const result =
          get_output_shape(CustomOperator{"row_dot", RowDot{flaw}}, shapes({"f32[4, 6]", "f32[4, 6]"}));
      REQUIRE(!result);
      CHECK(result.error().problem == Problem::MALFORMED_SIGNATURE);
    }
  }
}

TEST_CASE("a signature prints") {
  CHECK(to_string(
            get_signature(LinearAttrs{.out_channels = 4, .use_bias = true}, std::vector{whole("f32[8, 6]")})
                .value()) ==
        "linear: x[d0, in_channels], weight[out_channels, in_channels], bias[out_channels] -> y[d0, "
        "out_channels]\n"
        "  summed: in_channels (then adds bias)\n"
        "  linear in: {x, bias} or {weight, bias}\n"
        "  spare copies become: out_channels");
}

}  // namespace
}  // namespace shardwise::test
