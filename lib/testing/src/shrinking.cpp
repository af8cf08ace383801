#include <algorithm>

#include <shardwise/testing/generators.h>

namespace shardwise::testing::detail {
namespace {

using Tape = Draws::Tape;

/// The most draws that one element of a list, such as a window, is made from.
constexpr std::size_t LONGEST_ELEMENT = 8;
constexpr std::uint64_t LOW_CHOICES = 8;

/// A value, and the draws that it was made from.
struct Sample {
  std::any value;
  Tape tape;
};

Sample take_sample(MakeAny const& make, Draws draws) {
  std::any value = make(draws);
  return {std::move(value), draws.tape()};
}

Tape with_draw(Tape tape, std::size_t at, std::uint64_t value) {
  tape[at] = value;
  return tape;
}

Tape without_draws(Tape tape, std::size_t first, std::size_t count) {
  tape.erase(tape.begin() + static_cast<std::ptrdiff_t>(first),
             tape.begin() + static_cast<std::ptrdiff_t>(std::min(first + count, tape.size())));
  return tape;
}

std::vector<Tape> lower_one(Tape const& tape, std::size_t at) {
  std::vector<Tape> scripts;
  // Every low choice, since those between may be invalid, and then half of the way that is left each time.
  for (std::uint64_t value = 0; value < tape[at];
       value += value < LOW_CHOICES ? 1 : (tape[at] - value + 1) / 2) {
    scripts.push_back(with_draw(tape, at, value));
  }
  return scripts;
}

/// Shortens a list: its length is one draw, and an element is some later ones.
std::vector<Tape> drop_element(Tape const& tape, std::size_t at) {
  std::vector<Tape> scripts;
  for (std::size_t count = 1; count <= LONGEST_ELEMENT && at + count <= tape.size(); ++count) {
    scripts.push_back(without_draws(tape, at, count));
    if (tape[at] > 0) {
      scripts.push_back(without_draws(with_draw(tape, at, tape[at] - 1), at + 1, count));
    }
  }
  for (std::size_t later = at + 2; tape[at] > 0 && later < tape.size(); ++later) {
    scripts.push_back(without_draws(with_draw(tape, at, tape[at] - 1), later, 1));
  }
  return scripts;
}

/// For numbers that must agree, and for a failure that a later draw can cause as well.
std::vector<Tape> change_two(Tape const& tape, std::size_t at) {
  std::vector<Tape> scripts;
  for (std::size_t later = at + 1; tape[at] > 0 && later < tape.size(); ++later) {
    Tape const lowered = with_draw(tape, at, tape[at] - 1);
    if (tape[later] > 0) {
      scripts.push_back(with_draw(lowered, later, tape[later] - 1));
    }
    scripts.push_back(with_draw(lowered, later, tape[later] + 1));
  }
  return scripts;
}

/// Shrinking ends because each step is simpler in this order.
bool is_simpler(Tape const& a, Tape const& b) {
  return a.size() != b.size() ? a.size() < b.size() : a < b;
}

rc::Seq<Sample> shrink(MakeAny const& make, Tape const& tape) {
  static constexpr std::array EDITS{lower_one, drop_element, change_two};
  rc::Seq<Tape> scripts =
      rc::seq::mapcat(rc::seq::range<std::size_t>(0, EDITS.size() * tape.size()), [tape](std::size_t index) {
        return rc::seq::fromContainer(EDITS[index / tape.size()](tape, index % tape.size()));
      });
  return rc::seq::mapMaybe(std::move(scripts), [make, tape](Tape const& script) -> rc::Maybe<Sample> {
    try {
      Sample sample = take_sample(make, Draws{script});
      if (is_simpler(sample.tape, tape)) {
        return sample;
      }
      return rc::Nothing;
    } catch (Draws::Rejected const&) {
      return rc::Nothing;
    }
  });
}

}  // namespace

rc::Gen<std::any> generate_any(MakeAny make) {
  return [make = std::move(make)](rc::Random random, int /*size*/) {
    try {
      return rc::shrinkable::map(
          rc::shrinkable::shrinkRecur(take_sample(make, Draws{[&] { return random.next(); }}),
                                      [make](Sample const& sample) { return shrink(make, sample.tape); }),
          [](Sample const& sample) { return sample.value; });
    } catch (Draws::Rejected const& rejected) {
      throw rc::GenerationFailure{rejected.what()};
    }
  };
}

}  // namespace shardwise::testing::detail
