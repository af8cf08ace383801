#pragma once

#include "activations.h"
#include "reductions.h"

// Steps that take any problem, at the price of 64-bit divisions for each item. steps/launching.h says what a
// step is.

namespace shardwise::kernels {

/// Calls `visit` with each position below `counts`, in row-major order.
template <typename Visit>
SHARDWISE_HOST_DEVICE void for_each_position(Position const& counts, Visit const& visit) {
  SHARDWISE_KEEP_ROLLED
  for (int64_t d = 0; d < counts[DEPTH]; ++d) {
    SHARDWISE_KEEP_ROLLED
    for (int64_t h = 0; h < counts[HEIGHT]; ++h) {
      SHARDWISE_KEEP_ROLLED
      for (int64_t w = 0; w < counts[WIDTH]; ++w) {
        visit(Position{d, h, w});
      }
    }
  }
}

/// What one output reads, and where it goes.
struct WindowPlace {
  int64_t first_tap = 0;
  Position tap_counts{};
  Position tap_pitches{};
  int64_t output_offset = 0;
  Divisor divisor{};

  template <typename Visit>
  SHARDWISE_HOST_DEVICE void for_each_tap(Visit const& visit) const {
    for_each_position(tap_counts, [&](Position const& tap) {
      visit(first_tap + tap[DEPTH] * tap_pitches[DEPTH] + tap[HEIGHT] * tap_pitches[HEIGHT] +
            tap[WIDTH] * tap_pitches[WIDTH]);
    });
  }
};

// The two functions that locate an item are long and serve every type, so they stay out of line.

SHARDWISE_HOST_DEVICE __attribute__((noinline)) inline WindowPlace locate_window(PoolProblem const& problem,
                                                                                 int64_t index) {
  Site const site = problem.get_site(index, problem.output_sizes());
  WindowPlace place{site.channel, {}, {}, problem.output_offset(site)};
  int64_t pitch = problem.channels;
  for (int axis = WIDTH; axis >= DEPTH; --axis) {
    Span const taps = problem.get_taps(axis, site.position[axis]);
    place.first_tap += taps.first * pitch;
    place.tap_counts[axis] = taps.count;
    place.tap_pitches[axis] = taps.count > 1 ? problem.axes[axis].window.dilation * pitch : 0;
    pitch *= problem.axes[axis].input_size;
  }
  place.first_tap += site.plane * pitch;
  if (problem.op == PoolOp::AVG) {
    place.divisor = get_divisor(problem, site.position);
  }
  return place;
}

using ReaderFinders = std::array<ReaderFinder, 3>;

inline ReaderFinders make_finders(PoolProblem const& problem) {
  return {ReaderFinder{problem.axes[DEPTH]}, ReaderFinder{problem.axes[HEIGHT]},
          ReaderFinder{problem.axes[WIDTH]}};
}

/// The windows that read one input element.
struct Readers {
  Site first;
  Position counts;
};

SHARDWISE_HOST_DEVICE __attribute__((noinline)) inline Readers locate_readers(PoolProblem const& problem,
                                                                              ReaderFinders const& finders,
                                                                              int64_t offset) {
  Readers readers{problem.get_site(offset, problem.input_sizes()), {}};
  for (int axis = DEPTH; axis <= WIDTH; ++axis) {
    Span const windows = find_readers(problem, finders[axis], axis, readers.first.position[axis]);
    readers.first.position[axis] = windows.first;
    readers.counts[axis] = windows.count;
  }
  return readers;
}

/// Calls `visit` with the site of each window that reads the input at `offset`, in row-major order.
template <typename Visit>
SHARDWISE_HOST_DEVICE void for_each_reader(PoolProblem const& problem, ReaderFinders const& finders,
                                           int64_t offset, Visit const& visit) {
  Readers const readers = locate_readers(problem, finders, offset);
  for_each_position(readers.counts, [&](Position const& steps) {
    Site reader = readers.first;
    for (int axis = DEPTH; axis <= WIDTH; ++axis) {
      reader.position[axis] += steps[axis] * finders[axis].step();
    }
    visit(reader);
  });
}

/// Tells the input's type apart at each element. `Input` is a 64-bit integer or a double.
template <typename Input, typename Reduction>
SHARDWISE_HOST_DEVICE auto reduce_window(PoolProblem const& problem, Reduction const& reduction,
                                         void const* input, WindowPlace const& place) {
  auto value = reduction.identity();
  place.for_each_tap([&](int64_t offset) {
    value = reduction.combine(value, read_as<Input>(problem.input_type, input, offset));
  });
  return value;
}

/// Where a pool reduces whole planes, a team of threads makes each output, so that neighbours read
/// neighbours.
template <typename T, typename Reduction>
struct PoolPlanes {
  using Value = typename Reduction::Value;

  PoolProblem problem;
  Reduction reduction;
  Divisor divisor;
  T const* input;
  T* output;

  SHARDWISE_HOST_DEVICE Value reduce_share(int64_t item, int member, int team_size) const {
    constexpr int AT_ONCE = 8;
    int64_t const size = problem.count_in_plane(problem.input_sizes());
    int64_t const channel = problem.channels == 1 ? 0 : item % problem.channels;
    int64_t const step = team_size * problem.channels;
    T const* const first = input + (problem.channels == 1 ? item : item / problem.channels) * size;
    Value value = reduction.identity();
    SHARDWISE_KEEP_ROLLED
    for (int64_t offset = member * problem.channels + channel; offset < size; offset += AT_ONCE * step) {
      // All are asked for before any is awaited.
      T read[AT_ONCE];
      SHARDWISE_UNROLL
      for (int i = 0; i < AT_ONCE; ++i) {
        read[i] = offset + i * step < size ? first[offset + i * step] : narrow<T>(reduction.identity());
      }
      SHARDWISE_UNROLL
      for (T const element : read) {
        value = reduction.combine(value, element);
      }
    }
    return value;
  }

  SHARDWISE_HOST_DEVICE void store(int64_t item, Value value) const {
    output[item] = finish_window<T>(problem.op, divisor, value);
  }
};

/// Item `i` makes output `i`.
template <typename Input, typename Reduction>
struct PoolAnyWindows {
  PoolProblem problem;
  Reduction reduction;
  void const* input;
  void* output;

  SHARDWISE_HOST_DEVICE void operator()(int64_t item) const {
    WindowPlace const place = locate_window(problem, item);
    auto const value = reduction.result(reduce_window<Input>(problem, reduction, input, place));
    auto const store = [&](auto type) {
      using Output = decltype(type);
      static_cast<Output*>(output)[place.output_offset] =
          finish_window<Output>(problem.op, place.divisor, value);
    };
    if constexpr (std::is_integral_v<Input>) {
      visit_type(problem.output_type, store);
    } else {
      visit_floating(problem.output_type, store);
    }
  }
};

/// Item `i` finds the first extreme element of output `i`, and writes its offset, or else whichever of the
/// other two is not null.
struct FindWinners {
  PoolProblem problem;
  void const* input;
  int64_t* offsets;  ///< In the input. Unlike the other two, they are dense.
  int64_t* indices;
  void* winners;

  template <typename Value>
  SHARDWISE_HOST_DEVICE int64_t find(WindowPlace const& place) const {
    auto best = ExtremeOf<Value>{problem.op}.identity();
    int64_t found = place.first_tap;
    place.for_each_tap([&](int64_t offset) {
      if (auto const value = read_as<Value>(problem.input_type, input, offset);
          beats(problem.op, value, best)) {
        best = value;
        found = offset;
      }
    });
    return found;
  }

  SHARDWISE_HOST_DEVICE void operator()(int64_t item) const {
    WindowPlace const place = locate_window(problem, item);
    int64_t const found =
        problem.input_type == DataType::U64
            ? find<std::uint64_t>(place)
            : (problem.input_type == DataType::I64 ? find<int64_t>(place) : find<double>(place));
    if (offsets != nullptr) {
      offsets[item] = found;
      return;
    }
    Position const winner = problem.get_site(found, problem.input_sizes()).position;
    if (indices != nullptr) {
      indices[place.output_offset] = problem.get_index(winner);
    }
    if (winners != nullptr) {
      set_winner(problem, winners, problem.get_site(item, problem.output_sizes()), winner);
    }
  }
};

/// Item `i` makes the gradient of input `i`. It gathers from the windows that read it, in row-major order, so
/// the result is deterministic and needs no atomics. A max or a min has `offsets` or saved `winners`.
struct GatherGradients {
  PoolProblem problem;
  ReaderFinders finders;
  int64_t const* offsets;
  void const* winners;
  void const* output_grad;
  void* input_grad;

  SHARDWISE_HOST_DEVICE void operator()(int64_t item) const {
    Position const own =
        winners == nullptr ? Position{} : problem.get_site(item, problem.input_sizes()).position;
    double sum = 0;
    for_each_reader(problem, finders, item, [&](Site const& reader) {
      int64_t const offset = problem.output_offset(reader);
      auto const gradient = read_as<double>(problem.output_type, output_grad, offset);
      if (offsets != nullptr) {
        sum += offsets[problem.get_offset(reader, problem.output_sizes())] == item ? gradient : 0;
      } else if (winners != nullptr) {
        sum += read_as<int64_t>(problem.winner_type(), winners, offset) ==
                       problem.get_tap_number(reader.position, own)
                   ? gradient
                   : 0;
      } else {
        sum += gradient / problem.get_divisor<double>(reader.position);
      }
    });
    visit_floating(problem.input_type, [&](auto type) {
      static_cast<decltype(type)*>(input_grad)[item] = narrow<decltype(type)>(sum);
    });
  }
};

/// Item `i` notes the norm of output `i`, unrounded.
struct FindNorms {
  PoolProblem problem;
  void const* input;
  double* norms;

  SHARDWISE_HOST_DEVICE void operator()(int64_t item) const {
    NormOf const norm{problem.power};
    norms[item] = norm.result(reduce_window<double>(problem, norm, input, locate_window(problem, item)));
  }
};

/// As `GatherGradients`, for an Lp pool.
struct GatherNormGradients {
  PoolProblem problem;
  ReaderFinders finders;
  double const* norms;
  void const* input;
  void const* output_grad;
  void* input_grad;

  SHARDWISE_HOST_DEVICE void operator()(int64_t item) const {
    double sum = 0;
    for_each_reader(problem, finders, item, [&](Site const& reader) {
      sum += read_as<double>(problem.output_type, output_grad, problem.output_offset(reader)) *
             NormOf{problem.power}.get_slope(read_as<double>(problem.input_type, input, item),
                                             norms[problem.get_offset(reader, problem.output_sizes())]);
    });
    visit_floating(problem.input_type, [&](auto type) {
      static_cast<decltype(type)*>(input_grad)[item] = narrow<decltype(type)>(sum);
    });
  }
};

}  // namespace shardwise::kernels
