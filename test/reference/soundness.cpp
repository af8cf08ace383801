#include "helpers.h"
#include "support/property.h"
#include "support/random_operators.h"

namespace shardwise::test {
namespace {

TEST_CASE("whatever is accepted computes the right values") {
  check_property("sound", 2000, [] {
    Verification const verification =
        verify(draw_accepted_query(draw_application()), {.seed = static_cast<std::uint64_t>(draw(1, 1000))})
            .value();
    note(verification.mismatch);
    PROPERTY_REQUIRE(verification.matches());
  });
}

TEST_CASE("every layout on a mesh computes the right values") {
  check_property("sound on a mesh", 600, [] {
    Application const application = draw_application();
    Mesh const mesh = draw_from<Mesh>({{2, 2}, {2, 3}, {3, 2}, {2, 1, 2}, {2, 2, 2}});
    std::vector const layouts =
        get_valid_layouts(application.op, application.inputs, mesh, Halos::ALLOW).value();
    OperatorLayout const& layout = layouts[draw(0, std::ssize(layouts) - 1)];
    PROPERTY_REQUIRE(find_layout(application.op, layout.inputs, Halos::ALLOW).value().outputs ==
                     layout.outputs);

    Random random{1};
    Tensors const inputs = make_random_inputs(application.op, application.inputs, random);
    std::vector<Spread> held;
    for (MeshLayout const& input : layout.inputs) {
      note(to_string(input));
      held.push_back(spread(inputs[held.size()], input, random));
    }
    Tensors const correct = evaluate(application.op, inputs).value();
    std::vector<Spread> const made = run_layout(application.op, layout, held).value();
    for (std::size_t output = 0; output < correct.size(); ++output) {
      PROPERTY_REQUIRE(
          get_difference(assemble(made[output], correct[output].shape).value(), correct[output]) < TOLERANCE);
    }
  });
}

TEST_CASE("the parallel operators keep the value") {
  for (Operator const& op : std::vector<Operator>{RepartitionAttrs{0, 2}, CombineAttrs{1, 2},
                                                  ReplicateAttrs{3}, ReductionAttrs{2}}) {
    CHECK_MESSAGE(verify({op, shapes({"f32[10/2, 7/4] sum=4 copy=2"})}).value().matches(), to_string(op));
  }
}

TEST_CASE("the checker catches") {
  Pool1DAttrs const max{.kernel = {3}, .stride = {1}, .padding = {{{1, 1}}}};
  SUBCASE("a max over partial sums") {
    Verification const result = verify_wrong_rule(max, {"f32[1, 1, 8] sum=2"},
                                                  [](Signature& signature) { signature.nonlinearity = {}; });
    CHECK(result.mismatch.starts_with("output 0 differs"));
  }
  SUBCASE("a bias added once a piece") {
    Verification const result = verify_wrong_rule(
        LinearAttrs{.out_channels = 3, .use_bias = true}, {"f32[2, 4/2]", "f32[3, 4/2]", "f32[3] copy=2"},
        [](Signature& signature) { signature.factors.back().addends = {}; });
    CHECK(result.mismatch.starts_with("output 0 differs"));
  }
  SUBCASE("a rule that skips the halo") {
    Verification const result = verify_wrong_rule(max, {"f32[4, 4, 8/2]"}, [](Signature& signature) {
      signature.factors.back().kind = FactorKind::CARRIED;
    });
    CHECK(result.mismatch.starts_with("output 0 differs"));
  }
  SUBCASE("a halo plan that is not carried out") {
    std::vector const tasks = get_tasks(Operator{max}, shapes({"f32[1, 1, 8/2]"}), Halos::ALLOW).value();
    Random random{1};
    std::vector<Spread> const held{spread(make_random_tensor(whole("f32[1, 1, 8]"), random),
                                          std::vector{tasks[0].inputs[0], tasks[1].inputs[0]}, random)};
    CHECK(run_tasks(tasks, {}, held).error().message ==
          "task 0 reads [0:1, 0:1, 0:5], but its piece and halo do not make that up");
  }
}

TEST_CASE("verify refuses") {
  CHECK(code_of(verify({SoftmaxAttrs{0}, shapes({"f32[8/2]"})})) == "cannot_shard");
  CHECK(code_of(verify({NoopAttrs{}, shapes({"f32[1099511627776]"})})) == "too_large");
  CHECK(code_of(verify({NoopAttrs{}, shapes({"f32[1] copy=1000000"})})) == "too_large");
  CHECK(code_of(verify({MultiHeadAttentionAttrs{.embed_dim = 1, .num_heads = 64, .head_dim = 64},
                        shapes({"f32[65536, 1, 1]", "f32[65536, 1, 1]", "f32[65536, 1, 1]"})})) ==
        "too_large");
  std::int64_t const huge = std::int64_t{1} << 40;
  CHECK(code_of(verify({Pool1DAttrs{.kernel = {huge}, .stride = {1}, .padding = {{{huge - 1, 0}}}},
                        shapes({"f32[1, 1, 8]"})})) == "too_large");
}

}  // namespace
}  // namespace shardwise::test
