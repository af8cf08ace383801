#include "support/property.h"

#include <doctest/doctest.h>
#include <rapidcheck.h>
#include <rapidcheck/detail/TestListenerAdapter.h>

#include <algorithm>
#include <cstdlib>
#include <sstream>

#include <shardwise/testing/generators.h>

#include "support/random_operators.h"

namespace shardwise::test {
namespace {

int read_setting(char const* name, int fallback) {
  char const* const text = std::getenv(name);
  return text != nullptr ? std::stoi(text) : fallback;
}

int get_percent() {
  return read_setting("SHARDWISE_PROPERTY_PERCENT", 100);
}

}  // namespace

bool is_full_run() {
  return get_percent() >= 100;
}

void check_property(std::string const& name, int cases, std::function<void()> const& property) {
  rc::detail::TestParams params;
  params.seed = static_cast<std::uint64_t>(read_setting("SHARDWISE_PROPERTY_SEED", 1));
  params.maxSuccess = read_setting("SHARDWISE_PROPERTY_CASES", std::max(cases * get_percent() / 100, 1));
  params.maxDiscardRatio = 50;
  rc::detail::TestListenerAdapter silent;
  rc::detail::TestResult result = rc::detail::checkProperty(rc::detail::toProperty([&] { property(); }),
                                                            {name, name}, params, silent, {});
  // The notes describe a case; the list of its draws would only bury them.
  if (result.is<rc::detail::FailureResult>()) {
    result.get<rc::detail::FailureResult>().counterExample.clear();
  }
  std::ostringstream report;
  rc::detail::printResultMessage(result, report);
  CHECK_MESSAGE(result.is<rc::detail::SuccessResult>(), name, "\n", report.str());
}

std::int64_t draw(std::int64_t low, std::int64_t high) {
  return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(low, high + 1));
}

Application draw_application(Sizes sizes) {
  Application application = *testing::applications(sizes);
  note(to_string(application));
  return application;
}

Query draw_accepted_query(Application const& application, QueryOptions const& options) {
  Query query = *testing::valid_queries_of(application, options);
  note(to_string(query));
  return query;
}

Window draw_window(std::int64_t largest) {
  return *testing::from_draws(
      [largest](testing::Draws& draws) { return testing::draw_window(draws, largest); });
}

ParallelTensorShape draw_parallel_shape() {
  return *testing::parallel_shapes(Cuts::ANY);
}

Cut draw_cut() {
  return *rc::gen::arbitrary<Cut>();
}

MeshLayout draw_mesh_layout(TensorShape const& tensor, Mesh const& mesh) {
  MeshLayout const layout = *testing::layouts_of(tensor, mesh);
  note(to_string(layout));
  return layout;
}

void note(std::string const& text) {
  RC_LOG() << text << '\n';
}

void discard_case() {
  RC_DISCARD("discarded");
}

void fail_case(std::string const& why) {
  RC_FAIL(why);
}

}  // namespace shardwise::test
