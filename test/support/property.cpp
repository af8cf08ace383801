#include "support/property.h"

#include <doctest/doctest.h>
#include <rapidcheck.h>
#include <rapidcheck/detail/TestListenerAdapter.h>

#include <cstdlib>
#include <sstream>

namespace shardwise::test {
namespace {

int read_setting(char const* name, int fallback) {
  char const* const text = std::getenv(name);
  return text != nullptr ? std::stoi(text) : fallback;
}

}  // namespace

void check_property(std::string const& name, int cases, std::function<void()> const& property) {
  rc::detail::TestParams params;
  params.seed = static_cast<std::uint64_t>(read_setting("SHARDWISE_PROPERTY_SEED", 1));
  params.maxSuccess = read_setting("SHARDWISE_PROPERTY_CASES", cases);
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
