#include "cpu/paths.h"
#include "cpu/threads.h"
#include "steps/launching.h"

namespace shardwise::kernels {
namespace {

/// One thread plays each member of a team in turn.
constexpr int TEAM_SIZE = 2;

template <typename Step, typename Item>
void run_item(Step const& step, Item item) {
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
  std::vector<Tensor> allocated{};

  template <typename Item, typename Step>
  KernelStatus operator()(Item count, Step const& step) const {
    return run_items(threads, count, [&](int64_t item) { run_item(step, static_cast<Item>(item)); });
  }

  template <typename Patch>
  KernelStatus operator()(TiledPatches<Patch> const& tiles) const {
    static_assert(__STDCPP_DEFAULT_NEW_ALIGNMENT__ >= TileTeam::ALIGNMENT);
    return run_in_parallel(threads, tiles.count_tiles(), [&](Range own) {
      std::vector<std::byte> scratch(tiles.get_scratch_bytes());
      for (int64_t tile = own.begin; tile < own.end; ++tile) {
        tiles(static_cast<int>(tile), scratch.data(), TileTeam{});
      }
    });
  }

  KernelResult<void*> allocate(int64_t count, DataType type) {
    SHARDWISE_ASSIGN(allocated.emplace_back(), Tensor::allocate({{count}, type}));
    return allocated.back().view().bytes.data();
  }
};

}  // namespace

KernelStatus run_generic_forward(PoolProblem const& problem, Operands const& operands, int threads) {
  HostLauncher launch{threads};
  return launch_forward(problem, operands, launch);
}

KernelStatus run_generic_backward(PoolProblem const& problem, Operands const& operands, int threads) {
  HostLauncher launch{threads};
  return launch_backward(problem, operands, launch);
}

}  // namespace shardwise::kernels
