#pragma once

#include <shardwise/reference/pieces.h>

namespace shardwise::reference {

template <typename... Args>
tl::unexpected<Error> fault(fmt::format_string<Args...> format, Args&&... args) {
  return failure(ErrorCode::FAILED, fmt::format(format, std::forward<Args>(args)...));
}

/// What one run of a task's local operator gives.
struct TaskResult {
  std::vector<Rows> contributions;  ///< For each exchange.
  Tensors outputs;
};

/// What a task has after the forward pass.
struct TaskState {
  Tensors reads;
  std::vector<Rows> combined;  ///< For each exchange.
  TaskResult result;
};

bool holds_exactly(Held const& held, Region const& region);

/// What each task's local operator takes of one input: its own piece, and what it is sent.
Checked<Tensors> gather_reads(Schedule const& schedule, int input, Spread const& held, bool sends_halos);

/// Runs one task alone, given the results of its first few exchanges.
Checked<TaskResult> run_task(Schedule const& schedule, std::size_t task, Tensors const& reads,
                             std::span<Rows const> combined, RunOptions const& options);

/// Where in each task's exchanges the statistic is.
Checked<std::size_t> find_turn(Schedule const& schedule, int statistic);

/// Replaces each task's rows by what it gets from its group. `exchanges` has each task's view of the
/// exchange.
Checked<void> combine_in_groups(std::span<Exchange const> exchanges, std::vector<Rows>& by_task, bool rounds);

Checked<std::vector<TaskState>> run_forward_pass(Schedule const& schedule, std::span<Spread const> inputs,
                                                 RunOptions const& options);

}  // namespace shardwise::reference
