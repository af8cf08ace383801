#include <shardwise/op-attrs/parallelizations.h>

#include "support/answers.h"

namespace shardwise::test {
namespace {

template <typename Attrs>
std::string padding_of(Attrs const& attrs) {
  return to_string(attrs.padding);
}

TEST_CASE("padding means what it reads as") {
  SUBCASE("in one dimension") {
    CHECK(padding_of(Pool1DAttrs{.padding = 1}) == "[[1,1]]");
    CHECK(padding_of(Pool1DAttrs{.padding = {1}}) == "[[1,1]]");
    CHECK(padding_of(Pool1DAttrs{.padding = {1, 2}}) == "[[1,2]]");
    CHECK(padding_of(Pool1DAttrs{.padding = {{1, 2}}}) == "[[1,2]]");
    CHECK(padding_of(Pool1DAttrs{.padding = {Padding{1, 2}}}) == "[[1,2]]");
  }
  SUBCASE("in two") {
    CHECK(padding_of(Pool2DAttrs{.padding = {}}) == "[[0,0],[0,0]]");
    CHECK(padding_of(Pool2DAttrs{.padding = 1}) == "[[1,1],[1,1]]");
    CHECK(padding_of(Pool2DAttrs{.padding = {1}}) == "[[1,1],[1,1]]");
    CHECK(padding_of(Pool2DAttrs{.kernel = {3, 3}, .padding = {1, 1}}) == "[[1,1],[1,1]]");
    CHECK(padding_of(Conv2DAttrs{.padding = {1, 2}}) == "[[1,1],[2,2]]");
    CHECK(padding_of(Conv2DAttrs{.padding = {{1, 2}}}) == "[[1,1],[2,2]]");
    CHECK(padding_of(ConvTranspose2DAttrs{.padding = {{0, 1}, {2, 3}}}) == "[[0,1],[2,3]]");
    CHECK(padding_of(MaxUnpool2DAttrs{.padding = {1, {2, 3}}}) == "[[1,1],[2,3]]");
  }
  SUBCASE("in three") {
    CHECK(padding_of(Pool3DAttrs{.padding = 1}) == "[[1,1],[1,1],[1,1]]");
    CHECK(padding_of(Pool3DAttrs{.padding = {1, 2, 3}}) == "[[1,1],[2,2],[3,3]]");
    CHECK(padding_of(Conv3DAttrs{.padding = {{0, 1}, {2, 3}, {4, 5}}}) == "[[0,1],[2,3],[4,5]]");
  }
  SUBCASE("as release 0.1 spelled it") {
    CHECK(padding_of(Pool1DAttrs{.padding = {{{1, 2}}}}) == "[[1,2]]");
    CHECK(padding_of(Pool2DAttrs{.padding = {{{0, 1}, {2, 3}}}}) == "[[0,1],[2,3]]");
    CHECK(padding_of(Pool3DAttrs{.padding = {{{0, 1}, {2, 3}, {4, 5}}}}) == "[[0,1],[2,3],[4,5]]");
    CHECK(padding_of(Pool2DAttrs{.padding = {Padding{0, 1}, Padding{2, 3}}}) == "[[0,1],[2,3]]");
    CHECK(padding_of(Pool2DAttrs{.padding = std::array{Padding{0, 1}, Padding{2, 3}}}) == "[[0,1],[2,3]]");
  }
  SUBCASE("and a list of the wrong length does not compile") {
    static_assert(!std::is_constructible_v<Paddings<3>, int, int>);
    static_assert(!std::is_constructible_v<Paddings<2>, int, int, int, int>);
    static_assert(!std::is_constructible_v<PerAxis<3>, int, int>);
    CHECK(Pool3DAttrs{.kernel = {3}}.kernel == PerAxis<3>{3, 3, 3});
  }
}

TEST_CASE("inputs go one by one or as a span") {
  auto const check_every_query = [](auto const& conv) {
    std::vector const both = shapes({"f32[2, 3, 8/2]", "f32[4, 3, 3] copy=2"});
    ParallelTensorShape const& x = both[0];
    ParallelTensorShape const& w = both[1];
    CHECK(get_output_shape(conv, x, w, Halos::ALLOW).value() == parallel("f32[2, 4, 8/2]"));
    CHECK(get_output_shape(conv, x, w, Halos::ALLOW | Cuts::ANY, 0) ==
          get_output_shape(conv, both, Halos::ALLOW));
    CHECK(code_of(get_output_shape(conv, x, w)) == "needs_halo");
    CHECK(get_output_shapes(conv, x, w, Halos::ALLOW).value() ==
          get_output_shapes(conv, both, Halos::ALLOW).value());
    CHECK(get_tasks(conv, x, Halos::ALLOW).value() == get_tasks(conv, both, Halos::ALLOW).value());
    CHECK(get_task(conv, x, w, 1, Halos::ALLOW).value() == get_task(conv, both, 1, Halos::ALLOW).value());
    CHECK(get_halo_plan(conv, x, w).value() == get_halo_plan(conv, both).value());
    CHECK(get_exchanges(conv, x, w, Halos::ALLOW).value().empty());
    CHECK(get_gradient_shapes(conv, x, w, Halos::ALLOW).value() ==
          get_gradient_shapes(conv, both, Halos::ALLOW).value());
    CHECK(get_operation_count(conv, x, w).value() == get_operation_count(conv, both).value());
    CHECK(get_weight_shapes(conv, x).value() == std::vector{w});
    CHECK(get_weights_shape(conv, x, 0).value() == w);
    CHECK(get_kernel_shape(conv, x).value() == w);

    std::array const wholes{get_reduced_shape(x), get_reduced_shape(w)};
    CHECK(get_output_shape(conv, wholes[0], wholes[1]).value() == whole("f32[2, 4, 8]"));
    CHECK(get_output_shapes(conv, wholes[0]).value() == get_output_shapes(conv, wholes).value());
    CHECK(get_signature(conv, wholes[0], wholes[1]).value() == get_signature(conv, wholes).value());
    CHECK(get_tasks(conv, wholes[0]).value().size() == 1);
    CHECK(get_operation_count(conv, wholes[0]).value() == 2 * get_operation_count(conv, x).value());
    CHECK(get_kernel_shape(conv, wholes[0]).value() == wholes[1]);
    CHECK(get_valid_parallelizations(conv, wholes[0], wholes[1], 2, Halos::ALLOW).value() ==
          get_valid_parallelizations(conv, wholes, 2, Halos::ALLOW).value());
  };
  Conv1DAttrs const conv{.out_channels = 4, .kernel = 3, .padding = 1};
  check_every_query(conv);
  check_every_query(Operator{conv});
}

}  // namespace
}  // namespace shardwise::test
