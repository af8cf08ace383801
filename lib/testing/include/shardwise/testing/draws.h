#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <stdexcept>
#include <vector>

#include <shardwise/op-attrs/enum_names.h>

namespace shardwise::testing {

/// The random numbers that a value is made from. A value shrinks by being made again from fewer and smaller
/// numbers, so every shrink is as valid as the original. The lowest choice should be the simplest.
class Draws {
 public:
  /// How far above its lowest choice each draw was.
  using Tape = std::vector<std::uint64_t>;

  /// No valid value was found.
  struct Rejected : std::runtime_error {
    using std::runtime_error::runtime_error;
  };

  explicit Draws(std::function<std::uint64_t()> random) : random_(std::move(random)) {}
  /// Repeats the draws of `script`, as nearly as the choices allow, and then takes the lowest choices.
  explicit Draws(Tape script) : script_(std::move(script)) {}

  /// Uniform, with both ends included.
  std::int64_t between(std::int64_t low, std::int64_t high);

  int int_between(int low, int high) { return static_cast<int>(between(low, high)); }

  /// True once in `odds` times.
  bool chance(int odds = 2) { return between(1, odds) == odds; }

  template <typename List>
  typename List::value_type among(List const& choices) {
    return choices.begin()[between(0, std::ssize(choices) - 1)];
  }

  template <typename T>
  T among(std::initializer_list<T> choices) {
    return among<std::initializer_list<T>>(choices);
  }

  template <NamedEnum E>
  E enumerator() {
    return static_cast<E>(between(0, std::ssize(ENUM_NAMES<E>) - 1));
  }

  /// Calls `attempt` until it returns true, and forgets the draws of those that did not. After `attempts` of
  /// them it throws `Rejected`, with `complaint`.
  void retry(int attempts, std::string const& complaint, std::function<bool()> const& attempt);

  Tape const& tape() const { return tape_; }

 private:
  std::function<std::uint64_t()> random_;
  Tape script_;
  Tape tape_;
};

}  // namespace shardwise::testing
