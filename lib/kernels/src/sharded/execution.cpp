#include "sharded/execution.h"

#include <fmt/format.h>

#include "arguments.h"
#include "sharded/parts.h"

namespace shardwise::kernels {
namespace {

/// One end of a transfer of the halo plan.
struct Halo {
  int64_t peer = 0;
  OwnedBlock buffer;
};

struct LocalTask {
  int64_t index = 0;
  TaskParts parts;
  Block input;
  Block output;  ///< Or its gradient.
  Block input_grad;
  std::vector<Halo> lent;      ///< Parts of this task's piece that others read.
  std::vector<Halo> borrowed;  ///< Parts of other pieces that this task reads.
};

/// Blocks are made of inputs too, which are only ever read.
Block make_block(Box const& box, ConstTensorView const& view) {
  return {box, view.shape.dtype, const_cast<std::byte*>(view.bytes.data())};
}

/// One pass over the tasks of this process. A failure here never skips a message that another process
/// waits for: before the first message all agree to go on, and after it a failure is held until the end.
class Execution {
 public:
  Execution(ShardedPool const& pool, Transport& transport, Backend const& backend)
      : pool_(pool), transport_(transport), backend_(backend) {}

  KernelStatus forward(LocalPieces const& pieces) {
    SHARDWISE_TRY(transport_.agree(prepare(pieces, false)));
    start_lending();
    for_each_task([&](LocalTask& task) {
      return task.parts.interior ? pool_part(task, *task.parts.interior, task.input) : KernelStatus{};
    });
    transport_.wait();
    for_each_task([&](LocalTask& task) -> KernelStatus {
      for (Part const& border : task.parts.borders) {
        SHARDWISE_ASSIGN(OwnedBlock const input, gather_input(task, border));
        SHARDWISE_TRY(pool_part(task, border, input.block));
      }
      return {};
    });
    return transport_.agree(status_);
  }

  KernelStatus backward(LocalPieces const& pieces, bool reads_input) {
    SHARDWISE_TRY(transport_.agree(prepare(pieces, true)));
    if (reads_input) {
      start_lending();
      transport_.wait();
    }
    // The borders come first, so that their gradients travel while the interior's are computed.
    std::vector<std::vector<OwnedBlock>> border_grads(tasks_.size());
    for_each_task([&](LocalTask& task) {
      return differentiate_borders(task, reads_input, border_grads[task.index - pieces.first_task]);
    });
    start_returning();
    for_each_task([&](LocalTask& task) -> KernelStatus {
      if (task.parts.interior) {
        SHARDWISE_TRY(differentiate_part(task, *task.parts.interior, task.input, task.input_grad));
      } else {
        std::fill_n(task.input_grad.data, pieces.input_grads[task.index - pieces.first_task].bytes.size(),
                    std::byte{});
      }
      for (OwnedBlock const& gradient : border_grads[task.index - pieces.first_task]) {
        add_overlap(gradient.block, task.input_grad);
      }
      return {};
    });
    transport_.wait();
    for_each_task([&](LocalTask& task) {
      for (Halo const& halo : task.lent) {
        add_overlap(halo.buffer.block, task.input_grad);
      }
      return KernelStatus{};
    });
    return transport_.agree(status_);
  }

 private:
  void for_each_task(std::function<KernelStatus(LocalTask&)> const& work) {
    for (auto task = tasks_.begin(); task != tasks_.end() && status_; ++task) {
      status_ = work(*task);
    }
  }

  KernelStatus prepare(LocalPieces const& pieces, bool is_backward) {
    for (std::size_t i = 0; i < pieces.inputs.size(); ++i) {
      int64_t const index = pieces.first_task + static_cast<int64_t>(i);
      TensorShape const input = pool_.input_piece(index);
      TensorShape const output = pool_.output_piece(index);
      ConstTensorView const result = is_backward ? pieces.output_grads[i] : pieces.outputs[i];
      KernelStatus const checked =
          is_backward ? check_backward_views(input, output, pieces.inputs[i], result, pieces.input_grads[i])
                      : check_forward_views(input, output, pieces.inputs[i], result);
      if (!checked) {
        return tl::unexpected{checked.error().within(fmt::format("task {}", index))};
      }
      Box const& owned = pool_.tasks()[index].inputs[0].box;
      tasks_.push_back({index,
                        get_parts(pool_, index),
                        make_block(owned, pieces.inputs[i]),
                        make_block(pool_.tasks()[index].outputs[0].box, result),
                        is_backward ? make_block(owned, pieces.input_grads[i]) : Block{},
                        {},
                        {}});
    }
    for (HaloTransfer const& transfer : pool_.halo_plan().transfers) {
      SHARDWISE_TRY(add_halo(transfer.from - pieces.first_task, &LocalTask::lent, transfer.to, transfer.box));
      SHARDWISE_TRY(
          add_halo(transfer.to - pieces.first_task, &LocalTask::borrowed, transfer.from, transfer.box));
    }
    return {};
  }

  KernelStatus add_halo(int64_t local_index, std::vector<Halo> LocalTask::*halos, int64_t peer,
                        Box const& box) {
    if (local_index >= 0 && local_index < std::ssize(tasks_)) {
      SHARDWISE_ASSIGN(OwnedBlock buffer, OwnedBlock::allocate(box, pool_.input().dtype));
      (tasks_[local_index].*halos).push_back({peer, std::move(buffer)});
    }
    return {};
  }

  void start_lending() {
    for (LocalTask& task : tasks_) {
      for (Halo const& halo : task.lent) {
        copy_overlap(task.input, halo.buffer.block);
      }
      start_messages(task.index, task.lent, task.borrowed);
    }
  }

  void start_returning() {
    for (LocalTask& task : tasks_) {
      start_messages(task.index, task.borrowed, task.lent);
    }
  }

  void start_messages(int64_t task, std::vector<Halo>& outgoing, std::vector<Halo>& incoming) {
    for (Halo& halo : incoming) {
      transport_.receive(halo.peer, task, halo.buffer.bytes());
    }
    for (Halo& halo : outgoing) {
      transport_.send(task, halo.peer, halo.buffer.bytes());
    }
  }

  static KernelResult<OwnedBlock> gather_input(LocalTask const& task, Part const& border) {
    SHARDWISE_ASSIGN(OwnedBlock input, OwnedBlock::allocate(border.reads, task.input.dtype));
    copy_overlap(task.input, input.block);
    for (Halo const& halo : task.borrowed) {
      copy_overlap(halo.buffer.block, input.block);
    }
    return input;
  }

  KernelStatus pool_part(LocalTask const& task, Part const& part, Block const& input) const {
    return backend_.forward(part.problem, input.data, task.output.find(part.makes));
  }

  KernelStatus differentiate_part(LocalTask const& task, Part const& part, Block const& input,
                                  Block const& input_grad) const {
    return backend_.backward(part.problem, input.data, task.output.find(part.makes), input_grad.data);
  }

  /// Leaves in each borrowed halo the gradient that its owner is due.
  KernelStatus differentiate_borders(LocalTask& task, bool reads_input,
                                     std::vector<OwnedBlock>& gradients) const {
    for (Part const& border : task.parts.borders) {
      OwnedBlock input;
      if (reads_input) {
        SHARDWISE_ASSIGN(input, gather_input(task, border));
      }
      SHARDWISE_ASSIGN(gradients.emplace_back(), OwnedBlock::allocate(border.reads, task.input.dtype));
      SHARDWISE_TRY(differentiate_part(task, border, input.block, gradients.back().block));
    }
    for (Halo& halo : task.borrowed) {
      std::fill(halo.buffer.bytes().begin(), halo.buffer.bytes().end(), std::byte{});
      for (OwnedBlock const& gradient : gradients) {
        add_overlap(gradient.block, halo.buffer.block);
      }
    }
    return {};
  }

  ShardedPool const& pool_;
  Transport& transport_;
  Backend const& backend_;
  std::vector<LocalTask> tasks_;
  KernelStatus status_;
};

}  // namespace

KernelStatus run_forward(ShardedPool const& pool, LocalPieces const& pieces, Transport& transport,
                         Backend const& backend) {
  return Execution{pool, transport, backend}.forward(pieces);
}

KernelStatus run_backward(ShardedPool const& pool, LocalPieces const& pieces, Transport& transport,
                          Backend const& backend) {
  PoolProblem const whole =
      make_problem(pool.attrs(), get_reduced_shape(pool.input()), get_reduced_shape(pool.output()));
  return Execution{pool, transport, backend}.backward(pieces, whole.gradient_reads_input());
}

}  // namespace shardwise::kernels
