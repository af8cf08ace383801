#include <shardwise/op-attrs/parallelization_view.h>

#include "support/answers.h"
#include "support/property.h"
#include "support/random_operators.h"

namespace shardwise::test {
namespace {

/// Asks the rules about every grid of `remaining` more tasks that starts with `degrees`.
void try_every_grid(Signature const& signature, Allowances allowances, std::int64_t remaining,
                    std::vector<std::int64_t> const& degrees, PlacedLevels const& levels,
                    std::vector<Parallelization>& found) {
  int const axis = static_cast<int>(degrees.size());
  if (axis > signature.factors.size() + signature.linear_sets.size()) {
    if (remaining == 1) {
      get_parallelization(signature, degrees, levels, allowances).map([&](auto const& way) {
        found.push_back(way);
      });
    }
    return;
  }
  bool const is_factor = axis < signature.factors.size();
  // The list leaves out inputs in blocks unless any cut is allowed, and splits of one element.
  bool const stays_whole =
      is_factor && (signature.factors[axis].size == 1 ||
                    (signature.factors[axis].kind == FactorKind::PARTED && !allowances.any_cut));
  for (std::int64_t degree = stays_whole ? 1 : remaining; degree > 0; --degree) {
    if (remaining % degree != 0) {
      continue;
    }
    std::vector<std::int64_t> longer = degrees;
    longer.push_back(degree);
    try_every_grid(signature, allowances, remaining / degree, longer, levels, found);
    if (is_factor && degree > 1 && allowances.any_cut) {
      for (Blocks const& blocks : get_block_choices(signature, axis)) {
        PlacedLevels more = levels;
        more.push_back({axis, {degree, blocks}});
        try_every_grid(signature, allowances, remaining / degree, longer, more, found);
      }
    }
  }
}

std::string list_splits(ParallelizationView const& view) {
  std::string text;
  for (Parallelization const& way : view) {
    text += to_string(view.signature(), way.grid) + "; ";
  }
  return text;
}

Signature get_attention_signature() {
  return get_signature(MultiHeadAttentionAttrs{.embed_dim = 4096, .num_heads = 32, .use_bias = true},
                       std::vector(3, whole("bf16[1024, 4096, 4096]")))
      .value();
}

TEST_CASE("the view has what trying every grid finds, in that order") {
  static_assert(std::input_iterator<ParallelizationView::Iterator>);
  check_property("judging each axis alone", 1000, [] {
    Application const application = draw_application();
    Signature const signature = get_signature(application.op, application.inputs).value();
    Allowances const allowances{draw_chance(2), draw_chance(2), draw_chance(2)};
    auto const tasks = draw_from<std::int64_t>({1, 4, 6, 8, 12});
    std::vector<Parallelization> correct;
    try_every_grid(signature, allowances, tasks, {}, {}, correct);
    ParallelizationView const view = view_valid_parallelizations(signature, tasks, allowances).value();
    PROPERTY_REQUIRE(std::vector(view.begin(), view.end()) == correct);
    PROPERTY_REQUIRE(get_valid_parallelizations(signature, tasks, allowances) == correct);
  });
}

TEST_CASE("the view takes any number of devices") {
  Signature const signature = get_attention_signature();
  for (std::int64_t const devices : {192, 55440, 65521, 65536}) {
    ParallelizationView const view = view_valid_parallelizations(signature, devices).value();
    for (std::int64_t const index : {std::int64_t{0}, view.size() / 3, view.size() - 1}) {
      CHECK(get_num_pieces(view.at(index).value().outputs[0]) == devices);
    }
    CHECK(view.at(view.size() - 1)->grid.copies() == devices);
    CHECK(code_of(view.at(view.size())) == "invalid_shape");
  }
  CHECK(code_of(get_valid_parallelizations(signature, 65536)) == "too_large");
  // 16 doublings go to two dimensions, the sum and the copies in C(19, 3) ways.
  CHECK(view_valid_parallelizations(NoopAttrs{}, whole("f32[65536, 65536]"), 65536)->size() == 969);
  CHECK(code_of(view_valid_parallelizations(ReplicateAttrs{.degree = std::int64_t{1} << 62}, whole("f32[8]"),
                                            4)) == "too_large");
}

TEST_CASE("a filter chooses the axes and their degrees") {
  Signature const signature = get_attention_signature();
  auto const splits = [&](std::int64_t devices, std::string_view only) {
    Parsed<DegreeFilter> const filter = parse_degree_filter(signature, only);
    return filter ? list_splits(view_valid_parallelizations(signature, devices, {}, *filter).value())
                  : filter.error().message;
  };
  CHECK(splits(8192, "batch heads") == "batch/1024 heads/8; batch/512 heads/16; batch/256 heads/32; ");
  CHECK(splits(65536, "batch/1024, heads/8, queries") == "batch/1024 heads/8 queries/8; ");
  CHECK(splits(8, "heads/2 heads/8 copy") == "heads/8; heads/2 copy/4; ");
  CHECK(splits(2, "sum") == "sum(value)/2; sum(v_weight)/2; sum(out_weight)/2; ");
  CHECK(splits(2, "* sum/1 v_features/1 value_head_dim/1") ==
        "batch/2; heads/2; queries/2; embed_dim/2; copy/2; ");
  CHECK(splits(2, "sum(value)") == "sum(value)/2; ");
  CHECK(splits(65536, "heads").empty());
  CHECK(splits(2, "batch head")
            .starts_with("expected one of the operator's axes (batch, heads, queries, keys,"));
  CHECK(splits(2, "heads/0").starts_with("expected a degree of 1 or more"));

  auto const is_not_copied = [](std::string_view axis, std::int64_t degree) {
    return axis != "copy" || degree == 1;
  };
  CHECK(list_splits(view_valid_parallelizations(NoopAttrs{}, whole("f32[2]"), 4, Allowances{}, is_not_copied)
                        .value()) == "d0/2 sum(x)/2; sum(x)/4; ");
}

}  // namespace
}  // namespace shardwise::test
