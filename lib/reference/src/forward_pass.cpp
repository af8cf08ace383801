#include "forward_pass.h"

#include <map>

#include "combinations.h"
#include "numbers.h"

namespace shardwise::reference {
namespace {

Checked<void> check_holdings(Schedule const& schedule, std::span<Spread const> inputs) {
  if (std::ssize(inputs) != schedule.signature.input_count()) {
    return fault("the tasks take {} inputs", schedule.signature.input_count());
  }
  for (std::size_t input = 0; input < inputs.size(); ++input) {
    for (std::size_t task = 0; task < schedule.tasks.size(); ++task) {
      Region const& wanted = schedule.tasks[task].inputs[input].box;
      if (inputs[input].size() != schedule.tasks.size() || !holds_exactly(inputs[input][task], wanted) ||
          inputs[input][task].tensor.shape.dtype !=
              schedule.signature.input_at(static_cast<int>(input)).dtype) {
        return fault("task {} does not hold its piece of input {}", task, input);
      }
    }
  }
  return {};
}

Checked<Tensor> take_halo(HaloTransfer const& transfer, Spread const& held) {
  if (std::min(transfer.from, transfer.to) < 0 || std::max(transfer.from, transfer.to) >= std::ssize(held)) {
    return fault("a transfer names a task that does not exist");
  }
  Held const& sender = held[transfer.from];
  Tensor halo = Tensor::filled({get_dims(transfer.box), sender.tensor.shape.dtype});
  if (copy_overlap(sender.tensor, sender.piece.box, halo, transfer.box) != std::ssize(halo.values)) {
    return fault("task {} is to send {}, which it does not hold", transfer.from, transfer.box);
  }
  if (get_size_in_bytes(halo.shape) != transfer.bytes) {
    return fault("the halo {} does not have the {} bytes that are stated", transfer.box, transfer.bytes);
  }
  return halo;
}

Result<Tensors> call_evaluator(Task<Operator> const& task, Tensors const& reads, TaskContext& context,
                               RunOptions const& options) {
  if (options.task_evaluator) {
    return options.task_evaluator(task.local_op, reads, context);
  }
  auto const is_empty = [](Region const& region) { return get_num_elements(region) == 0; };
  // Only then is the task a query of its own, which `evaluate` accepts.
  bool const is_whole_query = task.exchanges.empty() &&
                              std::none_of(task.reads.begin(), task.reads.end(), is_empty) &&
                              std::none_of(task.outputs.begin(), task.outputs.end(),
                                           [&](Piece const& piece) { return is_empty(piece.box); });
  return is_whole_query || std::holds_alternative<CustomOperator>(task.local_op) ||
                 std::holds_alternative<OpaqueAttrs>(task.local_op)
             ? options.evaluator(task.local_op, reads)
             : evaluate_task(task.local_op, reads, context);
}

Checked<void> check_contribution(std::size_t task, Exchange const& exchange,
                                 std::optional<Rows> const& rows) {
  if (!rows) {
    return fault("task {} takes no part in the exchange of {}", task, exchange.name);
  }
  if (std::ssize(*rows) != count_rows(exchange) * count_numbers_in_row(exchange)) {
    return fault("task {} contributes {} numbers to {}, which has {} rows of {}", task, rows->size(),
                 exchange.name, count_rows(exchange), count_numbers_in_row(exchange));
  }
  if (std::int64_t const bytes = count_bytes(exchange); bytes != exchange.bytes) {
    return fault("task {} contributes {} bytes to {}, but states {}", task, bytes, exchange.name,
                 exchange.bytes);
  }
  return {};
}

class ForwardPass {
 public:
  ForwardPass(Schedule const& schedule, RunOptions const& options)
      : schedule_(schedule), options_(options), states_(schedule.tasks.size()) {}

  Checked<std::vector<TaskState>> run(std::span<Spread const> inputs) && {
    std::vector<Phase> const& phases = schedule_.phases.forward;
    bool const sends_halos = !phases.empty() && phases[0].kind == PhaseKind::HALO;
    for (int input = 0; input < std::ssize(inputs); ++input) {
      SHARDWISE_ASSIGN(Tensors reads, gather_reads(schedule_, input, inputs[input], sends_halos));
      for (std::size_t task = 0; task < states_.size(); ++task) {
        states_[task].reads.push_back(std::move(reads[task]));
      }
    }
    for (Phase const& phase : phases) {
      if (phase.kind == PhaseKind::REDUCE || phase.kind == PhaseKind::FINISH) {
        SHARDWISE_TRY(run_each_task());
      } else if (phase.kind == PhaseKind::COMBINE) {
        SHARDWISE_TRY(combine(phase.statistic));
      }
    }
    for (std::size_t task = 0; task < states_.size(); ++task) {
      if (phases.empty() || phases.back().kind != PhaseKind::FINISH ||
          states_[task].combined.size() != schedule_.tasks[task].exchanges.size()) {
        return fault("the phases leave task {} unfinished", task);
      }
    }
    return std::move(states_);
  }

 private:
  Checked<void> run_each_task() {
    for (std::size_t task = 0; task < states_.size(); ++task) {
      TaskState& state = states_[task];
      SHARDWISE_ASSIGN(state.result, run_task(schedule_, task, state.reads, state.combined, options_));
    }
    return {};
  }

  Checked<void> combine(int statistic) {
    SHARDWISE_ASSIGN(std::size_t const turn, find_turn(schedule_, statistic));
    std::vector<Exchange> exchanges;
    std::vector<Rows> rows;
    for (std::size_t task = 0; task < states_.size(); ++task) {
      if (states_[task].combined.size() != turn || states_[task].result.contributions.empty()) {
        return fault("the phases combine statistic {} out of turn", statistic);
      }
      exchanges.push_back(schedule_.tasks[task].exchanges[turn]);
      rows.push_back(states_[task].result.contributions[turn]);
    }
    SHARDWISE_TRY(combine_in_groups(exchanges, rows, options_.rounds_statistics));
    for (std::size_t task = 0; task < states_.size(); ++task) {
      states_[task].combined.push_back(std::move(rows[task]));
    }
    return {};
  }

  Schedule const& schedule_;
  RunOptions const& options_;
  std::vector<TaskState> states_;
};

}  // namespace

bool holds_exactly(Held const& held, Region const& region) {
  std::int64_t const count = get_num_elements(region);
  Dims const dims = get_dims(region);
  // Empty pieces are all alike, wherever they lie.
  return (count == 0 ? get_dims(held.piece.box) == dims : held.piece.box == region) &&
         held.tensor.shape.dims == dims && std::ssize(held.tensor.values) == count;
}

Checked<Tensors> gather_reads(Schedule const& schedule, int input, Spread const& held, bool sends_halos) {
  Tensors reads;
  // Marks what has arrived, since a halo that wraps may bring an element that is needed twice. A task
  // that reads just its own piece needs no marks.
  Tensors arrived(held.size());
  auto const receive = [&](std::size_t task, Tensor const& part, Region const& region) {
    Region const& wanted = schedule.tasks[task].reads[input];
    copy_overlap(part, region, reads[task], wanted);
    if (!arrived[task].values.empty()) {
      copy_overlap(Tensor::filled(part.shape, 1), region, arrived[task], wanted);
    }
  };
  for (std::size_t task = 0; task < held.size(); ++task) {
    Region const& wanted = schedule.tasks[task].reads[input];
    if (wanted == held[task].piece.box) {
      reads.push_back(held[task].tensor);
    } else {
      arrived[task] = reads.emplace_back(Tensor::filled({get_dims(wanted), held[task].tensor.shape.dtype}));
      receive(task, held[task].tensor, held[task].piece.box);
    }
  }
  for (HaloTransfer const& transfer : schedule.transfers) {
    if (sends_halos && transfer.input == input) {
      SHARDWISE_ASSIGN(Tensor const halo, take_halo(transfer, held));
      receive(transfer.to, halo, transfer.box);
    }
  }
  for (std::size_t task = 0; task < held.size(); ++task) {
    std::vector<double> const& marks = arrived[task].values;
    if (!schedule.tasks[task].is_idle() && std::find(marks.begin(), marks.end(), 0) != marks.end()) {
      return fault("task {} reads {}, but its piece and halo do not make that up", task,
                   schedule.tasks[task].reads[input]);
    }
  }
  return reads;
}

Checked<TaskResult> run_task(Schedule const& schedule, std::size_t task, Tensors const& reads,
                             std::span<Rows const> combined, RunOptions const& options) {
  Task<Operator> const& own = schedule.tasks[task];
  TaskContext context{schedule.signature, own, combined};
  TaskResult result;
  if (own.is_idle()) {
    for (int output = 0; output < std::ssize(own.outputs); ++output) {
      result.outputs.push_back({context.get_output_shape(output)});
    }
    for (Exchange const& exchange : own.exchanges) {
      context.combine(exchange.statistic, make_identity(exchange));
    }
  } else {
    Result<Tensors> made = call_evaluator(own, reads, context, options);
    if (!made || made->size() != own.outputs.size()) {
      return fault("task {} cannot run: {}", task,
                   made ? "it makes another number of outputs" : made.error().message());
    }
    result.outputs = *std::move(made);
    std::for_each(result.outputs.begin(), result.outputs.end(), wrap_all);
  }
  for (std::size_t turn = 0; turn < own.exchanges.size(); ++turn) {
    std::optional<Rows> const& rows = context.contributions()[turn];
    SHARDWISE_TRY(check_contribution(task, own.exchanges[turn], rows));
    result.contributions.push_back(rows.value_or(Rows{}));
  }
  return result;
}

Checked<std::size_t> find_turn(Schedule const& schedule, int statistic) {
  for (std::size_t turn = 0; turn < MAX_STATISTICS; ++turn) {
    if (std::all_of(schedule.tasks.begin(), schedule.tasks.end(), [&](Task<Operator> const& task) {
          return turn < task.exchanges.size() && task.exchanges[turn].statistic == statistic;
        })) {
      return turn;
    }
  }
  return fault("not every task exchanges statistic {}", statistic);
}

Checked<void> combine_in_groups(std::span<Exchange const> exchanges, std::vector<Rows>& by_task,
                                bool rounds) {
  std::map<std::int64_t, std::vector<std::size_t>> groups;
  for (std::size_t task = 0; task < exchanges.size(); ++task) {
    groups[exchanges[task].group].push_back(task);
  }
  for (auto const& [group, tasks] : groups) {
    Exchange const& first = exchanges[tasks[0]];
    std::vector<Rows> members;
    for (std::size_t const task : tasks) {
      Exchange const& own = exchanges[task];
      if (own.member != std::ssize(members) || own.group_size != std::ssize(tasks) ||
          by_task[task].size() != make_identity(first).size()) {
        return fault("task {} does not fit its group in the exchange of {}", task, own.name);
      }
      members.push_back(std::move(by_task[task]));
    }
    members = combine_members(first, std::move(members), rounds);
    for (std::size_t member = 0; member < tasks.size(); ++member) {
      by_task[tasks[member]] = std::move(members[member]);
    }
  }
  return {};
}

Checked<std::vector<TaskState>> run_forward_pass(Schedule const& schedule, std::span<Spread const> inputs,
                                                 RunOptions const& options) {
  SHARDWISE_TRY(check_holdings(schedule, inputs));
  return ForwardPass{schedule, options}.run(inputs);
}

}  // namespace shardwise::reference
