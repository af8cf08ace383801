#include "cpu/paths.h"
#include "cpu/threads.h"
#include "per_element.h"

namespace shardwise::kernels {
namespace {

/// One thread plays each member of a team in turn.
constexpr int TEAM_SIZE = 2;

template <typename Step>
void run_item(Step const& step, int64_t item) {
  step(item);
}

template <typename T, typename Reduction>
void run_item(PoolPlanes<T, Reduction> const& step, int64_t plane) {
  auto value = step.reduction.identity();
  for (int member = 0; member < TEAM_SIZE; ++member) {
    value = step.reduction.combine(value, step.reduce_share(plane, member, TEAM_SIZE));
  }
  step.store(plane, value);
}

struct HostLauncher {
  int threads;

  template <typename Step>
  KernelStatus operator()(int64_t count, Step const& step) const {
    return run_items(threads, count, [&](int64_t item) { run_item(step, item); });
  }
};

}  // namespace

KernelStatus run_generic_forward(PoolProblem const& problem, void const* input, void* output, int threads) {
  return launch_forward(problem, input, output, HostLauncher{threads});
}

KernelStatus run_generic_backward(PoolProblem const& problem, void const* input, void const* output_grad,
                                  void* input_grad, int threads) {
  Tensor notes;
  if (problem.takes_notes()) {
    SHARDWISE_ASSIGN(notes, Tensor::allocate({{problem.output_count()}, DataType::I64}));
  }
  return launch_backward(problem, input, output_grad, input_grad, notes.view().bytes.data(),
                         HostLauncher{threads});
}

}  // namespace shardwise::kernels
