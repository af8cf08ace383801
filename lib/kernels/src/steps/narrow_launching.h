#pragma once

#include "steps/backward_patch.h"
#include "steps/forward_patch.h"
#include "steps/narrow_backward.h"
#include "steps/narrow_forward.h"

// Every choice among the steps of a `NarrowPool` is made here.

namespace shardwise::kernels {

template <auto Value>
using Constant = std::integral_constant<decltype(Value), Value>;

/// Calls `function` with a value of the element type, and whether the pool adds as a constant.
template <typename Function>
KernelStatus visit_narrow_kind(PoolProblem const& problem, Function const& function) {
  auto const visit_typed = [&](auto type) {
    return problem.picks_extreme() ? function(type, Constant<false>{}) : function(type, Constant<true>{});
  };
  return problem.input_type == DataType::F32
             ? visit_typed(float{})
             : (problem.input_type == DataType::F16 ? visit_typed(Float16{}) : visit_typed(BFloat16{}));
}

inline bool are_aligned(std::initializer_list<void const*> tensors) {
  return std::all_of(tensors.begin(), tensors.end(),
                     [](void const* tensor) { return reinterpret_cast<std::uintptr_t>(tensor) % 16 == 0; });
}

inline constexpr int BUNDLED_COLUMNS = 4;
template <typename T>
inline constexpr int BUNDLED_CHANNELS = 16 / sizeof(T);

template <typename T>
T* skip(std::conditional_t<std::is_const_v<T>, void const, void>* tensor, int64_t count) {
  return tensor == nullptr ? nullptr : static_cast<T*>(tensor) + count;
}

/// A run of planes that 32 bits can index, in one pass.
template <typename T, typename Launch>
struct NarrowRun {
  PoolProblem const& problem;
  NarrowPool const& pool;
  int planes;
  PatchTensors<T> tensors;
  Launch& launch;

  bool has_channel_bundles() const {
    return pool.channels % BUNDLED_CHANNELS<T> == 0 &&
           are_aligned({tensors.read, tensors.made, tensors.winners});
  }

  bool has_column_bundles(int side) const {
    NarrowAxis const& width = pool.axes[WIDTH];
    return pool.channels == 1 && (side == 2 || side == 3) && width.stride == 2 && width.padding == side - 2 &&
           width.inputs == 2 * width.outputs && width.outputs % BUNDLED_COLUMNS == 0 &&
           width.stored_outputs % BUNDLED_COLUMNS == 0 &&
           are_aligned({tensors.read, tensors.made, tensors.winners});
  }

  template <typename Patch>
  KernelStatus launch_direct(Patch const& patch) const {
    PlaneSize const patches = count_patches(patch);
    return launch(planes * patches.rows * patches.columns * pool.channels,
                  DirectPatches<Patch>{patch, tensors});
  }

  /// Nothing unless the channels are first, and the rows short enough.
  template <typename Patch>
  std::optional<KernelStatus> launch_tiled(Patch const& patch) const {
    auto const tiles =
        pool.channels == 1 ? TiledPatches<Patch>::create(patch, tensors, planes) : std::nullopt;
    return tiles ? std::optional{launch(*tiles)} : std::nullopt;
  }

  template <typename Tally>
  std::optional<KernelStatus> launch_forward_patches() const {
    int const side = pool.get_side();
    int const stride = pool.get_stride();
    int const shortest = std::min(pool.axes[HEIGHT].kernel, pool.axes[WIDTH].kernel);
    std::optional<KernelStatus> status;
    if (side == 3 && stride == 1) {
      status = launch_tiled(ForwardPatch<T, Tally, 3, 1>{pool});
    } else if (stride == 1 && shortest >= LEAST_SLIDING_SIDE) {
      ForwardPatch<T, Tally, 0, 1> const patch{pool};
      status = launch_tiled(patch);
      return status ? *status : launch_direct(patch);
    } else if (side == 3 && stride == 2) {
      status = launch_tiled(ForwardPatch<T, Tally, 3, 2>{pool});
    } else if (side == 2 && stride == 2) {
      status = launch_tiled(ForwardPatch<T, Tally, 2, 2>{pool});
    } else {
      status = launch_tiled(ForwardPatch<T, Tally, 0, 0>{pool});
    }
    return status;
  }

  template <bool ADDS, int Side, Bundle Kind, int N>
  KernelStatus launch_windows() const {
    ItemGrid const grid{problem, problem.output_sizes(), Kind, N};
    T const padding = narrow<T>(ADDS ? 0 : pool.sign * LOWEST);
    return launch(planes * grid.count_in_plane,
                  PoolNarrowly<T, ADDS, Side, Kind, N>{pool, grid, padding, tensors.read, tensors.made,
                                                       tensors.winners});
  }

  template <bool ADDS, int Side>
  KernelStatus launch_bundled_windows() const {
    if (has_channel_bundles()) {
      return launch_windows<ADDS, Side, Bundle::CHANNELS, BUNDLED_CHANNELS<T>>();
    }
    if constexpr (Side > 0) {
      if (has_column_bundles(Side)) {
        return launch_windows<ADDS, Side, Bundle::COLUMNS, BUNDLED_COLUMNS>();
      }
    }
    return launch_windows<ADDS, Side, Bundle::NONE, 1>();
  }

  template <bool ADDS>
  KernelStatus launch_forward() const {
    int const side = pool.get_side();
    if (pool.is_flat() && !has_column_bundles(side)) {
      std::optional<KernelStatus> status;
      if constexpr (ADDS) {
        status = launch_forward_patches<Total>();
      } else {
        status = tensors.winners == nullptr ? launch_forward_patches<Greatest>()
                                            : launch_forward_patches<Winning>();
      }
      if (status) {
        return *status;
      }
    }
    if (side == 2) {
      return launch_bundled_windows<ADDS, 2>();
    }
    return side == 3 ? launch_bundled_windows<ADDS, 3>() : launch_bundled_windows<ADDS, 0>();
  }

  template <typename Patch>
  std::optional<KernelStatus> launch_backward_patches(Patch const& patch) const {
    std::optional<KernelStatus> const status = launch_tiled(patch);
    // Unless many windows overlap, bundles gain more from their wide stores.
    bool const suits = pool.get_stride() == 1 || (pool.channels > 1 && !has_channel_bundles());
    return !status && suits ? launch_direct(patch) : status;
  }

  template <bool ADDS, Bundle Kind, int N>
  KernelStatus launch_gathers() const {
    ItemGrid const grid{problem, problem.input_sizes(), Kind, N};
    return launch(planes * grid.count_in_plane,
                  GatherNarrowly<T, ADDS, Kind, N>{pool, grid, tensors.winners, tensors.read, tensors.made});
  }

  template <bool ADDS>
  KernelStatus launch_backward() const {
    if (pool.is_flat()) {
      std::optional<KernelStatus> status;
      if (ADDS && pool.get_side() == 3 && pool.get_stride() == 1) {
        status = launch_backward_patches(BackwardPatch<T, true, 3>{pool});
      } else {
        status = launch_backward_patches(BackwardPatch<T, ADDS>{pool});
      }
      if (status) {
        return *status;
      }
    }
    if (has_channel_bundles()) {
      return launch_gathers<ADDS, Bundle::CHANNELS, BUNDLED_CHANNELS<T>>();
    }
    if (pool.channels == 1 && pool.axes[WIDTH].inputs % BUNDLED_COLUMNS == 0 && are_aligned({tensors.made})) {
      return launch_gathers<ADDS, Bundle::COLUMNS, BUNDLED_COLUMNS>();
    }
    return launch_gathers<ADDS, Bundle::NONE, 1>();
  }
};

template <bool IS_FORWARD, typename Launch>
KernelStatus launch_narrow(PoolProblem const& problem, NarrowPool const& pool, Operands const& operands,
                           Launch& launch) {
  int64_t const inputs = problem.count_in_plane(problem.input_sizes());
  int64_t const outputs = problem.count_in_plane(problem.stored_output_sizes);
  int64_t const most = NarrowPool::MAX_ELEMENTS / std::max(inputs, outputs);
  for (int64_t plane = 0; plane < problem.planes; plane += most) {
    SHARDWISE_TRY(visit_narrow_kind(problem, [&]<typename T, bool ADDS>(T, std::bool_constant<ADDS>) {
      auto const planes = static_cast<int>(std::min(most, problem.planes - plane));
      auto* const winners = skip<std::uint8_t>(operands.winners, plane * outputs);
      if constexpr (IS_FORWARD) {
        PatchTensors<T> const tensors{skip<T const>(operands.input, plane * inputs),
                                      skip<T>(operands.output, plane * outputs), winners};
        return NarrowRun<T, Launch>{problem, pool, planes, tensors, launch}.template launch_forward<ADDS>();
      } else {
        PatchTensors<T> const tensors{skip<T const>(operands.output_grad, plane * outputs),
                                      skip<T>(operands.input_grad, plane * inputs), winners};
        return NarrowRun<T, Launch>{problem, pool, planes, tensors, launch}.template launch_backward<ADDS>();
      }
    }));
  }
  return {};
}

}  // namespace shardwise::kernels
