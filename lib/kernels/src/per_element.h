#pragma once

#include "activations.h"
#include "reductions.h"

// Pooling as steps whose items are independent: a GPU thread runs one item, and so does the CPU's generic
// path. An item covers `N` adjacent channels, which it reads and writes with one wide access.

namespace shardwise::kernels {

inline constexpr int WIDE_CHANNELS = 4;

template <typename T, int N>
struct alignas(std::min<std::size_t>(sizeof(T) * N, 16)) Channels {
  T values[N];
};

template <int N, typename T>
SHARDWISE_HOST_DEVICE Channels<T, N> load_channels(T const* from) {
#ifdef __CUDA_ARCH__
  return *reinterpret_cast<Channels<T, N> const*>(from);
#else
  Channels<T, N> channels;
  std::memcpy(&channels, from, sizeof channels);
  return channels;
#endif
}

template <typename T, int N>
SHARDWISE_HOST_DEVICE void store_channels(Channels<T, N> const& channels, T* to) {
#ifdef __CUDA_ARCH__
  *reinterpret_cast<Channels<T, N>*>(to) = channels;
#else
  std::memcpy(to, &channels, sizeof channels);
#endif
}

/// Calls `visit` with each position of three spans, in row-major order.
template <typename Visit>
SHARDWISE_HOST_DEVICE void for_each_position(std::array<Span, 3> const& spans, Position const& steps,
                                             Visit const& visit) {
  for (int64_t d = 0; d < spans[DEPTH].count; ++d) {
    for (int64_t h = 0; h < spans[HEIGHT].count; ++h) {
      for (int64_t w = 0; w < spans[WIDTH].count; ++w) {
        visit(Position{spans[DEPTH].first + d * steps[DEPTH], spans[HEIGHT].first + h * steps[HEIGHT],
                       spans[WIDTH].first + w * steps[WIDTH]});
      }
    }
  }
}

/// Calls `visit` with the offset of each input element that `output` reads.
template <typename Visit>
SHARDWISE_HOST_DEVICE void for_each_read(PoolProblem const& problem, Site const& output, Visit const& visit) {
  std::array<Span, 3> taps;
  Position dilations;
  for (int axis = 0; axis < 3; ++axis) {
    taps[axis] = problem.axes[axis].get_taps(output.position[axis]);
    dilations[axis] = problem.axes[axis].window.dilation;
  }
  for_each_position(taps, dilations, [&](Position const& tap) {
    visit(problem.input_offset({output.plane, tap, output.channel}));
  });
}

/// Writes one window's result in any output type. Out of line, because only a widened output needs it.
template <typename Value>
SHARDWISE_HOST_DEVICE __attribute__((noinline)) void store_widened(PoolProblem const& problem, Site const& site,
                                                                   Value value, void* output) {
  visit_type(problem.output_type, [&](auto type) {
    using Output = decltype(type);
    if constexpr (std::is_integral_v<Output> && std::is_floating_point_v<Value>) {
      return;
    } else {
      static_cast<Output*>(output)[problem.output_offset(site)] =
          finish_window<Output>(problem, site.position, value);
    }
  });
}

/// Item `i` makes the outputs from `i * N` on.
template <typename T, typename Reduction, int N>
struct PoolWindows {
  PoolProblem problem;
  Reduction reduction;
  T const* input;
  void* output;

  SHARDWISE_HOST_DEVICE void operator()(int64_t item) const {
    Site site = problem.get_site(item * N, problem.output_sizes());
    typename Reduction::Value values[N];
    for (auto& value : values) {
      value = reduction.identity();
    }
    for_each_read(problem, site, [&](int64_t offset) {
      Channels<T, N> const read = load_channels<N>(input + offset);
      for (int i = 0; i < N; ++i) {
        values[i] = reduction.combine(values[i], read.values[i]);
      }
    });
    if (problem.output_type != problem.input_type) {
      for (int i = 0; i < N; ++i, ++site.channel) {
        store_widened<Wide<T>>(problem, site, values[i], output);
      }
      return;
    }
    Channels<T, N> results;
    for (int i = 0; i < N; ++i) {
      results.values[i] = finish_window<T>(problem, site.position, values[i]);
    }
    store_channels(results, static_cast<T*>(output) + problem.output_offset(site));
  }
};

/// Where a pool reduces whole planes, a team of threads takes each, so that neighbours read neighbours.
template <typename T, typename Reduction>
struct PoolPlanes {
  using Value = typename Reduction::Value;

  PoolProblem problem;
  Reduction reduction;
  T const* input;
  void* output;

  SHARDWISE_HOST_DEVICE Value reduce_share(int64_t plane, int member, int team_size) const {
    int64_t const size = problem.count_in_plane(problem.input_sizes());
    Value value = reduction.identity();
    for (int64_t offset = member; offset < size; offset += team_size) {
      value = reduction.combine(value, input[plane * size + offset]);
    }
    return value;
  }

  SHARDWISE_HOST_DEVICE void store(int64_t plane, Value value) const {
    store_widened<Wide<T>>(problem, {plane}, value, output);
  }
};

/// Item `i` notes, for the outputs from `i * N` on, the input offset of the first extreme element in the
/// first channel's terms: without the channel's place among the `N`.
template <typename T, int N>
struct FindWinners {
  PoolProblem problem;
  T const* input;
  int64_t* winners;

  SHARDWISE_HOST_DEVICE void operator()(int64_t item) const {
    using Value = typename ExtremeOf<T>::Value;
    Value best[N] = {};
    Channels<int64_t, N> found{};
    bool is_first = true;
    for_each_read(problem, problem.get_site(item * N, problem.output_sizes()), [&](int64_t offset) {
      Channels<T, N> const read = load_channels<N>(input + offset);
      for (int i = 0; i < N; ++i) {
        if (is_first || beats<Value>(problem.op, read.values[i], best[i])) {
          best[i] = read.values[i];
          found.values[i] = offset;
        }
      }
      is_first = false;
    });
    store_channels(found, winners + item * N);
  }
};

/// Item `i` makes the input gradients from `i * N` on. It gathers from the windows that read them, in
/// row-major order, so the result is deterministic and needs no atomics.
template <typename Gradient, int N>
struct GatherGradients {
  PoolProblem problem;
  std::array<ReaderFinder, 3> finders;
  int64_t const* winners;  ///< Null for a sum or an average.
  Gradient const* output_grad;
  void* input_grad;

  SHARDWISE_HOST_DEVICE void operator()(int64_t item) const {
    int64_t const offset = item * N;
    Site const site = problem.get_site(offset, problem.input_sizes());
    std::array<Span, 3> readers;
    Position steps;
    for (int axis = 0; axis < 3; ++axis) {
      readers[axis] = finders[axis].find(site.position[axis]);
      steps[axis] = finders[axis].step();
    }
    double sums[N] = {};
    for_each_position(readers, steps, [&](Position const& window) {
      Site const reader{site.plane, window, site.channel};
      Channels<Gradient, N> const gradients = load_channels<N>(output_grad + problem.output_offset(reader));
      if (winners != nullptr) {
        auto const found = load_channels<N>(winners + problem.get_offset(reader, problem.output_sizes()));
        for (int i = 0; i < N; ++i) {
          sums[i] += found.values[i] == offset ? static_cast<double>(gradients.values[i]) : 0;
        }
      } else {
        auto const divisor = problem.get_divisor<double>(window);
        for (int i = 0; i < N; ++i) {
          sums[i] += gradients.values[i] / divisor;
        }
      }
    });
    visit_floating(problem.input_type, [&](auto type) {
      using T = decltype(type);
      Channels<T, N> results;
      for (int i = 0; i < N; ++i) {
        results.values[i] = narrow<T>(sums[i]);
      }
      store_channels(results, static_cast<T*>(input_grad) + offset);
    });
  }
};

/// Calls `function` with the number of channels that an item can cover, as a type.
template <typename Function>
auto visit_item_width(PoolProblem const& problem, std::initializer_list<void const*> tensors,
                      Function const& function) {
  bool is_wide = problem.channels % WIDE_CHANNELS == 0;
  for (void const* const tensor : tensors) {
    is_wide = is_wide && reinterpret_cast<std::uintptr_t>(tensor) % 16 == 0;
  }
  return is_wide ? function(std::integral_constant<int, WIDE_CHANNELS>{})
                 : function(std::integral_constant<int, 1>{});
}

/// The forward pass without its activation. `launch(count, step)` runs `step` on each item below `count`.
template <typename Launch>
KernelStatus launch_forward(PoolProblem const& problem, void const* input, void* output, Launch const& launch) {
  return visit_type(problem.input_type, [&]<typename T>(T) {
    return visit_reduction<T>(problem.op, [&]<typename Reduction>(Reduction const& reduction) {
      auto const* const elements = static_cast<T const*>(input);
      if (problem.pools_whole_planes()) {
        return launch(problem.planes, PoolPlanes<T, Reduction>{problem, reduction, elements, output});
      }
      return visit_item_width(problem, {input, output}, [&]<int N>(std::integral_constant<int, N>) {
        return launch(problem.output_count() / N,
                      PoolWindows<T, Reduction, N>{problem, reduction, elements, output});
      });
    });
  });
}

/// The backward pass without its activation. A max or a min needs room for a winner for each output.
template <typename Launch>
KernelStatus launch_backward(PoolProblem const& problem, void const* input, void const* output_grad,
                             void* input_grad, int64_t* winners, Launch const& launch) {
  return visit_item_width(
      problem, {input, output_grad, input_grad}, [&]<int N>(std::integral_constant<int, N>) -> KernelStatus {
        if (problem.picks_extreme()) {
          SHARDWISE_TRY(visit_floating(problem.input_type, [&]<typename T>(T) {
            return launch(problem.output_count() / N,
                          FindWinners<T, N>{problem, static_cast<T const*>(input), winners});
          }));
        }
        std::array const finders{ReaderFinder{problem.axes[DEPTH]}, ReaderFinder{problem.axes[HEIGHT]},
                                 ReaderFinder{problem.axes[WIDTH]}};
        return visit_floating(problem.output_type, [&]<typename Gradient>(Gradient) {
          return launch(problem.input_count() / N,
                        GatherGradients<Gradient, N>{problem, finders, winners,
                                                     static_cast<Gradient const*>(output_grad), input_grad});
        });
      });
}

}  // namespace shardwise::kernels
