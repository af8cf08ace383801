#include <numeric>

#include <shardwise/op-attrs/json.h>
#include <shardwise/op-attrs/parallelizations.h>

#include "support/answers.h"
#include "support/property.h"
#include "support/random_operators.h"

namespace shardwise::test {
namespace {

using Elements = std::vector<std::int64_t>;

/// The items from `begin` to `end` that exist.
Elements take(Elements const& items, std::int64_t begin, std::int64_t end) {
  return {items.begin() + std::min(begin, std::ssize(items)),
          items.begin() + std::min(end, std::ssize(items))};
}

/// Every piece, by dealing out lists of elements.
std::vector<Elements> deal(std::int64_t size, Cut const& cut) {
  std::vector<Elements> pieces{Elements(size)};
  std::iota(pieces[0].begin(), pieces[0].end(), 0);
  for (CutLevel const& level : cut) {
    Elements ratios(level.blocks.count, 1);
    if (!level.blocks.are_equal()) {
      std::copy_n(level.blocks.ratios.begin(), ratios.size(), ratios.begin());
    }
    std::int64_t const units = std::reduce(ratios.begin(), ratios.end());
    std::vector<Elements> finer;
    for (Elements const& piece : pieces) {
      std::int64_t const unit = (std::ssize(piece) + units - 1) / units;
      for (std::int64_t index = 0; index < level.degree; ++index) {
        Elements& taken = finer.emplace_back();
        std::int64_t begin = 0;
        for (std::int64_t const ratio : ratios) {
          Elements const block = take(piece, begin, begin + ratio * unit);
          std::int64_t const step = (std::ssize(block) + level.degree - 1) / level.degree;
          Elements const slice = take(block, index * step, (index + 1) * step);
          taken.insert(taken.end(), slice.begin(), slice.end());
          begin += ratio * unit;
        }
      }
    }
    pieces = finer;
  }
  return pieces;
}

Elements list_elements(Runs const& runs) {
  Elements elements;
  for (Range const run : runs) {
    for (std::int64_t element = run.begin; element < run.end; ++element) {
      elements.push_back(element);
    }
  }
  return elements;
}

/// What each task holds of a tensor.
std::string pieces_of(std::string_view shape) {
  std::string text;
  std::vector const tasks = get_tasks(NoopAttrs{}, parallel(shape), Cuts::ANY).value();
  for (Task<NoopAttrs> const& task : tasks) {
    text += text.empty() ? "" : " ";
    for (Range const run : task.outputs[0].box.runs(0)) {
      text += fmt::format("[{},{})", run.begin, run.end);
    }
  }
  return text;
}

TEST_CASE("a cut's pieces") {
  SUBCASE("may be empty, at the end of what they were cut from") {
    CHECK(pieces_of("f32[9/4]") == "[0,3) [3,6) [6,9) [9,9)");
    CHECK(pieces_of("f32[3/2/2]") == "[0,1) [1,2) [2,3) [3,3)");
    CHECK(pieces_of("f32[4/2/3]") == "[0,1) [1,2) [2,2) [2,3) [3,4) [4,4)");
  }
  SUBCASE("are cut once for each level") {
    CHECK(pieces_of("f32[10/2/2]") == "[0,3) [3,5) [5,8) [8,10)");
  }
  SUBCASE("have a slice of every block") {
    CHECK(pieces_of("f32[3*4/2]") == "[0,2)[4,6)[8,10) [2,4)[6,8)[10,12)");
    CHECK(pieces_of("f32[8+2+2/2]") == "[0,4)[8,9)[10,11) [4,8)[9,10)[11,12)");
    CHECK(pieces_of("f32[8/2/2:2]") == "[0,1)[2,3) [1,2)[3,4) [4,5)[6,7) [5,6)[7,8)");
  }
  SUBCASE("are those of dealing out the elements") {
    check_property("runs", 3000, [] {
      std::int64_t const size = draw(1, 50);
      Cut const cut = draw_cut();
      note(to_string(size, cut));
      std::vector<Elements> const correct = deal(size, cut);
      PROPERTY_REQUIRE(get_degree(cut) == std::ssize(correct));
      for (std::int64_t index = 0; index < get_degree(cut); ++index) {
        PROPERTY_REQUIRE(list_elements(get_runs(size, cut, index)) == correct[index]);
        PROPERTY_REQUIRE(get_piece_size(size, cut, index) == std::ssize(correct[index]));
        PROPERTY_REQUIRE(correct[index].size() <= correct[0].size() || (cut.size() > 1 && has_blocks(cut)));
      }
      PROPERTY_REQUIRE(has_empty_piece(size, cut) ==
                       (std::find(correct.begin(), correct.end(), Elements{}) != correct.end()));
    });
  }
}

TEST_CASE("simplify keeps the pieces") {
  CHECK(simplify(parallel("f32[12/2/2, 10/2/2]")) == parallel("f32[12/4, 10/2/2]"));
  check_property("simplify", 3000, [] {
    std::int64_t const size = draw(1, 50);
    Cut const cut = draw_cut();
    Cut const simple = simplify(size, cut);
    note(to_string(size, cut) + " became " + to_string(size, simple));
    PROPERTY_REQUIRE(deal(size, simple) == deal(size, cut));
    PROPERTY_REQUIRE(simple.size() <= cut.size() && simplify(size, simple) == simple);
    if (!has_blocks(cut) && deal(size, cut) == deal(size, {{get_degree(cut)}})) {
      PROPERTY_REQUIRE(is_plain(simple));
    }
  });
}

TEST_CASE("a cut that falls between groups cuts the groups") {
  check_property("groups", 3000, [] {
    std::int64_t const groups = draw(1, 24);
    std::int64_t const group_size = draw(1, 4);
    Cut const cut = draw_cut();
    note(to_string(groups, cut) + " of " + std::to_string(group_size));
    std::vector<Elements> whole_groups;
    for (Elements const& piece : deal(groups, cut)) {
      Runs runs;
      for (std::int64_t const group : piece) {
        runs.push_back({group * group_size, (group + 1) * group_size});
      }
      whole_groups.push_back(list_elements(runs));
    }
    // It may decline a cut that agrees by coincidence, but never a plain one.
    bool const agree = whole_groups == deal(groups * group_size, cut);
    bool const said = cuts_agree(groups, groups * group_size, cut);
    PROPERTY_REQUIRE(is_plain(cut) ? said == agree : !said || agree);
  });
}

TEST_CASE("cuts in text") {
  SUBCASE("print as they are written") {
    for (char const* const text :
         {"f32[10/2/2]", "f32[2, 3*4096/4]", "f32[4096+1024+1024/4]", "f32[32/2/4:2]"}) {
      CHECK(to_string(parallel(text)) == text);
    }
  }
  SUBCASE("have whole sizes and degrees in JSON") {
    Json const json = parallel("f32[2, 3*4096/4]");
    CHECK(json["dims"] == Json::parse("[2, 12288]"));
    CHECK(json["shard_degrees"] == Json::parse("[1, 4]"));
    CHECK(json["shard_blocks"] == Json::parse("[1, 3]"));
    CHECK(!Json(parallel("f32[10/2/2]")).contains("shard_blocks"));
    CHECK(Json(parallel("f32[10/2/2]"))["shard_degrees"] == Json::parse("[4]"));
  }
  SUBCASE("come back from both") {
    check_property("cuts in text", 1000, [] {
      ParallelTensorShape const shape = draw_parallel_shape();
      note(to_string(shape));
      PROPERTY_REQUIRE(parse_shape(to_string(shape)) == shape);
      PROPERTY_REQUIRE(read_json<ParallelTensorShape>(write_json(shape)) == shape);
    });
  }
  SUBCASE("are refused if they make no sense, or pass a limit") {
    for (char const* const text :
         {"f32[3*/2]", "f32[*4/2]", "f32[4+/2]", "f32[8/2:]", "f32[8/2/]", "f32[0*4/2]", "f32[-2*-4/2]",
          "f32[4+0/2]", "f32[8/2:0]", "f32[8/2/0]", "f32[8/-2/-2]", "f32[4294967296*4294967296/2]",
          "f32[9223372036854775807+1/2]", "f32[8/4294967296/4294967296]", "f32[999/2/2/2/2/2/2/2]",
          "f32[1+2+3+4+5+6+7/2]", "f32[2097152*4/2]", "f32[70001+70000/2]"}) {
      Parsed<ParallelTensorShape> const shape = parse_shape(text);
      CHECK_MESSAGE((!shape || !validate(*shape, Cuts::ANY)), text);
    }
    for (std::string const blocks : {"[2]", "[1, 0]", "[1, -3]", "[1, 4294967297]", R"([1, "3"])"}) {
      Parsed<ParallelTensorShape> const shape = read_json<ParallelTensorShape>(Json::parse(
          R"({"dims": [2, 24], "dtype": "f32", "shard_degrees": [1, 2], "shard_blocks": )" + blocks + "}"));
      CHECK_MESSAGE((!shape || !validate(*shape, Cuts::ANY)), blocks);
    }
  }
}

TEST_CASE("operators on any cut") {
  SUBCASE("a batch that leaves a device idle") {
    LinearAttrs const linear{.out_channels = 8};
    CHECK(answer(linear, {"f32[2000/64, 4]"}) == "empty_shard");
    CHECK(answer(linear, {"f32[2000/64, 4]"}, Cuts::ANY) == "f32[2000/64, 8]");
    CHECK(get_task(linear, parallel("f32[2000/64, 4]"), 63, Cuts::ANY)->is_idle());
    CHECK(get_operation_count(linear, parallel("f32[2000/64, 4]"), Cuts::ANY) ==
          get_operation_count(linear, parallel("f32[2048/64, 4]")));
  }
  SUBCASE("a sum over an empty piece is a term like any other") {
    CHECK(answer(ReduceAttrs{ReduceOp::MEAN, {0}}, {"f32[9/4, 2]"}, Cuts::ANY) == "f32[2] sum=4");
  }
  SUBCASE("56 rows pooled in 8 pieces") {
    Pool2DAttrs const halve{.kernel = 2, .stride = 2};
    CHECK(answer(halve, {"f32[1, 1, 56/8, 56]"}, Halos::ALLOW) == "empty_shard");
    CHECK(answer(halve, {"f32[1, 1, 56/8, 56]"}, Halos::ALLOW | Cuts::ANY) == "f32[1, 1, 28/8, 28]");
  }
  SUBCASE("nested cuts through a window") {
    Conv1DAttrs const conv{.out_channels = 2, .kernel = 3, .padding = 1};
    CHECK(answer(conv, {"f32[1, 2, 10/2/2]"}, Halos::ALLOW | Cuts::ANY) == "f32[1, 2, 10/2/2]");
  }
  SUBCASE("cuts must agree, whatever their spelling") {
    ElementBinaryAttrs const add{BinaryOp::ADD};
    CHECK(answer(add, {"f32[12/2/2]", "f32[12/4]"}) == "f32[12/4]");
    CHECK(answer(add, {"f32[10/2/2]", "f32[10/4]"}, Cuts::ANY) == "degree_mismatch");
    CHECK(answer(add, {"f32[3*8/2]", "f32[24/2]"}, Cuts::ANY) == "degree_mismatch");
  }
  SUBCASE("a packed weight, by heads") {
    CHECK(answer(LinearAttrs{.out_channels = 24}, {"f32[2, 5] copy=2", "f32[3*8/2, 5]"}, Cuts::ANY) ==
          "f32[2, 3*8/2]");
    CHECK(answer(SplitAttrs{1, {8, 8, 8}}, {"f32[2, 3*8/2]"}, Cuts::ANY) ==
          "f32[2, 8/2]; f32[2, 8/2]; f32[2, 8/2]");
    CHECK(answer(ReshapeAttrs{{2, 3, 8}}, {"f32[2, 3*8/2]"}, Cuts::ANY) == "f32[2, 3, 8/2]");
  }
  SUBCASE("packed parts that differ in size") {
    CHECK(answer(SplitAttrs{0, {16, 4, 4}}, {"f32[16+4+4/2]"}, Cuts::ANY) == "f32[16/2]; f32[4/2]; f32[4/2]");
    CHECK(answer(ConcatAttrs{0}, {"f32[16/2]", "f32[4/2]", "f32[4/2]"}, Cuts::ANY) == "f32[16+4+4/2]");
    CHECK(answer(ConcatAttrs{0}, {"f32[16/2]", "f32[4/2]", "f32[4/2]"}) == "cannot_shard");
    CHECK(answer(SplitAttrs{0, {16, 4, 4}}, {"f32[3*8/2]"}, Cuts::ANY) == "cannot_shard");
  }
  SUBCASE("a batch flattened with a split sequence") {
    CHECK(answer(ReshapeAttrs{{40, 2}}, {"f32[5, 8/2, 2]"}) == "cannot_shard");
    CHECK(answer(ReshapeAttrs{{40, 2}}, {"f32[5, 8/2, 2]"}, Cuts::ANY) == "f32[5*8/2, 2]");
  }
  SUBCASE("are listed only if they are allowed") {
    CHECK(get_valid_parallelizations(NoopAttrs{}, whole("f32[9]"), 4, Cuts::ANY)->front().inputs ==
          shapes({"f32[9/4]"}));
    CHECK(get_valid_parallelizations(NoopAttrs{}, whole("f32[9]"), 4)->front().inputs !=
          shapes({"f32[9/4]"}));
  }
}

}  // namespace
}  // namespace shardwise::test
