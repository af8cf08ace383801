#include <map>

#include "support/answers.h"
#include "support/property.h"
#include "support/random_operators.h"

namespace shardwise::test {
namespace {

/// The inputs as someone would write them who wants to split one factor, whether or not that is valid.
struct Attempt {
  Application application;
  Signature signature;
  int factor = 0;

  /// An input that lacks the factor is copied.
  std::vector<ParallelTensorShape> inputs(std::int64_t degree) const {
    std::vector<ParallelTensorShape> split = lift_to_parallel(application.inputs);
    for (int index = 0; index < std::ssize(split); ++index) {
      Axes const& axes = signature.input_at(index).axes;
      Axis const* const axis =
          std::find_if(axes.begin(), axes.end(), [&](Axis some) { return some.factor == factor; });
      (axis != axes.end() ? split[index].dims[static_cast<int>(axis - axes.begin())].degree
                          : split[index].discard_copy_degree.value) = degree;
    }
    return split;
  }

  /// Empty if it is accepted.
  std::optional<ShapeError> refusal(std::int64_t degree, Allowances allowances) const {
    auto const outputs = get_output_shapes(application.op, inputs(degree), allowances);
    return outputs ? std::nullopt : std::optional{outputs.error()};
  }
};

Attempt draw_attempt() {
  Application const application = draw_application();
  Signature const signature = get_signature(application.op, application.inputs).value();
  if (signature.factors.empty()) {
    discard_case();
  }
  return {application, signature, draw_int(0, signature.factors.size() - 1)};
}

/// What follows the first line, which gives the cause.
std::string get_advice(ShapeError const& error) {
  std::string const message = error.message();
  return message.substr(std::min(message.find('\n'), message.size()));
}

TEST_CASE("the way out that an error names exists") {
  std::map<std::string, int> advised;
  check_property("ways out", 10000, [&] {
    Attempt const attempt = draw_attempt();
    std::int64_t const degree = draw(2, 8);
    Allowances const allowed{draw_chance(), draw_chance(), draw_chance()};
    std::optional<ShapeError> const error = attempt.refusal(degree, allowed);
    if (!error) {
      return;
    }
    note(fmt::format("{} with {}\n{}", attempt.inputs(degree), allowed, *error));
    std::string const advice = get_advice(*error);

    PROPERTY_REQUIRE(error->way_out == Allowances{} ||
                     attempt.refusal(degree, allowed | error->way_out) != error);
    for (auto const& [word, allowance] : std::initializer_list<std::pair<char const*, Allowances>>{
             {"halo", Halos::ALLOW}, {"exchange", Exchanges::ALLOW}, {"any cut", Cuts::ANY}}) {
      bool const is_named = advice.find(word) != std::string::npos;
      advised[word] += is_named ? 1 : 0;
      PROPERTY_REQUIRE(is_named == ((error->way_out | allowance) == error->way_out));
      // What is named was not yet allowed, and what would be enough is named.
      PROPERTY_REQUIRE(is_named ? (allowed | allowance) != allowed
                                : attempt.refusal(degree, allowed | allowance).has_value());
    }

    for (std::string_view const phrase : {"leaves none empty, ", "a degree that divides "}) {
      if (std::size_t const at = advice.find(phrase); at != std::string::npos) {
        std::optional<ShapeError> const next =
            attempt.refusal(std::stoll(advice.substr(at + phrase.size())), allowed);
        ++advised[std::string{phrase}];
        note(next ? next->message() : "");
        PROPERTY_REQUIRE(!next || std::tie(next->problem, next->operand, next->dim) !=
                                      std::tie(error->problem, error->operand, error->dim));
      }
    }
  });
  CHECK_COVERAGE(advised.size() == 5);
  for (auto const& way : advised) {
    CAPTURE(way.first);
    CHECK_COVERAGE(way.second > 0);
  }
}

TEST_CASE("the degree that attention advises for k and v is accepted") {
  AttentionAttrs const attention;
  CHECK(refusal(attention, {"f32[1, 8/4, 5, 3]", "f32[1, 2, 5, 3] copy=4", "f32[1, 2, 5, 3] copy=4"})
            .ends_with("Give it degree 2, and copies for the other tasks."));
  CHECK(refusal(attention, {"f32[1, 8/4, 5, 3]", "f32[1, 2/2, 5, 3] copy=2", "f32[1, 2/2, 5, 3] copy=2"}) ==
        "accepted");
}

}  // namespace
}  // namespace shardwise::test
