#include <shardwise/op-attrs/json.h>
#include <shardwise/op-attrs/parallelizations.h>

#include "support/answers.h"
#include "support/property.h"
#include "support/random_operators.h"

namespace shardwise::test {
namespace {

constexpr std::int64_t power_of_two(int exponent) {
  return std::int64_t{1} << exponent;
}

TEST_CASE("huge numbers get quick answers") {
  Pool1DAttrs const overlapping{.kernel = {3}, .stride = {1}, .padding = {{{1, 1}}}};
  ParallelTensorShape const fine{{{1, 1}, {1, 1}, {power_of_two(40), power_of_two(31)}}};
  SUBCASE("a degree of 2^31 with a halo") {
    CHECK(code_of(get_output_shape(overlapping, fine)) == "needs_halo");
    CHECK(get_output_shape(overlapping, fine, Halos::ALLOW) == fine);
    CHECK(get_task(overlapping, {&fine, 1}, power_of_two(30), Halos::ALLOW)->reads[0][2] ==
          Range{power_of_two(39) - 1, power_of_two(39) + 513});
    CHECK(code_of(get_halo_plan(overlapping, fine)) == "too_large");
    CHECK(code_of(get_tasks(overlapping, {&fine, 1}, Halos::ALLOW)) == "too_large");
  }
  SUBCASE("a kernel of 2^40") {
    CHECK(answer(Pool1DAttrs{.kernel = {power_of_two(40)}, .stride = {1}}, {"f32[1, 1, 8]"}) ==
          "invalid_shape");
    CHECK(answer(Pool1DAttrs{.kernel = {power_of_two(40)}, .stride = {1}, .dilation = {power_of_two(40)}},
                 {"f32[1, 1, 8]"}) == "too_large");
  }
  SUBCASE("2^40 dilated windows in the padding") {
    Pool1DAttrs sparse{
        .kernel = {2}, .stride = {1}, .padding = {{{power_of_two(41), 0}}}, .dilation = {power_of_two(41)}};
    CHECK(answer(sparse, {"f32[1, 1, 1099511627776]"}) == "f32[1, 1, 1099511627776]");
    CHECK(code_of(get_output_shape(sparse, fine)) == "too_large");
    sparse.padding[0].after = 1;
    CHECK(answer(sparse, {"f32[1, 1, 1099511627776]"}) == "empty_window");
  }
  SUBCASE("a halo from every piece to every other") {
    Pool1DAttrs const wide{.kernel = {20001}, .stride = {1}, .padding = {{{10000, 10000}}}};
    CHECK(code_of(get_halo_plan(wide, parallel("f32[1, 1, 10000/10000]"))) == "too_large");
  }
  SUBCASE("too many ways to split") {
    CHECK(code_of(get_valid_parallelizations(
              NoopAttrs{}, std::vector{whole("f32[128, 128, 128, 128, 128, 128, 128, 128]")},
              power_of_two(30))) == "too_large");
  }
}

void replace_some_numbers(Json& json) {
  if (json.is_structured()) {
    for (Json& child : json) {
      replace_some_numbers(child);
    }
  } else if (json.is_number_integer() && draw_chance(6)) {
    using Limits = std::numeric_limits<std::int64_t>;
    json =
        draw_from<std::int64_t>({Limits::min(), -power_of_two(60), -1, 0, power_of_two(31), power_of_two(40),
                                 power_of_two(60) - 1, power_of_two(60), power_of_two(62), Limits::max()});
  }
}

// Under UndefinedBehaviorSanitizer this also shows that nothing overflows on the way.
TEST_CASE("any numbers give an error or a valid shape") {
  check_property("extreme numbers", 2000, [] {
    Json json = write_json(draw_accepted_query(draw_application()));
    replace_some_numbers(json);
    note(dump_json(json));
    Query const query = read_json<Query>(json).value();
    Result<ParallelTensorShape> const output = get_output_shape(query.op, query.inputs, Halos::ALLOW);
    if (!output) {
      PROPERTY_REQUIRE(output.error().message().starts_with(get_type_name(query.op).view()));
      return;
    }
    PROPERTY_REQUIRE(validate(*output).has_value());
    Task<Operator> const last =
        get_task(query.op, query.inputs, get_num_pieces(*output) - 1, Halos::ALLOW).value();
    PROPERTY_REQUIRE(get_num_elements(last.outputs[0].box) > 0);
  });
}

}  // namespace
}  // namespace shardwise::test
