#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <string>

// RapidCheck behind a few plain functions, because its own header takes seconds to compile.

namespace shardwise::test {

/// Runs `property` on `cases` seeded random cases, shrinks a failure, and fails the current test with it.
/// SHARDWISE_PROPERTY_CASES and SHARDWISE_PROPERTY_SEED in the environment override the count and the seed.
/// SHARDWISE_PROPERTY_PERCENT runs only that share of the cases.
void check_property(std::string const& name, int cases, std::function<void()> const& property);

/// Only a full run can be expected to meet every kind of case: see CHECK_COVERAGE.
bool is_full_run();

// The functions below are for use inside a property.

/// Uniform, with both ends included. Shrinks towards `low`.
std::int64_t draw(std::int64_t low, std::int64_t high);

inline int draw_int(int low, int high) {
  return static_cast<int>(draw(low, high));
}

/// True once in `odds` times.
inline bool draw_chance(int odds = 2) {
  return draw(1, odds) == odds;
}

template <typename T>
T draw_from(std::initializer_list<T> choices) {
  return choices.begin()[draw(0, static_cast<std::int64_t>(choices.size()) - 1)];
}

/// Shown if the case fails.
void note(std::string const& text);

/// Drops the case and draws another.
[[noreturn]] void discard_case();
[[noreturn]] void fail_case(std::string const& why);

}  // namespace shardwise::test

/// A check of what a property's cases met, such as that each kind of answer came up.
#define CHECK_COVERAGE(...) CHECK((!::shardwise::test::is_full_run() || (__VA_ARGS__)))

#define PROPERTY_REQUIRE(...) \
  ((__VA_ARGS__)              \
       ? void()               \
       : ::shardwise::test::fail_case(__FILE__ ":" + std::to_string(__LINE__) + ": " #__VA_ARGS__))
