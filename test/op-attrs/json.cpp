#include <shardwise/op-attrs/json.h>

#include "support/answers.h"
#include "support/property.h"
#include "support/random_operators.h"

namespace shardwise::test {
namespace {

template <typename T>
Parsed<T> from_text(std::string_view text) {
  return parse_json(text).and_then([](Json const& json) { return read_json<T>(json); });
}

template <typename T>
bool round_trips(T const& value) {
  std::string const text = write_json_text(value);
  return text == dump_json(write_json(value)) && from_text<T>(text) == value;
}

std::string pool_error(std::string const& fields) {
  Parsed<Operator> const op =
      from_text<Operator>(R"({"type": "pool_2d", "pool_type": "max", "stride": 1, )" + fields + "}");
  return op ? "accepted" : op.error().message;
}

TEST_CASE("JSON round-trips exactly") {
  check_property("queries, halo plans and errors", 600, [] {
    Query query = draw_accepted_query(draw_application());
    PROPERTY_REQUIRE(round_trips(query));
    PROPERTY_REQUIRE(round_trips(get_halo_plan(query.op, query.inputs, query.allowances()).value()));
    query.inputs.back().sum_degree.value += 1;
    if (Result<ParallelTensorShape> const refused = get_output_shape(query.op, query.inputs); !refused) {
      PROPERTY_REQUIRE(round_trips(refused.error()));
    }
  });
  for (Operator const& prototype : get_operator_prototypes()) {
    CHECK_MESSAGE(round_trips(prototype), to_string(prototype));
  }
  CHECK(round_trips(PadAttrs{{{1, 2}}, -std::numeric_limits<double>::infinity()}));
  CHECK(round_trips(ScaleAttrs{1.0 / 3}));
  CHECK(round_trips(parallel("i8[9223372036854775807/3]")));
}

TEST_CASE("JSON is written as the interface spells it") {
  Json const shape = parallel("f32[64/4, 3] sum=2");
  CHECK(
      shape ==
      Json::parse(
          R"({"dims": [64, 3], "dtype": "f32", "shard_degrees": [4, 1], "sum_degree": 2, "discard_copy_degree": 1})"));
  CHECK(write_json(ActivationAttrs{Activation::clip(0, 6)}) ==
        Json::parse(R"({"type": "activation", "activation": {"clip": [0, 6]}})"));
}

TEST_CASE("text that is written directly is what nlohmann_json writes") {
  for (std::string const text :
       {"", "a,", "\"", "a\\b\n\x01\x7f c", "\xc3\xa9t\xc3\xa9", "a\xc3", "\xe2\x82x\xff y"}) {
    std::map<std::string, std::vector<std::string>> const map{{text, {text, std::string(600, 'x') + text}},
                                                              {"z", {}}};
    CHECK(write_json_text(map) == dump_json(Json(map)));
  }
  CHECK(write_json_text(std::vector<std::optional<std::int64_t>>{INT64_MIN, {}, INT64_MAX}) ==
        "[-9223372036854775808,null,9223372036854775807]");
  CHECK(write_json_text([](JsonOutput& output) {
          write_object(output, {{"b", 1}, {"ab", 0.5}, {"a", 3}, {"c", 4, false}},
                       {{"b", true}, {"a", 0, false}});
        }) == R"({"ab":0.5,"b":true})");
}

TEST_CASE("JSON that release 0.1 wrote opens whole") {
  Pool1DAttrs const pool{.kernel = {3}, .stride = {1}, .padding = {{{1, 1}}}};
  ParallelTensorShape const input = parallel("f32[1, 1, 4/2]");
  CHECK(
      from_text<Pool1DAttrs>(R"({"activation":null,"ceil_mode":false,"count_include_pad":false,"dilation":[1],
      "divisor_override":null,"kernel":[3],"layout":"channels_first","output_dtype":null,"padding":[[1,1]],
      "pool_type":"max","stride":[1],"type":"pool_1d"})") == pool);
  ShapeError refused = get_output_shape(pool, input).error();
  refused.way_out = {};
  CHECK(from_text<ShapeError>(R"({"code":"needs_halo","dim":2,"message":"any text","op":"pool_1d","operand":0,
      "operand_name":"x","problem":"needs_halo","subject":"length","values":[4,2,1,1,4,2,4]})") == refused);
  CHECK(from_text<HaloPlan>(
            R"({"dims":[{"dim":2,"pieces":[{"needs":[0,3],"owns":[0,2]},{"needs":[1,4],"owns":[2,4]}]}],
      "output":{"dims":[1,1,4],"discard_copy_degree":1,"dtype":"f32","shard_degrees":[1,1,2],"sum_degree":1},
      "total_bytes":8,"transfers":[{"box":[[0,1],[0,1],[2,3]],"bytes":4,"from":1,"to":0},
      {"box":[[0,1],[0,1],[1,2]],"bytes":4,"from":0,"to":1}]})") == get_halo_plan(pool, input).value());
}

TEST_CASE("JSON as people type it") {
  Pool2DAttrs const correct{
      .pool_type = PoolOp::AVG, .kernel = {3, 3}, .stride = {2, 1}, .padding = {{{1, 1}, {1, 1}}}};
  for (std::string const padding : {"1", "[1, 1]", "[1, [1, 1]]", "[[1, 1.0], [1, 1e0]]"}) {
    CHECK(from_text<Pool2DAttrs>(
              "\xef\xbb\xbf{\r\n"
              R"("type": "Pool_2D", "pool_type": "AVG", "kernel": 3.0, "stride": [2, 1], "padding": )" +
              padding + "}") == correct);
  }
  CHECK(from_text<ParallelTensorShape>(R"("f32[8/2]")") ==
        from_text<ParallelTensorShape>(R"({"dims": [8], "dtype": "F32", "shard_degrees": [2]})"));
}

TEST_CASE("JSON that is ambiguous names the place and the cause") {
  CHECK(pool_error(R"("kernel": [2, 2.5])") == "kernel[1]: expected a whole number, but got 2.5");
  CHECK(pool_error(R"("kernel": "2")") == R"(kernel: expected one number, or a list of 2, but got "2")");
  CHECK(pool_error(R"("kernel": 2, "kernel": 3)") == R"(line 1: the key "kernel" appears twice)");
  CHECK(pool_error("\n\"kernel\": 2,\n") == "line 2, column 12: a trailing comma before '}'");
  CHECK(pool_error(R"("kernel": 2, "ceilmode": true)")
            .starts_with(R"(unknown field "ceilmode"; the fields are pool_type, kernel,)"));
  CHECK(pool_error(R"("kernel": 2.5, "zz": 1)").starts_with(R"(unknown field "zz")"));
  CHECK(parse_json(R"({"a": [{"b": {"c": 1, "c": 1}}]})").error().message ==
        R"(line 1: the key "c" appears twice in a.b)");
  CHECK(pool_error(R"("ceil_mode": true)") == R"(the field "kernel" is missing)");
  CHECK(pool_error(R"("kernel": 2, "ceil_mode": 1)") == "ceil_mode: expected true or false, but got 1");
  CHECK(pool_error(R"("kernel": 2, "padding": [0, 1])")
            .starts_with("padding: [0,1] could be one [before, after] or a number for each axis"));
  CHECK(pool_error(R"("kernel": 2, "layout": "nhwc")") ==
        R"(layout: "nhwc" is not one of channels_first, channels_last)");
  CHECK(pool_error(R"("kernel": 9223372036854775808)").starts_with("kernel: expected a number below 2^63"));
  CHECK(pool_error(R"("kernel": 9007199254740993.0)").starts_with("kernel: expected plain digits"));
  CHECK(from_text<ParallelTensorShape>(R"({"dims": [8, 8], "dtype": "f32", "shard_degrees": [2]})")
            .error()
            .message == "shard_degrees: expected a degree for each of the 2 dims, but got a list of 1");
  CHECK(from_text<Pool2DAttrs>(R"({"type": "noop"})").error().message ==
        R"(type: expected pool_2d, but got "noop")");
  CHECK(parse_json("[1, // two\n2]").error().message == "line 1, column 5: JSON has no comments");
  CHECK(parse_json("{'op': 1}").error().message == "line 1, column 2: JSON's strings take double quotes");
  CHECK(parse_json("[True]").error().message.starts_with("line 1, column 2: JSON spells these true, false"));
  CHECK(parse_json(std::string(100000, '[')).error().message ==
        "line 1: the nesting is past the limit of 64");
  CHECK(parse_json(std::string_view{"{}\0x", 4}).error().message ==
        "line 1, column 3: a NUL byte; JSON must be saved as UTF-8");
}

}  // namespace
}  // namespace shardwise::test
