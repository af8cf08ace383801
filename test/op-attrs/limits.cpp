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
  SUBCASE("2^31 pieces of an exchange, a resampling or a roll") {
    CHECK(get_exchanges(SoftmaxAttrs{2}, fine)->back().group_size == power_of_two(31));
    CHECK(get_output_shape(RollAttrs{2, INT64_MIN + 1}, fine, Halos::ALLOW) == fine);
    CHECK(code_of(get_output_shape(AdaptivePool1DAttrs{PoolOp::AVG, power_of_two(39)}, fine, Halos::ALLOW)) ==
          "too_large");
    CHECK(answer(AdaptivePool1DAttrs{PoolOp::AVG, power_of_two(29)}, {"f32[1, 1, 1073741824/268435456]"}) ==
          "f32[1, 1, 536870912/268435456]");
  }
  SUBCASE("far more pieces than elements") {
    CHECK(answer(overlapping, {"f32[1, 1, 5/4611686018427387904]"}, Allowances::all()) ==
          "f32[1, 1, 5/4611686018427387904]");
    CHECK(get_piece_size(INT64_MAX, {{INT64_MAX - 1}}, INT64_MAX - 2) == 0);
  }
  SUBCASE("a million blocks in each of many pieces") {
    CHECK(answer(NoopAttrs{}, {"f32[1048576*1024/1024]"}, Cuts::ANY) == "f32[1048576*1024/1024]");
    CHECK(code_of(get_tasks(NoopAttrs{}, parallel("f32[1048576*1024/1024]"), Cuts::ANY)) == "too_large");
  }
  SUBCASE("a statistic whose bytes do not fit") {
    CHECK(code_of(get_exchanges(ReduceAttrs{ReduceOp::MAX, {1}}, parallel("i8[2305843009213693952, 2/2]"))) ==
          "too_large");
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
  check_property("extreme numbers", 6000, [] {
    Json json = write_json(draw_accepted_query(draw_application()));
    replace_some_numbers(json);
    note(dump_json(json));
    Parsed<Query> const read = read_json<Query>(json);
    if (!read) {
      return;
    }
    Query const& query = *read;
    Result<ParallelTensorShape> const output = get_output_shape(query.op, query.inputs, Allowances::all());
    if (!output) {
      PROPERTY_REQUIRE(output.error().message().starts_with(get_type_name(query.op).view()));
      return;
    }
    PROPERTY_REQUIRE(validate(*output, Cuts::ANY).has_value());
    for (std::int64_t const index : {std::int64_t{0}, get_num_pieces(*output) - 1}) {
      Result<Task<Operator>> const task = get_task(query.op, query.inputs, index, Allowances::all());
      PROPERTY_REQUIRE(task ? index > 0 || !task->is_idle() : task.error().code == ErrorCode::TOO_LARGE);
    }
    PROPERTY_REQUIRE(get_operation_count(query.op, query.inputs, Allowances::all()).value() >= 0);
  });
}

}  // namespace
}  // namespace shardwise::test
