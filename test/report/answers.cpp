#include <shardwise/report/options.h>
#include <shardwise/report/picture.h>
#include <shardwise/report/query_splitter.h>

#include "support/shapes.h"

// The library as another front end calls it. test/cli has the answers' fields, through the command.

namespace shardwise::test {
namespace {

using namespace report;

Query const BY_ROWS{
    Pool1DAttrs{.pool_type = PoolOp::MAX, .kernel = {3}, .stride = {1}, .padding = {{{1, 1}}}},
    {parse_shape("f32[1, 1, 8/2]").value()}};

TEST_CASE("a refusal is a value that keeps its code") {
  Result<std::string> const answer = report_inference(BY_ROWS, Format::TEXT);
  REQUIRE(answer.error().code == ErrorCode::NEEDS_HALO);
  Json const error = Json::parse(report_refusal(BY_ROWS, answer.error(), Format::JSON)).at("error");
  CHECK(error.at("code") == "needs_halo");
  CHECK(error.at("dim") == 2);
  CHECK(report_refusal(BY_ROWS, answer.error(), Format::TEXT).find("\n  refused  needs_halo\n") !=
        std::string::npos);

  Picture picture;
  CHECK(picture.add(BY_ROWS).error() == answer.error());
  CHECK(picture.empty());
}

TEST_CASE("options for no devices are refused in both formats") {
  for (Format const format : {Format::TEXT, Format::JSON}) {
    CHECK(report_options(BY_ROWS, 0, format).error().code == ErrorCode::INVALID_ATTRS);
  }
}

TEST_CASE("a long list of options is cut short for people, and refused as one string") {
  Query const query{NoopAttrs{}, {parse_shape("f32[128, 128, 128, 128, 128, 128, 128, 128]").value()}};
  // 7 doublings go to 10 axes in C(16, 9) ways.
  CHECK(report_options(query, 128, Format::TEXT)
            .value()
            .ends_with("  and 10440 more; --only narrows the list, and --limit lengthens it\n  11440 ways to "
                       "run on 128 devices\n"));
  CHECK(report_options(query, 65536, Format::JSON).error().code == ErrorCode::TOO_LARGE);
  CHECK(report_options(query, 65536, Format::JSON, {.limit = 1}));
  CHECK(report_options(query, 2, Format::JSON, {.limit = -1}).error().code == ErrorCode::INVALID_ATTRS);
}

TEST_CASE("a stream gives the same queries however it is cut") {
  std::string const text = dump_json(write_json(BY_ROWS), 1);
  std::string const stream = '[' + text + ",\n{\"op\": 3},\n" + text + ']';
  for (std::size_t cut = 0; cut <= stream.size(); ++cut) {
    std::vector<Parsed<Query>> queries;
    QuerySplitter splitter{[&](Parsed<Query> const& query) { queries.push_back(query); }};
    splitter.feed(std::string_view{stream}.substr(0, cut));
    splitter.feed(std::string_view{stream}.substr(cut));
    splitter.finish();
    REQUIRE(queries.size() == 3);
    CHECK(queries[0] == BY_ROWS);
    CHECK(queries[1].error().code == ErrorCode::UNREADABLE);
    CHECK(queries[2] == BY_ROWS);
  }
}

TEST_CASE("quantities and tables") {
  CHECK(format_bytes(1023) == "1023 B");
  CHECK(format_bytes(1.5 * (1 << 20)) == "1.5 MiB");
  CHECK(format_seconds(0.01234) == "12.3 ms");
  CHECK(format_table({{"a", "b"}, {"ccc", "\033"}}, 1) == " a    b\n ccc  \\x1b\n");
  CHECK(format_table({{"a\nb", "c"}, {"\xc3\xa9", "d"}}, 0) == "a\\x0ab  c\n\xc3\xa9       d\n");
  CHECK(fmt::format("{} {}", Format::JSON, Details{.tasks = true}) == "json {tasks=true, signature=false}");
}

}  // namespace
}  // namespace shardwise::test
