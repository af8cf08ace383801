#pragma once

#include <shardwise/op-attrs/exchange.h>

namespace shardwise {

/// The most tasks that are ever listed, by `get_tasks` or in a halo plan.
inline constexpr std::int64_t MAX_LISTED_TASKS = std::int64_t{1} << 16;
/// The most pieces that `get_tasks` lists: tasks times operands, with a piece in blocks counted once for
/// each.
inline constexpr std::int64_t MAX_LISTED_PIECES = std::int64_t{1} << 20;

/// One piece of a parallel tensor: which slice, of which term, in which copy.
struct Piece {
  Region box{};
  std::int64_t term = 0;
  std::int64_t copy = 0;

  auto operator<=>(Piece const&) const = default;
  static constexpr auto fields() {
    return std::tuple{required("box", &Piece::box), required("term", &Piece::term),
                      required("copy", &Piece::copy)};
  }
};

/// What one task holds, reads and makes, in the coordinates of the whole tensors.
struct TaskPieces {
  std::vector<Piece> inputs;  ///< Weights included.
  /// What the local operator takes of each input: the piece, or along a split window exactly the needed
  /// range, which may crop the piece or reach into its halo. Where that wraps around it is broken, and may
  /// hold an element twice.
  std::vector<Region> reads;
  std::vector<Piece> outputs;
  std::vector<Exchange> exchanges;

  /// With only empty outputs, it does nothing but send its halos and take part in its exchanges.
  bool is_idle() const;

  auto operator<=>(TaskPieces const&) const = default;
  static constexpr auto fields() {
    using A = TaskPieces;
    return std::tuple{required("inputs", &A::inputs), required("reads", &A::reads),
                      required("outputs", &A::outputs), defaulted("exchanges", &A::exchanges)};
  }
};

/// Running `local_op` on the `reads` gives the `outputs`. Under `Cuts::ANY` a read, or one of several
/// outputs, may be empty: an attribute that counts it is then 0, which no query takes, and a sum over nothing
/// is 0. With `exchanges`, the operator takes its statistics from the group instead of from the piece alone,
/// and positions along the exchanged dimensions from `reads`. An idle task keeps the whole's operator, and
/// does not run it.
template <typename Attrs>
struct Task : TaskPieces {
  Attrs local_op;

  auto operator<=>(Task const&) const = default;
  static constexpr auto fields() {
    return std::tuple_cat(TaskPieces::fields(), std::tuple{required("local_op", &Task::local_op)});
  }
};

Result<TaskPieces> get_task_pieces(Signature const& signature, TaskGrid const& grid, std::int64_t index);

/// The shapes of a task's `reads`, which are the inputs of its local operator.
std::vector<TensorShape> get_local_shapes(Signature const& signature, TaskPieces const& task);

/// An operator that needs other attributes on a piece than on the whole overloads this.
template <typename Attrs>
Attrs get_local_operator(Attrs const& attrs, InputShapes /*whole*/, TaskPieces const& /*task*/) {
  return attrs;
}

template <Described Attrs>
Result<Task<Attrs>> get_task(Attrs const& attrs, ParallelShapes inputs, Inference const& inference,
                             std::int64_t index) {
  SHARDWISE_ASSIGN(TaskPieces pieces, get_task_pieces(inference.signature, inference.grid, index));
  Attrs local_op = pieces.is_idle() ? attrs : get_local_operator(attrs, InputShapes{inputs}, pieces);
  return Task<Attrs>{std::move(pieces), std::move(local_op)};
}

/// One task, at a cost that does not depend on how many there are.
template <Described Attrs>
Result<Task<Attrs>> get_task(Attrs const& attrs, ParallelShapes inputs, std::int64_t index,
                             Allowances allowances = {}) {
  Inference inference;
  SHARDWISE_TRY(infer(attrs, inputs, allowances, inference));
  return get_task(attrs, inputs, inference, index);
}

Status check_tasks_can_be_listed(Signature const& signature, TaskGrid const& grid);

template <Described Attrs>
Result<std::vector<Task<Attrs>>> get_tasks(Attrs const& attrs, ParallelShapes inputs,
                                           Allowances allowances = {}) {
  Inference inference;
  SHARDWISE_TRY(infer(attrs, inputs, allowances, inference));
  SHARDWISE_TRY(check_tasks_can_be_listed(inference.signature, inference.grid));
  std::vector<Task<Attrs>> tasks;
  for (std::int64_t index = 0; index < inference.grid.task_count; ++index) {
    SHARDWISE_ASSIGN(Task<Attrs> task, get_task(attrs, inputs, inference, index));
    tasks.push_back(std::move(task));
  }
  return tasks;
}

SHARDWISE_TAKES_ANY_SHAPES(get_task)
SHARDWISE_TAKES_ANY_SHAPES(get_tasks)

}  // namespace shardwise
