#include <set>

#include "support/answers.h"
#include "support/property.h"
#include "support/random_operators.h"

namespace shardwise::test {
namespace {

// Everything here is checked against a plain enumeration of every tap of every window.

using Taps = std::vector<std::int64_t>;

std::vector<Taps> enumerate_windows(Window const& window, std::int64_t size) {
  std::vector<Taps> windows;
  std::int64_t const end = size + window.padding.after;
  for (std::int64_t start = -window.padding.before;; start += window.stride) {
    bool const fits = start + window.extent() <= end;
    bool const rounds_up = window.ceil_mode && start - window.stride + window.extent() < end;
    if (!fits && !rounds_up) {
      if (window.ceil_mode && !windows.empty() && start - window.stride >= size) {
        windows.pop_back();
      }
      return windows;
    }
    windows.emplace_back();
    for (std::int64_t tap = start; tap < start + window.extent(); tap += window.dilation) {
      if (tap >= 0 && tap < size) {
        windows.back().push_back(tap);
      }
    }
  }
}

Range get_hull(std::vector<Taps> const& windows, Range outputs) {
  std::set<std::int64_t> read;
  for (std::int64_t output = outputs.begin; output < outputs.end; ++output) {
    read.insert(windows[output].begin(), windows[output].end());
  }
  return read.empty() ? Range{} : Range{*read.begin(), *read.rbegin() + 1};
}

Window draw_awkward_window() {
  Window window = draw_window(draw_from({3, 5, 12}));
  if (draw_chance(3)) {
    window.dilation = draw(2, 30);
    window.padding = {draw(0, window.extent()), draw(0, window.extent())};
  }
  return window;
}

/// What a query along one windowed axis must answer. A pool needs every window to read something, and a
/// convolution only every piece.
struct Expectation {
  std::set<std::string> refusals;
  std::vector<HaloPiece> pieces;
  bool needs_halo = false;
};

Expectation expect(std::vector<Taps> const& windows, std::int64_t size, std::int64_t degree, bool is_pool) {
  Expectation expected;
  std::int64_t const outputs = std::ssize(windows);
  auto const last_piece_is_empty = [&](std::int64_t count) {
    return (count + degree - 1) / degree * (degree - 1) >= count;
  };
  if (windows.empty()) {
    expected.refusals.insert("invalid_shape");
  }
  if (is_pool && std::any_of(windows.begin(), windows.end(), [](Taps const& taps) { return taps.empty(); })) {
    expected.refusals.insert("empty_window");
  }
  if (last_piece_is_empty(size) || last_piece_is_empty(outputs)) {
    expected.refusals.insert("empty_shard");
    return expected;
  }
  for (std::int64_t piece = 0; piece < degree && degree > 1; ++piece) {
    HaloPiece const& added = expected.pieces.emplace_back(HaloPiece{
        get_piece_range(size, degree, piece), get_hull(windows, get_piece_range(outputs, degree, piece))});
    if (added.needs.empty()) {
      expected.refusals.insert("cannot_shard");
    }
    expected.needs_halo = expected.needs_halo || (!added.needs.empty() && !added.owns.contains(added.needs));
  }
  return expected;
}

void check_against_enumeration(Operator const& op, Window const& window, bool is_pool) {
  std::int64_t const size = draw(1, draw_from({8, 48}));
  std::int64_t const degree = draw(1, std::min<std::int64_t>(size, 8));
  ParallelTensorShape const input{{{1, 1}, {1, 1}, {size, degree}}};
  note(to_string(op) + " on " + to_string(input));
  std::vector<Taps> const windows = enumerate_windows(window, size);
  Expectation expected = expect(windows, size, degree, is_pool);

  Result<HaloPlan> const plan = get_halo_plan(op, input);
  PROPERTY_REQUIRE(expected.refusals.empty() ? plan.has_value() : expected.refusals.contains(code_of(plan)));
  if (plan) {
    PROPERTY_REQUIRE(plan->output.dims[2] == ShardParallelDim{std::ssize(windows), degree});
    PROPERTY_REQUIRE(plan->dims == (expected.needs_halo ? std::vector{HaloDim{2, expected.pieces}}
                                                        : std::vector<HaloDim>{}));
  }
  // A halo is advised only where a halo plan exists.
  if (expected.needs_halo && plan) {
    expected.refusals.insert("needs_halo");
  }
  Result<ParallelTensorShape> const output = get_output_shape(op, input);
  PROPERTY_REQUIRE(expected.refusals.empty() ? output == plan->output
                                             : expected.refusals.contains(code_of(output)));
}

TEST_CASE("acceptance and halos equal an enumeration of the windows") {
  SUBCASE("in a pool") {
    check_property("pool windows", 4000, [] {
      Window window = draw_awkward_window();
      window.ceil_mode = draw_chance();
      Pool1DAttrs const pool{.kernel = {window.kernel},
                             .stride = {window.stride},
                             .padding = {window.padding},
                             .dilation = {window.dilation},
                             .ceil_mode = window.ceil_mode};
      check_against_enumeration(pool, window, true);
    });
  }
  SUBCASE("in a convolution") {
    check_property("convolution windows", 4000, [] {
      Window const window = draw_awkward_window();
      Conv1DAttrs const conv{.out_channels = 1,
                             .kernel = {window.kernel},
                             .stride = {window.stride},
                             .padding = {window.padding},
                             .dilation = {window.dilation}};
      check_against_enumeration(conv, window, false);
    });
  }
}

TEST_CASE("get_taps_within equals an enumeration") {
  check_property("taps", 500, [] {
    Window const window = draw_awkward_window();
    std::int64_t const size = draw(1, 30);
    std::vector<Taps> const windows = enumerate_windows(window, size);
    for (std::int64_t index = 0; index < std::ssize(windows); ++index) {
      Range const taps = get_taps_within(window, index, {0, size});
      PROPERTY_REQUIRE(taps.size() == std::ssize(windows[index]));
      PROPERTY_REQUIRE(taps.empty() ||
                       window.start(index) + taps.begin * window.dilation == windows[index][0]);
    }
  });
}

bool some_pool_has(std::vector<Taps> const& wanted, std::int64_t size) {
  std::int64_t const most = size + std::ssize(wanted);
  for (Window window; window.kernel <= most; ++window.kernel) {
    for (window.stride = 1; window.stride <= size; ++window.stride) {
      for (window.padding.before = 0; window.padding.before < window.kernel; ++window.padding.before) {
        window.padding.after =
            std::max<std::int64_t>(0, window.start(std::ssize(wanted) - 1) + window.kernel - size);
        if (enumerate_windows(window, size) == wanted) {
          return true;
        }
      }
    }
  }
  return false;
}

TEST_CASE("an adaptive pool is made exactly when an ordinary pool has its windows") {
  for (std::int64_t size = 1; size <= 12; ++size) {
    for (std::int64_t outputs = 1; outputs <= 8; ++outputs) {
      std::vector<Taps> wanted(outputs);
      for (std::int64_t j = 0; j < outputs; ++j) {
        for (std::int64_t tap = j * size / outputs; tap * outputs < (j + 1) * size; ++tap) {
          wanted[j].push_back(tap);
        }
      }
      Result<Pool1DAttrs> const pool = make_adaptive_pool_attrs<1>({{1, 1, size}}, {outputs}, PoolOp::AVG);
      CHECK_MESSAGE(
          (pool ? enumerate_windows(pool->window(0), size) == wanted : !some_pool_has(wanted, size)), size,
          " to ", outputs);
    }
  }
}

}  // namespace
}  // namespace shardwise::test
