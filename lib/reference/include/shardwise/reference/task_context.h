#pragma once

#include <shardwise/reference/evaluate.h>

namespace shardwise::reference {

/// A statistic: its rows one after another, each with the numbers that its `Combination` lists. Where those
/// are values and positions, all of a row's values come first.
using Rows = std::vector<double>;

/// The position of a row's unused places in a `LARGEST` or `SMALLEST` statistic.
inline constexpr double NO_POSITION = -1;

/// What a local operator knows of its task, and its only way to the other tasks.
///
/// A task is run once for each of its phases, so it must do the same each time.
class TaskContext {
 public:
  /// `combined` has the results of the task's first few exchanges. All three must outlive this.
  TaskContext(Signature const& signature, TaskPieces const& pieces, std::span<Rows const> combined = {})
      : signature_(&signature),
        pieces_(&pieces),
        combined_(combined),
        contributions_(pieces.exchanges.size()) {}

  TaskPieces const& pieces() const { return *pieces_; }
  Dims get_whole_dims(int input) const;
  /// That of the task's piece.
  TensorShape get_output_shape(int output) const;

  /// Null where nothing that the statistic is taken over is split.
  Exchange const* find_exchange(int statistic) const;

  /// Contributes to one of `Signature::statistics`, and gives the group's result. Without an exchange that is
  /// the contribution itself, or zeros for a prefix or a suffix.
  Rows combine(int statistic, Rows contribution);

  /// For each exchange, what the task has contributed, if anything.
  std::vector<std::optional<Rows>> const& contributions() const { return contributions_; }

 private:
  Signature const* signature_;
  TaskPieces const* pieces_;
  std::span<Rows const> combined_;
  std::vector<std::optional<Rows>> contributions_;
};

/// Runs a task's local operator on its reads, which may be empty. Unlike `evaluate`, it trusts that the
/// operator and the shapes are those of the task.
Result<Tensors> evaluate_task(Operator const& op, std::span<Tensor const> inputs, TaskContext& task);

/// Stands in for `evaluate_task` where a custom operator has exchanges, or needs to know its pieces.
using TaskEvaluator = std::function<Result<Tensors>(Operator const&, std::span<Tensor const>, TaskContext&)>;

}  // namespace shardwise::reference
