#include "support/answers.h"

namespace shardwise::test {
namespace {

/// What each piece of the first dimension with a halo needs.
std::string needs(Operator const& op, Texts inputs) {
  CHECK(answer(op, inputs) == "needs_halo");
  HaloPlan const plan = get_halo_plan(op, shapes(inputs)).value();
  std::string text = to_string(plan.output) + " from";
  for (HaloPiece const& piece : plan.dims.at(0).pieces) {
    text += fmt::format(" [{},{})", piece.needs.begin, piece.needs.end);
  }
  return text;
}

TEST_CASE("a pool whose one window spans the pieces") {
  Pool2DAttrs const global{.pool_type = PoolOp::AVG, .kernel = {7, 7}, .stride = 1};
  SUBCASE("gives partial sums of an average, with nothing allowed") {
    CHECK(answer(global, {"f32[2, 3, 7/2, 7/3]"}) == "f32[2, 3, 1, 1] sum=6");
    CHECK(answer(AdaptivePool2DAttrs{PoolOp::AVG, 1}, {"f32[2, 3, 7/2, 7]"}) == "f32[2, 3, 1, 1] sum=2");
  }
  SUBCASE("divides each piece's taps by the whole's count") {
    auto const local = std::get<Pool2DAttrs>(local_operator(global, {"f32[2, 3, 7/2, 7]"}, 1));
    CHECK(local.kernel == PerAxis<2>{3, 7});
    CHECK(local.divisor_override == 49);
  }
  SUBCASE("must exchange where an integer average would round each term") {
    CHECK(answer(global, {"i8[2, 3, 7/2, 7]"}) != "i8[2, 3, 1, 1] sum=2");
    CHECK(answer(global, {"i8[2, 3, 7/2, 7]"}, Exchanges::ALLOW) == "i8[2, 3, 1, 1] copy=2");
  }
}

TEST_CASE("a pool's indices") {
  Pool2DAttrs const pool{.kernel = 2, .stride = 2, .return_indices = true};
  SUBCASE("are split as its values are") {
    CHECK(answer(pool, {"f16[4/2, 3, 8/2, 8]"}) == "f16[4/2, 3, 4/2, 4]; i64[4/2, 3, 4/2, 4]");
  }
  SUBCASE("count in the whole plane") {
    CHECK(std::get<Pool2DAttrs>(local_operator(pool, {"f32[1, 1, 8/2, 8]"}, 1)).part ==
          Part<PerAxis<2>>{{8, 8}, {4, 0}, {4, 4}, {2, 0}});
  }
  SUBCASE("exist only for a max or a min") {
    CHECK(answer(Pool1DAttrs{.pool_type = PoolOp::AVG, .kernel = 2, .stride = 2, .return_indices = true},
                 {"f32[1, 1, 8]"}) == "invalid_attrs");
  }
}

TEST_CASE("an Lp pool") {
  Pool1DAttrs pool{.pool_type = PoolOp::LP, .kernel = 2, .stride = 2, .p = 3};
  CHECK(answer(pool, {"f32[2/2, 3, 8/2]"}) == "f32[2/2, 3, 4/2]");
  CHECK(answer(pool, {"f32[2, 3, 8] sum=2"}) == "not_linear");
  CHECK(answer(pool, {"i8[2, 3, 8]"}) == "invalid_shape");
  pool.p = 0;
  CHECK(answer(pool, {"f32[2, 3, 8]"}) == "invalid_attrs");
}

TEST_CASE("an adaptive pool") {
  AdaptivePool1DAttrs const average{PoolOp::AVG, 4};
  SUBCASE("splits batch and channels, in either layout") {
    CHECK(answer(average, {"f32[4/2, 6/3, 10]"}) == "f32[4/2, 6/3, 4]");
    CHECK(answer(AdaptivePool3DAttrs{PoolOp::MAX, {2, 3, 4}, Layout::CHANNELS_LAST},
                 {"f32[1, 5, 5, 5, 6/2]"}) == "f32[1, 2, 3, 4, 6/2]");
  }
  SUBCASE("splits a length where no window crosses a cut") {
    CHECK(answer(average, {"f32[1, 1, 10/2]"}) == "f32[1, 1, 4/2]");
  }
  SUBCASE("has exact halos elsewhere") {
    CHECK(needs(average, {"f32[1, 1, 10/4]"}) == "f32[1, 1, 4/4] from [0,3) [2,5) [5,8) [7,10)");
  }
  SUBCASE("passes partial sums unless it picks") {
    CHECK(answer(average, {"f32[1, 1, 10] sum=2"}) == "f32[1, 1, 4] sum=2");
    CHECK(answer(AdaptivePool1DAttrs{PoolOp::MAX, 4}, {"f32[1, 1, 10] sum=2"}) == "not_linear");
  }
  SUBCASE("needs an output") {
    CHECK(answer(AdaptivePool1DAttrs{PoolOp::MAX, 0}, {"f32[1, 1, 10]"}) == "invalid_attrs");
  }
}

TEST_CASE("max unpooling") {
  MaxUnpool1DAttrs const twice{.kernel = 2, .stride = 2};
  SUBCASE("splits as the pool did") {
    CHECK(answer(twice, {"f32[2/2, 3, 4/2]", "i64[2/2, 3, 4/2]"}) == "f32[2/2, 3, 8/2]");
  }
  SUBCASE("is linear in its values") {
    CHECK(answer(twice, {"f32[2, 3, 4] sum=2", "i64[2, 3, 4] copy=2"}) == "f32[2, 3, 8] sum=2");
  }
  SUBCASE("takes values and indices from a neighbour where windows overlap") {
    MaxUnpool1DAttrs const stem{.kernel = 3, .stride = 2, .padding = 1, .output_size = 8};
    CHECK(needs(stem, {"f32[1, 1, 4/2]", "i64[1, 1, 4/2]"}) == "f32[1, 1, 8/2] from [0,3) [2,4)");
    CHECK(get_halo_plan(stem, shapes({"f32[1, 1, 4/2]", "i64[1, 1, 4/2]"}))->total_bytes == 4 + 8);
  }
}

TEST_CASE("resize") {
  SUBCASE("to the nearest element needs no halo at a whole factor") {
    CHECK(answer(ResizeAttrs{{16, 10}}, {"f32[2/2, 3, 8/2, 5]"}) == "f32[2/2, 3, 16/2, 10]");
  }
  SUBCASE("linear reads one element past a cut") {
    CHECK(needs(ResizeAttrs{{16}, ResizeMode::LINEAR}, {"f32[1, 1, 8/2]"}) ==
          "f32[1, 1, 16/2] from [0,5) [3,8)");
  }
  SUBCASE("cubic reads two") {
    CHECK(needs(ResizeAttrs{{16}, ResizeMode::CUBIC}, {"f32[1, 1, 8/2]"}) ==
          "f32[1, 1, 16/2] from [0,6) [2,8)");
  }
  SUBCASE("passes partial sums") {
    CHECK(answer(ResizeAttrs{{16}, ResizeMode::CUBIC}, {"f32[1, 1, 8] sum=2"}) == "f32[1, 1, 16] sum=2");
  }
  SUBCASE("refuses what has no meaning") {
    CHECK(answer(ResizeAttrs{{16}, ResizeMode::LINEAR}, {"i32[1, 1, 8]"}) == "invalid_shape");
    CHECK(answer(ResizeAttrs{{16}, ResizeMode::NEAREST, true}, {"f32[1, 1, 8]"}) == "invalid_attrs");
    CHECK(answer(ResizeAttrs{{MAX_RESAMPLED_SIZE + 1}}, {"f32[1, 1, 8]"}) == "too_large");
  }
}

TEST_CASE("padding that repeats elements") {
  auto const pad = [](PadMode mode, Padding padding) { return PadAttrs{.padding = {padding}, .mode = mode}; };
  SUBCASE("reflect") {
    CHECK(answer(pad(PadMode::REFLECT, {2, 2}), {"f32[12/2]"}) == "f32[16/2]");
    CHECK(needs(pad(PadMode::REFLECT, {4, 0}), {"f32[12/2]"}) == "f32[16/2] from [0,5) [4,12)");
    CHECK(answer(pad(PadMode::REFLECT, {12, 0}), {"f32[12]"}) == "invalid_attrs");
  }
  SUBCASE("edge") {
    CHECK(needs(pad(PadMode::EDGE, {0, 4}), {"f32[12/2]"}) == "f32[16/2] from [0,8) [8,12)");
    CHECK(answer(pad(PadMode::EDGE, {1, 1}), {"f32[12] sum=2"}) == "f32[14] sum=2");
  }
  SUBCASE("wrap reads from the far end") {
    CHECK(needs(pad(PadMode::WRAP, {2, 2}), {"f32[12/2]"}) == "f32[16/2] from [-2,6) [6,14)");
    CHECK(get_task(pad(PadMode::WRAP, {2, 2}), parallel("f32[12/2]"), 0, Halos::ALLOW)->reads[0].runs(0) ==
          Runs{{10, 12}, {0, 6}});
  }
}

TEST_CASE("roll") {
  SUBCASE("splits other dimensions freely") {
    CHECK(answer(RollAttrs{1, 3}, {"f32[4/2, 12] sum=2"}) == "f32[4/2, 12] sum=2");
  }
  SUBCASE("moves only what crosses a cut") {
    CHECK(get_halo_plan(RollAttrs{0, -2}, parallel("f32[12/3]"))->total_bytes == 3 * 2 * 4);
    CHECK(get_halo_plan(RollAttrs{0, 22}, parallel("f32[12/3]"))->total_bytes == 3 * 2 * 4);
  }
  SUBCASE("by a whole turn moves nothing") {
    CHECK(answer(RollAttrs{0, -12}, {"f32[12/3]"}) == "f32[12/3]");
  }
}

}  // namespace
}  // namespace shardwise::test
