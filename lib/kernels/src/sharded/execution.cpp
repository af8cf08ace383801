#include "sharded/execution.h"

#include "sharded/exchange.h"
#include "sharded/halos.h"
#include "sharded/parts.h"
#include "unpooling.h"

namespace shardwise::kernels {
namespace {

struct LocalTask {
  int64_t index = 0;
  TaskParts parts{};
  HeldInput input{};
  HeldInput input_indices{};
  Block output{};  ///< Or its gradient.
  Block indices{};
  Block input_grad{};
  Block winners{};
  std::optional<Partials> partials{};
  std::vector<OwnedBlock> border_grads{};
};

/// Blocks are made of inputs too, which are only ever read.
Block make_block(Box const& box, ConstTensorView const& view) {
  return {box, view.shape.dtype, view.bytes.empty() ? nullptr : const_cast<std::byte*>(view.bytes.data())};
}

/// One pass over the tasks of this process. A failure here never skips a message that another process
/// waits for: before the first message all agree to go on, and after it a failure is held until the end.
class Execution {
 public:
  Execution(ShardedPool const& pool, Pass pass, Transport& transport, Backend const& backend)
      : pool_(pool), pass_(pass), transport_(transport), backend_(backend), splitter_(pool) {}

  KernelStatus run(int64_t first_task, std::span<PoolViews const> views) {
    uses_winners_ = pass_ == Pass::FORWARD || do_all_have_winners(views);
    reads_input_ = pass_ == Pass::FORWARD || splitter_.whole().gradient_reads_input(uses_winners_) ||
                   pool_.grid().needs_exchange();
    SHARDWISE_TRY(transport_.agree(prepare(first_task, views)));
    if (pool_.attrs().unpools()) {
      start_lending(&LocalTask::input_indices);
      transport_.wait();
    }
    if (reads_input_) {
      start_lending(&LocalTask::input);
    }
    if (pool_.grid().needs_exchange()) {
      transport_.wait();
      exchange();
    }
    if (pass_ == Pass::BACKWARD) {
      backward();
    } else if (pool_.grid().needs_exchange()) {
      for_each_task([](LocalTask& task) {
        return task.partials ? task.partials->finish(task.output.data, task.indices.data, task.winners.data)
                             : KernelStatus{};
      });
    } else {
      forward();
    }
    return transport_.agree(status_);
  }

 private:
  using Work = std::function<KernelStatus(PoolPart const&, Operands const&)>;

  void for_each_task(std::function<KernelStatus(LocalTask&)> const& work) {
    for (auto task = tasks_.begin(); task != tasks_.end() && status_; ++task) {
      status_ = work(*task);
    }
  }

  /// Only then can every task do without the input's halos. An exchange finds its winners again.
  bool do_all_have_winners(std::span<PoolViews const> views) {
    if (!splitter_.whole().has_winners() || pool_.grid().needs_exchange()) {
      return false;
    }
    bool const have_here =
        std::all_of(views.begin(), views.end(), [](PoolViews const& own) { return is_given(own.winners); });
    return transport_.agree(have_here ? KernelStatus{} : failure(ErrorCode::INVALID_SHAPE, "no winners"))
        .has_value();
  }

  KernelStatus prepare(int64_t first_task, std::span<PoolViews const> views) {
    for (int64_t i = 0; i < std::ssize(views); ++i) {
      if (KernelStatus const added = add_task(first_task + i, views[i]); !added) {
        return tl::unexpected{added.error().within("task " + std::to_string(first_task + i))};
      }
    }
    for (HaloTransfer const& transfer : pool_.halo_plan().transfers) {
      SHARDWISE_TRY(add_halo(transfer, transfer.from - first_task, &HeldInput::lent, transfer.to));
      SHARDWISE_TRY(add_halo(transfer, transfer.to - first_task, &HeldInput::borrowed, transfer.from));
    }
    return {};
  }

  KernelStatus add_task(int64_t index, PoolViews views) {
    views.winners = uses_winners_ ? views.winners : TensorView{};
    SHARDWISE_TRY(check_views(pool_.attrs(), splitter_.whole(), pool_.input_piece(index),
                              pool_.output_piece(index), views, pass_, reads_input_));
    if (pass_ == Pass::BACKWARD && uses_winners_) {
      SHARDWISE_TRY(check_winners(splitter_.whole(), views.winners));
    }
    LocalTask& task = tasks_.emplace_back(LocalTask{index, splitter_.split(index)});
    PoolPart const& own = task.parts.own;
    task.input = {
        index,
        make_block(own.reads, is_given(views.input) ? views.input : ConstTensorView{views.input_grad.shape})};
    task.winners = make_block(own.makes, views.winners);
    task.input_indices = {index, make_block(own.reads, views.input_indices)};
    task.output = make_block(own.makes, pass_ == Pass::FORWARD ? views.output : views.output_grad);
    task.indices = pass_ == Pass::FORWARD ? make_block(own.makes, views.indices) : Block{};
    task.input_grad = make_block(own.reads, views.input_grad);
    if (pool_.attrs().unpools()) {
      SHARDWISE_TRY(check_indices(own.problem, task.input_indices.piece.data));
    }
    if (pool_.grid().needs_exchange() && task.output.data != nullptr) {
      SHARDWISE_ASSIGN(task.partials, backend_.make_partials(splitter_.get_unsplit_problem(index)));
    }
    return {};
  }

  KernelStatus add_halo(HaloTransfer const& transfer, int64_t local_index,
                        std::vector<Halo> HeldInput::*halos, int64_t peer) {
    if (local_index >= 0 && local_index < std::ssize(tasks_)) {
      HeldInput& input = transfer.input == 0 ? tasks_[local_index].input : tasks_[local_index].input_indices;
      SHARDWISE_ASSIGN(OwnedBlock buffer,
                       OwnedBlock::allocate(splitter_.get_box(transfer.box), input.piece.dtype));
      (input.*halos).push_back({peer, std::move(buffer)});
    }
    return {};
  }

  void start_lending(HeldInput LocalTask::*input) {
    for (LocalTask& task : tasks_) {
      (task.*input).start_lending(transport_);
    }
  }

  /// Only the operands that are laid out as the output is.
  Operands find_outputs(LocalTask const& task, PoolPart const& part) const {
    void* const winners = task.winners.data == nullptr ? nullptr : task.winners.find(part.makes);
    if (pass_ == Pass::BACKWARD) {
      return {.output_grad = task.output.find(part.makes), .winners = winners};
    }
    return {.output = task.output.find(part.makes),
            .indices = task.indices.data == nullptr ? nullptr : task.indices.find(part.makes),
            .winners = winners};
  }

  KernelStatus work_on_interior(LocalTask const& task, Work const& work) const {
    if (!task.parts.interior) {
      return {};
    }
    Operands operands = find_outputs(task, *task.parts.interior);
    operands.input = task.input.piece.data;
    operands.input_indices = task.input_indices.piece.data;
    return work(*task.parts.interior, operands);
  }

  /// After the halos have arrived.
  KernelStatus work_on_borders(LocalTask const& task, Work const& work) const {
    for (PoolPart const& border : task.parts.borders) {
      OwnedBlock input;
      OwnedBlock input_indices;
      if (reads_input_) {
        SHARDWISE_ASSIGN(input, task.input.gather(border.reads));
      }
      if (pool_.attrs().unpools()) {
        SHARDWISE_ASSIGN(input_indices, task.input_indices.gather(border.reads));
      }
      Operands operands = find_outputs(task, border);
      operands.input = input.block.data;
      operands.input_indices = input_indices.block.data;
      SHARDWISE_TRY(work(border, operands));
    }
    return {};
  }

  void exchange() {
    for_each_task([&](LocalTask& task) -> KernelStatus {
      Work const take = [&](PoolPart const& part, Operands const& operands) {
        return task.partials->take_input(part.problem, operands.input);
      };
      SHARDWISE_TRY(work_on_interior(task, take));
      SHARDWISE_TRY(work_on_borders(task, take));
      return task.partials && pass_ == Pass::BACKWARD ? task.partials->take_gradient(task.output.data)
                                                      : KernelStatus{};
    });
    std::vector<Member> members;
    for (LocalTask& task : tasks_) {
      if (task.partials) {
        members.push_back({task.index, &*task.partials});
      }
    }
    KernelStatus const exchanged = exchange_partials(pool_, members, transport_);
    status_ = status_ ? exchanged : status_;
  }

  void forward() {
    Work const pool = [&](PoolPart const& part, Operands const& operands) {
      return backend_.forward(part.problem, operands);
    };
    for_each_task([&](LocalTask& task) {
      if (!task.parts.interior && task.parts.borders.empty()) {
        task.output.clear();
      }
      return work_on_interior(task, pool);
    });
    transport_.wait();
    for_each_task([&](LocalTask& task) { return work_on_borders(task, pool); });
  }

  KernelStatus differentiate(LocalTask& task, PoolPart const& part, Operands operands,
                             Block const& gradient) const {
    operands.input_grad = gradient.data;
    return task.partials ? task.partials->differentiate(part.problem, operands.input, gradient.data)
                         : backend_.backward(part.problem, operands);
  }

  /// The borders come first, so that their gradients travel while the interior's are computed.
  void backward() {
    transport_.wait();
    for_each_task([&](LocalTask& task) {
      return work_on_borders(task, [&](PoolPart const& border, Operands const& operands) -> KernelStatus {
        SHARDWISE_ASSIGN(OwnedBlock gradient, OwnedBlock::allocate(border.reads, task.input_grad.dtype));
        return differentiate(task, border, operands,
                             task.border_grads.emplace_back(std::move(gradient)).block);
      });
    });
    for (LocalTask& task : tasks_) {
      task.input.start_returning(task.border_grads, transport_);
    }
    for_each_task([&](LocalTask& task) -> KernelStatus {
      if (!task.parts.interior) {
        task.input_grad.clear();
      }
      SHARDWISE_TRY(work_on_interior(task, [&](PoolPart const& interior, Operands const& operands) {
        return differentiate(task, interior, operands, task.input_grad);
      }));
      for (OwnedBlock const& gradient : task.border_grads) {
        add_overlap(gradient.block, task.input_grad);
      }
      return {};
    });
    transport_.wait();
    for_each_task([](LocalTask& task) {
      task.input.add_returned(task.input_grad);
      return KernelStatus{};
    });
  }

  ShardedPool const& pool_;
  Pass pass_;
  Transport& transport_;
  Backend const& backend_;
  TaskSplitter splitter_;
  bool uses_winners_ = false;
  bool reads_input_ = true;
  std::vector<LocalTask> tasks_;
  KernelStatus status_;
};

}  // namespace

KernelStatus run_tasks(ShardedPool const& pool, Pass pass, int64_t first_task,
                       std::span<PoolViews const> views, Transport& transport, Backend const& backend) {
  return Execution{pool, pass, transport, backend}.run(first_task, views);
}

}  // namespace shardwise::kernels
