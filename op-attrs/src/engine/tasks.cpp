#include <shardwise/op-attrs/tasks.h>

#include "engine/cuts.h"
#include "engine/reads.h"
#include "engine/roles.h"

namespace shardwise {
namespace {

Piece get_piece(Signature const& signature, TaskGrid const& grid, GridPosition const& position,
                OperandRef ref) {
  Axes const& axes = get_operand(signature, ref).axes;
  Piece piece;
  SpreadLevels all;
  Dims indices = Dims::filled(axes.size(), 0);
  for (int axis = 0; axis < grid.degrees.size(); ++axis) {
    if (grid.degrees[axis] == 1) {
      continue;
    }
    SpreadLevels levels;
    spread_cut_into(signature, ref, axis, grid.get_cut(axis), levels);
    std::int64_t& uncut = is_partial_along(signature, ref, axis) ? piece.term : piece.copy;
    std::int64_t inner = grid.degrees[axis];
    for (auto const& [dim, level] : levels) {
      inner /= level.degree;
      std::int64_t& index = dim == NO_DIM ? uncut : indices[dim];
      index = index * level.degree + position[axis] / inner % level.degree;
      if (dim != NO_DIM) {
        all.push_back({dim, level});
      }
    }
  }
  for (int dim = 0; dim < axes.size(); ++dim) {
    std::int64_t const size = signature.size_of(axes[dim], ref.index);
    Cut const cut = get_dim_cut(all, dim);
    piece.box.push_back(get_piece_range(size, cut, indices[dim]));
    if (has_blocks(cut)) {
      piece.box.set_runs(dim, get_runs(size, cut, indices[dim]));
    }
  }
  return piece;
}

/// From the first tap of an axis's only window in `owned`, to its last.
Range get_tapped_range(Window const& window, Range owned) {
  Range const taps = get_taps_within(window, 0, owned);
  if (taps.empty()) {
    return {owned.end, owned.end};
  }
  return {window.start(0) + taps.begin * window.dilation,
          window.start(0) + (taps.end - 1) * window.dilation + 1};
}

/// Turns a piece into what its task's windows read.
void follow_windows(Signature const& signature, TaskGrid const& grid, GridPosition const& position,
                    Axes const& axes, Region& reads) {
  for (int dim = 0; dim < axes.size(); ++dim) {
    int const factor = axes[dim].factor;
    if (factor == NO_FACTOR || signature.factors[factor].window < 0 || grid.degrees[factor] == 1) {
      continue;
    }
    SlidingWindow const& sliding = signature.windows[signature.factors[factor].window];
    if (signature.factors[factor].kind != FactorKind::WINDOWED) {
      reads[dim] = get_tapped_range(sliding.window, reads[dim]);
      continue;
    }
    Range const outputs = get_piece_range(sliding.axes.output.size, grid.get_cut(factor), position[factor]);
    reads[dim] = get_needed_range(sliding, outputs);
    if (sliding.mapping == Mapping::WRAP) {
      reads.set_runs(dim, wrap_around(reads[dim], sliding.axes.input.size));
    }
  }
}

double count_blocks(TaskGrid const& grid) {
  double blocks = 1;
  for (PlacedLevel const& placed : grid.levels) {
    blocks += placed.level.blocks.count - 1;
  }
  return blocks;
}

}  // namespace

Region get_reads(Signature const& signature, TaskGrid const& grid, GridPosition const& position, int input) {
  Region reads = get_piece(signature, grid, position, {false, input}).box;
  follow_windows(signature, grid, position, signature.input_at(input).axes, reads);
  return reads;
}

bool TaskPieces::is_idle() const {
  return std::all_of(outputs.begin(), outputs.end(),
                     [](Piece const& piece) { return get_num_elements(piece.box) == 0; });
}

Result<TaskPieces> get_task_pieces(Signature const& signature, TaskGrid const& grid, std::int64_t index) {
  SHARDWISE_TRY(require_no_communication(signature, "independent tasks"));
  if (index < 0 || index >= grid.task_count) {
    return blame(signature, refuse(Problem::NO_SUCH_INDEX, "task", index, grid.task_count));
  }
  GridPosition const position = unravel(index, grid.degrees);
  TaskPieces task;
  task.inputs.reserve(signature.input_count());
  task.reads.reserve(signature.input_count());
  for (int input = 0; input < signature.input_count(); ++input) {
    task.inputs.push_back(get_piece(signature, grid, position, {false, input}));
    task.reads.push_back(task.inputs.back().box);
  }
  for (int output = 0; output < signature.output_count(); ++output) {
    task.outputs.push_back(get_piece(signature, grid, position, {true, output}));
  }
  for (int input = 0; !signature.windows.empty() && input < signature.input_count() && !task.is_idle();
       ++input) {
    follow_windows(signature, grid, position, signature.input_at(input).axes, task.reads[input]);
  }
  SHARDWISE_ASSIGN(ExchangeList const exchanges, get_exchanges(signature, grid, index));
  task.exchanges.assign(exchanges.begin(), exchanges.end());
  return task;
}

std::vector<TensorShape> get_local_shapes(Signature const& signature, TaskPieces const& task) {
  std::vector<TensorShape> shapes(task.reads.size());
  for (int index = 0; index < signature.input_count(); ++index) {
    shapes[index] = {get_dims(task.reads[index]), signature.input_at(index).dtype};
  }
  return shapes;
}

Status check_tasks_can_be_listed(Signature const& signature, TaskGrid const& grid) {
  if (grid.task_count > MAX_LISTED_TASKS) {
    return blame(signature, refuse(Problem::OVER_LIMIT, "the number of tasks", MAX_LISTED_TASKS));
  }
  if (static_cast<double>(grid.task_count * (signature.input_count() + signature.output_count())) *
          count_blocks(grid) >
      MAX_LISTED_PIECES) {
    return blame(signature, refuse(Problem::OVER_LIMIT, "the number of pieces", MAX_LISTED_PIECES));
  }
  return {};
}

}  // namespace shardwise
