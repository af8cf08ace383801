#include <fmt/format.h>

#include <map>

#include "sharded/execution.h"

namespace shardwise::kernels {
namespace {

class InProcessTransport final : public Transport {
 public:
  void send(int64_t from, int64_t to, std::span<std::byte const> bytes) override {
    messages_[{from, to}].source = bytes;
  }
  void receive(int64_t from, int64_t to, std::span<std::byte> bytes) override {
    messages_[{from, to}].target = bytes;
  }

  void wait() override {
    for (auto const& [ends, message] : messages_) {
      std::copy(message.source.begin(), message.source.end(), message.target.begin());
    }
    messages_.clear();
  }

  KernelStatus agree(KernelStatus const& status) override { return status; }

 private:
  struct Message {
    std::span<std::byte const> source;
    std::span<std::byte> target;
  };

  std::map<std::pair<int64_t, int64_t>, Message> messages_;
};

KernelStatus check_piece_counts(ShardedPool const& pool, std::initializer_list<std::size_t> counts) {
  for (std::size_t const count : counts) {
    if (count != pool.tasks().size()) {
      return failure(
          ErrorCode::DEGREE_MISMATCH,
          fmt::format("a tensor came in {} pieces, but the pool has {} tasks", count, pool.task_count()));
    }
  }
  return {};
}

}  // namespace

KernelStatus run_in_process(ShardedPool const& pool, Pass pass, std::span<PoolViews const> views,
                            Backend const& backend) {
  SHARDWISE_TRY(check_piece_counts(pool, {views.size()}));
  InProcessTransport transport;
  return run_tasks(pool, pass, 0, views, transport, backend);
}

KernelStatus run_forward_in_process(ShardedPool const& pool, std::span<ConstTensorView const> inputs,
                                    std::span<TensorView const> outputs, Backend const& backend) {
  SHARDWISE_TRY(check_piece_counts(pool, {inputs.size(), outputs.size()}));
  std::vector<PoolViews> views(inputs.size());
  for (std::size_t task = 0; task < views.size(); ++task) {
    views[task] = {.input = inputs[task], .output = outputs[task]};
  }
  return run_in_process(pool, Pass::FORWARD, views, backend);
}

KernelStatus run_backward_in_process(ShardedPool const& pool, std::span<ConstTensorView const> inputs,
                                     std::span<ConstTensorView const> output_grads,
                                     std::span<TensorView const> input_grads, Backend const& backend) {
  SHARDWISE_TRY(check_piece_counts(pool, {inputs.size(), output_grads.size(), input_grads.size()}));
  std::vector<PoolViews> views(inputs.size());
  for (std::size_t task = 0; task < views.size(); ++task) {
    views[task] = {.input = inputs[task], .output_grad = output_grads[task], .input_grad = input_grads[task]};
  }
  return run_in_process(pool, Pass::BACKWARD, views, backend);
}

KernelStatus pool_forward(ShardedPool const& pool, std::span<PoolViews const> tasks,
                          CpuOptions const& options) {
  return run_in_process(pool, Pass::FORWARD, tasks, CpuBackend{options});
}

KernelStatus pool_backward(ShardedPool const& pool, std::span<PoolViews const> tasks,
                           CpuOptions const& options) {
  return run_in_process(pool, Pass::BACKWARD, tasks, CpuBackend{options});
}

KernelStatus pool_forward(ShardedPool const& pool, std::span<ConstTensorView const> inputs,
                          std::span<TensorView const> outputs, CpuOptions const& options) {
  return run_forward_in_process(pool, inputs, outputs, CpuBackend{options});
}

KernelStatus pool_backward(ShardedPool const& pool, std::span<ConstTensorView const> inputs,
                           std::span<ConstTensorView const> output_grads,
                           std::span<TensorView const> input_grads, CpuOptions const& options) {
  return run_backward_in_process(pool, inputs, output_grads, input_grads, CpuBackend{options});
}

}  // namespace shardwise::kernels
