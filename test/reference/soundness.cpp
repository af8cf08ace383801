#include <set>

#include "helpers.h"
#include "support/property.h"
#include "support/random_operators.h"

namespace shardwise::test {
namespace {

/// What a schedule puts to the test.
void add_features(Schedule const& schedule, std::set<std::string>& features) {
  auto const add_if = [&](bool is_there, char const* feature) {
    if (is_there) {
      features.insert(feature);
    }
  };
  add_if(!schedule.transfers.empty(), "halo");
  for (Task<Operator> const& task : schedule.tasks) {
    add_if(task.is_idle(), "idle");
    add_if(!task.is_idle() && get_num_elements(task.reads[0]) == 0, "empty input");
    add_if(!task.outputs[0].box.is_box(), "blocks");
    add_if(task.inputs[0].term > 0, "terms");
    add_if(!task.exchanges.empty(), "exchange");
  }
}

TEST_CASE("whatever is accepted computes the right values") {
  std::set<std::string> features;
  int cases = 0;
  check_property("sound", 2000, [&] {
    Query const query = draw_accepted_query(draw_application());
    Verification const verification =
        verify(query, {.seed = static_cast<std::uint64_t>(draw(1, 1000))}).value();
    note(verification.mismatch);
    PROPERTY_REQUIRE(verification.matches());
    if (++cases <= 2000) {
      add_features(get_schedule(query).value(), features);
    }
  });
  if (cases >= 2000) {
    CHECK(fmt::format("{}", fmt::join(features, ", ")) == "blocks, empty input, exchange, halo, idle, terms");
  }
}

TEST_CASE("every layout on a mesh computes the right values") {
  check_property("sound on a mesh", 600, [] {
    Application const application = draw_application();
    Mesh const mesh = draw_from<Mesh>({{2, 2}, {2, 3}, {3, 2}, {2, 1, 2}, {2, 4}, {2, 2, 2}});
    std::vector const layouts =
        get_valid_layouts(application.op, application.inputs, mesh, Allowances::all()).value();
    OperatorLayout const& layout = layouts[draw(0, std::ssize(layouts) - 1)];
    PROPERTY_REQUIRE(find_layout(application.op, layout.inputs, Allowances::all()).value().outputs ==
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

TEST_CASE("unusual pieces compute the right values and gradients") {
  auto const check = [](Operator const& op, Texts inputs) {
    CAPTURE(op);
    CHECK(verify(allowing_all(op, inputs), {.gradients = true}).value().mismatch == "");
  };
  SUBCASE("a sum over nothing") {
    check(LinearAttrs{3, true}, {"f32[2, 9/4]"});
  }
  SUBCASE("a halo that wraps, and brings an element twice") {
    check(PadAttrs{.padding = {{6, 6}}, .mode = PadMode::WRAP}, {"f32[6/2]"});
    check(RollAttrs{0, 5}, {"f32[9/4]"});
  }
  SUBCASE("a part with nothing in it") {
    check(SplitAttrs{0, {1, 2}}, {"f32[1+2/2]"});
  }
  SUBCASE("halos of two inputs") {
    check(MaxUnpool1DAttrs{.kernel = {3}, .stride = {2}}, {"f32[1, 2, 7/3]", "i64[1, 2, 7/3]"});
  }
  SUBCASE("random values in blocks, copies and terms") {
    check(DropoutAttrs{0.5}, {"f32[3, 2*6/2] sum=2 copy=2"});
    check(RandomAttrs{Distribution::NORMAL}, {"f32[3, 2*6/2] copy=2"});
  }
  SUBCASE("causal attention in balanced blocks") {
    check(AttentionAttrs{.causal = true, .dropout = 0.3},
          {"f32[1, 2, 2*4/2, 3] copy=2", "f32[1, 2, 8/2, 3] copy=2", "f32[1, 2, 8/2, 3] copy=2"});
  }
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
      signature.factors.back().window = -1;
      signature.windows = {};
    });
    CHECK(result.mismatch.starts_with("output 0 differs"));
  }
  SUBCASE("a halo plan that is not carried out") {
    Schedule schedule = get_schedule(allowing_all(max, {"f32[1, 1, 8/2]"})).value();
    schedule.transfers.clear();
    Error const error = run_on_random_inputs(schedule, "f32[1, 1, 8]").error();
    CHECK(error.code == ErrorCode::FAILED);
    CHECK(error.message == "task 0 reads [0:1, 0:1, 0:5], but its piece and halo do not make that up");
  }
  SUBCASE("a halo of another size than stated") {
    Schedule schedule = get_schedule(allowing_all(max, {"f32[1, 1, 8/2]"})).value();
    schedule.transfers[0].bytes = 2;
    CHECK(run_on_random_inputs(schedule, "f32[1, 1, 8]")
              .error()
              .message.ends_with("the 2 bytes that are stated"));
  }
}

TEST_CASE("verify refuses") {
  CHECK(code_of(verify({SoftmaxAttrs{0}, shapes({"f32[8/2]"})})) == "cannot_shard");
  CHECK(code_of(verify({NoopAttrs{}, shapes({"f32[1099511627776]"})})) == "too_large");
  CHECK(code_of(verify({NoopAttrs{}, shapes({"f32[1] copy=1000000"})})) == "too_large");
  CHECK(code_of(verify({MultiHeadAttentionAttrs{.embed_dim = 1, .num_heads = 64, .head_dim = 64},
                        shapes({"f32[65536, 1, 1]", "f32[65536, 1, 1]", "f32[65536, 1, 1]"})})) ==
        "too_large");
  std::string_view const sequence = "f32[1, 1, 1048576, 1]";
  CHECK(code_of(verify({AttentionAttrs{.window = 1}, shapes({sequence, sequence, sequence})})) ==
        "too_large");
  std::int64_t const huge = std::int64_t{1} << 40;
  CHECK(code_of(verify({Pool1DAttrs{.kernel = {huge}, .stride = {1}, .padding = {{{huge - 1, 0}}}},
                        shapes({"f32[1, 1, 8]"})})) == "too_large");
}

}  // namespace
}  // namespace shardwise::test
