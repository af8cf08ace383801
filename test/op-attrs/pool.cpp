#include <set>

#include "support/answers.h"
#include "support/property.h"
#include "support/random_operators.h"

namespace shardwise::test {
namespace {

Pool2DAttrs const STEM{
    .pool_type = PoolOp::MAX, .kernel = {3, 3}, .stride = {2, 2}, .padding = {{{1, 1}, {1, 1}}}};
Pool2DAttrs const HALVE{.pool_type = PoolOp::AVG, .kernel = {2, 2}, .stride = {2, 2}};

template <typename Attrs, typename Member, typename Value>
Attrs with(Attrs attrs, Member member, Value const& value) {
  attrs.*member = value;
  return attrs;
}

TEST_CASE("get_output_shape(Pool2DAttrs, TensorShape)") {
  SUBCASE("ResNet's stem") {
    Result<TensorShape> const result = get_output_shape(STEM, whole("f32[64, 64, 112, 112]"));
    TensorShape const correct = whole("f32[64, 64, 56, 56]");
    CHECK(result == correct);
  }
  SUBCASE("channels last") {
    CHECK(answer(with(HALVE, &Pool2DAttrs::layout, Layout::CHANNELS_LAST), {"f32[1, 60, 59, 5]"}) ==
          "f32[1, 30, 29, 5]");
  }
  SUBCASE("ceil mode adds a window, but none that starts after the data") {
    CHECK(answer(Pool1DAttrs{.kernel = {2}, .stride = {2}, .ceil_mode = true}, {"f32[1, 1, 5]"}) ==
          "f32[1, 1, 3]");
    CHECK(answer(Pool1DAttrs{.kernel = {2}, .stride = {2}, .padding = {{{1, 1}}}, .ceil_mode = true},
                 {"f32[1, 1, 5]"}) == "f32[1, 1, 3]");
  }
  SUBCASE("three dimensions, past 2^32 elements") {
    CHECK(answer(Pool3DAttrs{.kernel = {2, 2, 2}, .stride = {2, 2, 2}}, {"f32[2, 2200, 100, 100, 100]"}) ==
          "f32[2, 2200, 50, 50, 50]");
  }
  SUBCASE("a sum of narrow integers widens") {
    Pool2DAttrs const sum = with(HALVE, &Pool2DAttrs::pool_type, PoolOp::SUM);
    CHECK(answer(sum, {"u8[1, 1, 4, 4]"}) == "i32[1, 1, 2, 2]");
    CHECK(answer(with(sum, &Pool2DAttrs::output_dtype, DataType::I16), {"i8[1, 1, 4, 4]"}) ==
          "i16[1, 1, 2, 2]");
    CHECK(answer(with(sum, &Pool2DAttrs::output_dtype, DataType::I8), {"i8[1, 1, 4, 4]"}) == "invalid_attrs");
  }
}

TEST_CASE("get_output_shape(Pool2DAttrs, ParallelTensorShape)") {
  SUBCASE("data parallelism") {
    Result<ParallelTensorShape> const result = get_output_shape(STEM, parallel("f32[64/4, 64, 112, 112]"));
    ParallelTensorShape const correct = parallel("f32[64/4, 64, 56, 56]");
    CHECK(result == correct);
  }
  SUBCASE("channel parallelism, in uneven pieces") {
    CHECK(answer(STEM, {"f32[64, 64/3, 112, 112]"}) == "f32[64, 64/3, 56, 56]");
  }
  SUBCASE("height and width") {
    CHECK(answer(HALVE, {"f32[1, 1, 12/2, 12/3]"}) == "f32[1, 1, 6/2, 6/3]");
  }
  SUBCASE("height and width, with halos") {
    CHECK(answer(STEM, {"f32[1, 1, 112/2, 112/4]"}, Halos::ALLOW) == "f32[1, 1, 56/2, 56/4]");
  }
  SUBCASE("partial sums") {
    CHECK(answer(HALVE, {"f32[1, 1, 4, 4] sum=3"}) == "f32[1, 1, 2, 2] sum=3");
  }
  SUBCASE("copies") {
    CHECK(answer(STEM, {"f32[1, 1, 4, 4] copy=3"}) == "f32[1, 1, 2, 2] copy=3");
  }
  SUBCASE("combined") {
    CHECK(answer(HALVE, {"f32[14/7, 16/8, 12/3, 8/2] sum=5 copy=2"}) ==
          "f32[14/7, 16/8, 6/3, 4/2] sum=5 copy=2");
  }
  SUBCASE("dilated taps that stay inside their piece") {
    CHECK(answer(Pool1DAttrs{.kernel = {3}, .stride = {1}, .padding = {{{2, 2}}}, .dilation = {5}},
                 {"f32[1, 1, 8/2]"}) == "f32[1, 1, 2/2]");
  }
}

TEST_CASE("a pool is refused") {
  SUBCASE("where a window reaches into another piece") {
    CHECK(refusal(STEM, {"f32[64, 64, 112/2, 112]"}) ==
          "pool_2d: height 112 in 2 pieces needs a halo: output piece 1 reads rows [55, 112) but holds [56, "
          "112).\n"
          "Ask for a halo plan, or shard batch or channels instead.");
    ShapeError const error = get_output_shape(STEM, parallel("f32[64, 64, 112, 112/2]")).error();
    CHECK(error.code == ErrorCode::NEEDS_HALO);
    CHECK(error.operand == 0);
    CHECK(error.dim == 3);
  }
  SUBCASE("where the cut falls inside a window, though windows do not overlap") {
    CHECK(answer(HALVE, {"f32[1, 1, 10/2, 4]"}) == "needs_halo");
  }
  SUBCASE("for partial sums through a max or a min") {
    CHECK(refusal(STEM, {"f32[1, 1, 4, 4] sum=2"}) ==
          "pool_2d: x (input 0) is 2 partial sums, but the operator is not linear in it, because of "
          "max.\nReduce it first.");
    CHECK(answer(with(STEM, &Pool2DAttrs::pool_type, PoolOp::MIN), {"f32[1, 1, 4, 4] sum=2"}) ==
          "not_linear");
  }
  SUBCASE("for partial sums through an activation") {
    CHECK(answer(with(HALVE, &Pool2DAttrs::activation, Activation::relu()), {"f32[1, 1, 4, 4] sum=2"}) ==
          "not_linear");
  }
  SUBCASE("for partial sums of integers through an average, even one that widens to floats") {
    CHECK(answer(HALVE, {"i8[1, 1, 4, 4] sum=2"}) == "not_linear");
    CHECK(answer(with(HALVE, &Pool2DAttrs::output_dtype, DataType::F32), {"i8[1, 1, 4, 4] sum=2"}) ==
          "not_linear");
  }
  SUBCASE("for an empty piece of the input") {
    CHECK(answer(STEM, {"f32[9/4, 1, 4, 4]"}) == "empty_shard");
  }
  SUBCASE("for an empty piece of the output") {
    CHECK(answer(HALVE, {"f32[1, 1, 4/4, 4]"}, Halos::ALLOW) == "empty_shard");
  }
  SUBCASE("for a window wholly in the padding") {
    CHECK(answer(Pool1DAttrs{.kernel = {2}, .stride = {1}, .padding = {{{2, 0}}}}, {"f32[1, 1, 8]"}) ==
          "empty_window");
  }
  SUBCASE("for a dilated window that steps over the input") {
    CHECK(answer(Pool1DAttrs{.kernel = {2}, .stride = {1}, .padding = {{{1, 1}}}, .dilation = {2}},
                 {"f32[1, 1, 1]"}) == "empty_window");
  }
  SUBCASE("where no window fits") {
    CHECK(refusal(HALVE, {"f32[1, 1, 4, 1]"}) ==
          "pool_2d: no window fits in width 1 (1 with its padding): a window spans 2.");
  }
  SUBCASE("for the wrong rank, type or number of inputs") {
    CHECK(refusal(STEM, {"f32[8, 8, 8]"}) == "pool_2d: x (input 0) has rank 3, but needs rank 4.");
    CHECK(answer(STEM, {"bool[1, 1, 8, 8]"}) == "invalid_shape");
    CHECK(refusal(STEM, {}) == "pool_2d: it takes 1 input, but got 0.");
    CHECK(answer(STEM, {"f32[1, 1, 8, 8]", "f32[1, 1, 8, 8]"}) == "invalid_shape");
  }
  SUBCASE("for attributes that make no sense") {
    CHECK(refusal(Pool2DAttrs{.kernel = {2, 2}}, {"f32[1, 1, 8, 8]"}) ==
          "pool_2d: stride is 0 on height, but must be at least 1.");
    for (Pool2DAttrs const& attrs :
         {with(STEM, &Pool2DAttrs::kernel, PerAxis<2>{3, 0}),
          with(STEM, &Pool2DAttrs::dilation, PerAxis<2>{0, 1}),
          with(STEM, &Pool2DAttrs::padding, std::array{Padding{0, -1}, Padding{}}),
          with(STEM, &Pool2DAttrs::divisor_override, 2), with(HALVE, &Pool2DAttrs::divisor_override, 0),
          with(STEM, &Pool2DAttrs::output_dtype, DataType::F16),
          with(STEM, &Pool2DAttrs::activation, Activation::clip(1, 0))}) {
      CHECK_MESSAGE(answer(attrs, {"f32[1, 1, 8, 8]"}) == "invalid_attrs", to_string(Operator{attrs}));
    }
  }
}

/// Mostly from `low` to `high`, and now and then a number that no query should have.
std::int64_t draw_or_spoil(std::int64_t low, std::int64_t high) {
  return draw_chance(60) ? draw_from<std::int64_t>({-1, 0, std::int64_t{1} << 40, INT64_MAX})
                         : draw(low, high);
}

template <int Rank>
std::string compare_with_general_rules() {
  PoolAttrs<Rank> attrs{.pool_type = draw_from({PoolOp::MAX, PoolOp::AVG, PoolOp::SUM, PoolOp::LP}),
                        .ceil_mode = draw_chance(),
                        .layout = static_cast<Layout>(draw_chance(40) ? 2 : draw(0, 1))};
  for (int axis = 0; axis < Rank; ++axis) {
    attrs.kernel[axis] = draw_or_spoil(1, 4);
    attrs.stride[axis] = draw_or_spoil(1, 4);
    attrs.dilation[axis] = draw_or_spoil(1, 2);
    attrs.padding[axis] = {draw_or_spoil(0, 1), draw_or_spoil(0, 1)};
  }
  ParallelTensorShape input{
      .dtype = draw_chance(20) ? DataType::BOOL : draw_from({DataType::F32, DataType::I8}),
      .sum_degree = {draw_or_spoil(1, 2)},
      .discard_copy_degree = {draw_or_spoil(1, 2)}};
  for (int dim = 0; dim < Rank + 2; ++dim) {
    input.dims.push_back({draw_or_spoil(2, 20), draw_chance() ? 1 : draw_or_spoil(2, 4)});
  }
  if (draw_chance(5)) {
    set_cut(input, draw_int(0, Rank + 1), draw_cut());
  }
  attrs.return_indices = draw_chance(8);
  attrs.activation = draw_chance(8) ? std::optional{Activation::relu()} : std::nullopt;
  Allowances const allowances{draw_chance(), draw_chance(), draw_chance()};
  Result<ParallelTensorShape> const general =
      get_output_shape(attrs, ParallelShapes{&input, 1}, allowances, 0);
  PROPERTY_REQUIRE(get_output_shape(attrs, input, allowances) == general);
  return code_of(general);
}

TEST_CASE("the rules that are compiled for pools answer as the general ones do") {
  std::set<std::string> codes;
  check_property("down to each field of an error", 3000, [&] {
    codes.insert(
        {compare_with_general_rules<1>(), compare_with_general_rules<2>(), compare_with_general_rules<3>()});
  });
  for (char const* const code : {"accepted", "invalid_attrs", "invalid_shape", "empty_window", "too_large",
                                 "empty_shard", "needs_halo", "not_linear"}) {
    CAPTURE(code);
    CHECK_COVERAGE(codes.contains(code));
  }
}

TEST_CASE("every tuned query answers as the general rules do, on splits that are valid or nearly so") {
  check_property("tuned", 6000, [] {
    Query query = draw_accepted_query(draw_application());
    Allowances const allowances{draw_chance(), draw_chance(), draw_chance()};
    if (ParallelTensorShape& changed = query.inputs[draw(0, std::ssize(query.inputs) - 1)];
        changed.rank() > 0 && draw_chance()) {
      set_cut(changed, draw_int(0, changed.rank() - 1), draw_cut());
    }
    query.inputs.resize(draw_chance(4) ? 1 : query.inputs.size());
    PROPERTY_REQUIRE(get_output_shape(query.op, query.inputs, allowances) ==
                     get_output_shape(query.op, query.inputs, allowances, 0));
  });
}

TEST_CASE("pools from other descriptions") {
  TensorShape const input = whole("f32[1, 3, 14, 15]");
  SUBCASE("SAME padding puts the odd element on the chosen side") {
    CHECK(with_same_padding(STEM, input)->padding == std::array{Padding{0, 1}, Padding{1, 1}});
    CHECK(with_same_padding(STEM, input, SamePadding::LOWER)->padding ==
          std::array{Padding{1, 0}, Padding{1, 1}});
    CHECK(with_same_padding(with(STEM, &Pool2DAttrs::dilation, PerAxis<2>{2, 2}), input)->padding ==
          std::array{Padding{1, 2}, Padding{2, 2}});
  }
  SUBCASE("VALID padding") {
    CHECK(get_output_shape(with_valid_padding(STEM), input) == whole("f32[1, 3, 6, 7]"));
  }
  SUBCASE("global") {
    CHECK(get_output_shape(make_global_pool_attrs<2>(input, PoolOp::AVG).value(), input) ==
          whole("f32[1, 3, 1, 1]"));
    CHECK(code_of(make_global_pool_attrs<3>(input, PoolOp::AVG)) == "invalid_shape");
  }
  SUBCASE("adaptive") {
    Pool2DAttrs const correct{.pool_type = PoolOp::AVG, .kernel = {2, 3}, .stride = {2, 2}};
    CHECK(make_adaptive_pool2d_attrs(input, 7, 7, PoolOp::AVG) == correct);
    CHECK(code_of(make_adaptive_pool2d_attrs(input, 4, 7, PoolOp::AVG)) == "invalid_attrs");
    CHECK(code_of(make_adaptive_pool2d_attrs(input, 0, 7, PoolOp::AVG)) == "invalid_attrs");
  }
}

}  // namespace
}  // namespace shardwise::test
