#include "helpers.h"
#include "support/property.h"
#include "support/random_operators.h"

namespace shardwise::test {
namespace {

TEST_CASE("the tasks' gradients, put together by the gradient shapes, equal the whole's") {
  check_property("gradients", 1000, [] {
    Application const application = draw_application();
    if (std::none_of(application.inputs.begin(), application.inputs.end(),
                     [](TensorShape const& input) { return is_floating(input.dtype); })) {
      discard_case();
    }
    Verification const verification =
        verify(draw_accepted_query(application),
               {.seed = static_cast<std::uint64_t>(draw(1, 1000)), .gradients = true})
            .value();
    note(verification.mismatch);
    PROPERTY_REQUIRE(verification.matches());
  });
}

TEST_CASE("the checker catches a missing backward exchange") {
  auto const forget_gradient = [](Signature& signature) { signature.statistics[0].has_gradient = false; };
  for (Operator const& op :
       std::vector<Operator>{SoftmaxAttrs{1}, LayerNormAttrs{{1}}, RmsNormAttrs{{1}}, CumulativeSumAttrs{1},
                             TopKAttrs{2}, ReduceAttrs{ReduceOp::PROD, {1}}}) {
    CAPTURE(op);
    CHECK(verify(allowing_all(op, {"f32[3, 7/2]"}), {.gradients = true}).value().mismatch == "");
    CHECK(verify_wrong_rule(op, {"f32[3, 7/2]"}, forget_gradient).matches());
    CHECK(verify_wrong_rule(op, {"f32[3, 7/2]"}, forget_gradient, true)
              .mismatch.starts_with("the gradient of input 0"));
  }
}

}  // namespace
}  // namespace shardwise::test
