#pragma once

#include "steps/general.h"
#include "steps/narrow_launching.h"

// Pooling as steps whose items are independent: a GPU thread runs one item, and so does the CPU's generic
// route, which is how the tests reach this code without a GPU. `launch(count, step)` runs `step` on each item
// below `count`, and `launch.allocate(count, type)` gives memory that lasts as long as `launch`. Activations
// are left out.

namespace shardwise::kernels {

/// Of a window over a whole plane.
inline constexpr double MAX_TAPS_FOR_ONE_THREAD = 64;

/// Any of the output, the indices and the winners may be null.
template <typename Launch>
KernelStatus launch_forward(PoolProblem const& problem, Operands operands, Launch& launch) {
  std::optional<NarrowPool> const pool = NarrowPool::create(problem, false);
  if (operands.indices != nullptr || (operands.winners != nullptr && !pool)) {
    SHARDWISE_TRY(launch(problem.output_count(),
                         FindWinners{problem, operands.input, nullptr,
                                     static_cast<int64_t*>(operands.indices), operands.winners}));
    operands.winners = nullptr;
  }
  if (operands.output == nullptr && operands.winners == nullptr) {
    return {};
  }
  bool const needs_team = !pool || problem.count_taps() > MAX_TAPS_FOR_ONE_THREAD;
  if (operands.winners == nullptr && needs_team && problem.pools_whole_planes() && problem.op != PoolOp::LP &&
      is_floating(problem.input_type) && problem.input_type == problem.output_type) {
    return visit_floating(problem.input_type, [&]<typename T>(T) {
      return visit_reduction<T>(problem.op, [&]<typename Reduction>(Reduction const& reduction) {
        return launch(problem.output_count(),
                      PoolPlanes<T, Reduction>{problem, reduction, get_divisor(problem, {}),
                                               static_cast<T const*>(operands.input),
                                               static_cast<T*>(operands.output)});
      });
    });
  }
  if (pool) {
    return launch_narrow<true>(problem, *pool, operands, launch);
  }
  return visit_wide_reduction(
      problem, [&]<typename Input, typename Reduction>(Input, Reduction const& reduction) {
        return launch(problem.output_count(),
                      PoolAnyWindows<Input, Reduction>{problem, reduction, operands.input, operands.output});
      });
}

template <typename Launch>
KernelStatus launch_backward(PoolProblem const& problem, Operands operands, Launch& launch) {
  ReaderFinders const finders = make_finders(problem);
  if (problem.op == PoolOp::LP) {
    SHARDWISE_ASSIGN(void* const memory, launch.allocate(problem.output_count(), DataType::F64));
    auto* const norms = static_cast<double*>(memory);
    SHARDWISE_TRY(launch(problem.output_count(), FindNorms{problem, operands.input, norms}));
    return launch(problem.input_count(), GatherNormGradients{problem, finders, norms, operands.input,
                                                             operands.output_grad, operands.input_grad});
  }
  bool const lacks_winners = problem.picks_extreme() && operands.winners == nullptr;
  if (std::optional<NarrowPool> const pool = NarrowPool::create(problem, true)) {
    if (lacks_winners) {
      SHARDWISE_ASSIGN(operands.winners, launch.allocate(problem.output_extent(), DataType::U8));
      SHARDWISE_TRY(launch_narrow<true>(problem, *pool,
                                        {.input = operands.input, .winners = operands.winners}, launch));
    }
    return launch_narrow<false>(problem, *pool, operands, launch);
  }
  int64_t* offsets = nullptr;
  if (lacks_winners) {
    SHARDWISE_ASSIGN(void* const memory, launch.allocate(problem.output_count(), DataType::I64));
    offsets = static_cast<int64_t*>(memory);
    SHARDWISE_TRY(
        launch(problem.output_count(), FindWinners{problem, operands.input, offsets, nullptr, nullptr}));
  }
  return launch(problem.input_count(), GatherGradients{problem, finders, offsets, operands.winners,
                                                       operands.output_grad, operands.input_grad});
}

}  // namespace shardwise::kernels
