#include <vector>

#include "cpu/paths.h"
#include "cpu/threads.h"
#include "per_element.h"

namespace shardwise::kernels {
namespace {

/// Calls `visit(window, target)` with the offsets of each element that stays in the unpooled plane, and of
/// its place there.
template <typename Visit>
void for_each_survivor(PoolProblem const& problem, void const* indices, int64_t plane, Visit const& visit) {
  int64_t const windows = problem.count_in_plane(problem.output_sizes());
  int64_t const targets = problem.count_in_plane(problem.input_sizes());
  std::vector<bool> is_taken(targets);
  for (int64_t window = (plane + 1) * windows - 1; window >= plane * windows; --window) {
    std::optional<int64_t> const target = problem.find_indexed({plane, {}, window % problem.channels},
                                                               static_cast<int64_t const*>(indices)[window]);
    if (target && !is_taken[*target - plane * targets]) {
      is_taken[*target - plane * targets] = true;
      visit(window, *target);
    }
  }
}

/// Moves the elements that stay in either direction, into planes of zeros.
KernelStatus move_survivors(PoolProblem const& problem, void const* indices, bool is_forward,
                            void const* from, void* to, int threads) {
  int64_t const count = problem.count_in_plane(is_forward ? problem.input_sizes() : problem.output_sizes());
  return visit_type(problem.input_type, [&]<typename T>(T) {
    return run_items(threads, problem.planes, [&](int64_t plane) {
      std::fill_n(static_cast<T*>(to) + plane * count, count, T{});
      for_each_survivor(problem, indices, plane, [&](int64_t window, int64_t target) {
        static_cast<T*>(to)[is_forward ? target : window] =
            static_cast<T const*>(from)[is_forward ? window : target];
      });
    });
  });
}

}  // namespace

KernelStatus find_indices(PoolProblem const& problem, void const* input, void* indices, int threads) {
  SHARDWISE_ASSIGN(Tensor storage, Tensor::allocate({{problem.output_count()}, DataType::I64}));
  auto* const winners = reinterpret_cast<int64_t*>(storage.view().bytes.data());
  SHARDWISE_TRY(visit_type(problem.input_type, [&]<typename T>(T) {
    return run_items(threads, problem.output_count(),
                     FindWinners<T, 1>{problem, static_cast<T const*>(input), winners});
  }));
  return run_items(threads, problem.output_count(), [&](int64_t item) {
    static_cast<int64_t*>(indices)[problem.output_offset(problem.get_site(item, problem.output_sizes()))] =
        problem.get_index(problem.get_site(winners[item], problem.input_sizes()).position);
  });
}

KernelStatus run_unpool_forward(PoolProblem const& problem, void const* input, void const* indices,
                                void* output, int threads) {
  return move_survivors(problem, indices, true, input, output, threads);
}

KernelStatus run_unpool_backward(PoolProblem const& problem, void const* indices, void const* output_grad,
                                 void* input_grad, int threads) {
  return move_survivors(problem, indices, false, output_grad, input_grad, threads);
}

}  // namespace shardwise::kernels
