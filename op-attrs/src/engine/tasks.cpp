#include <shardwise/op-attrs/tasks.h>

#include "engine/roles.h"

namespace shardwise {
namespace {

Piece get_piece(Signature const& signature, TaskGrid const& grid, GridPosition position, OperandRef ref) {
  Operand const& operand = get_operand(signature, ref);
  Piece piece;
  for (int axis = 0; axis < grid.degrees.size(); ++axis) {
    if (!indexes(axis, operand)) {
      std::int64_t& index = is_partial_along(signature, ref, axis) ? piece.term : piece.copy;
      index = index * grid.degrees[axis] + position[axis];
    }
  }
  // Innermost first, because a flattened factor spreads its position over several dimensions.
  ParallelTensorShape const shape = get_operand_shape(signature, grid, ref);
  piece.box.assign(shape.rank(), {0, 1});
  for (int dim = shape.rank() - 1; dim >= 0; --dim) {
    if (int const factor = operand.axes[dim].factor; factor != NO_FACTOR) {
      auto const [size, degree] = shape.dims[dim];
      piece.box[dim] = get_piece_range(size, degree, position[factor] % degree);
      position[factor] /= degree;
    }
  }
  return piece;
}

}  // namespace

Result<TaskPieces> get_task_pieces(Signature const& signature, TaskGrid const& grid, std::int64_t index) {
  SHARDWISE_TRY(require_no_communication(signature, "independent tasks"));
  if (index < 0 || index >= grid.task_count) {
    return blame(signature, refuse(Problem::NO_SUCH_INDEX, "task", index, grid.task_count));
  }
  GridPosition const position = unravel(index, grid.degrees);
  TaskPieces task;
  for (int input = 0; input < signature.input_count(); ++input) {
    task.inputs.push_back(get_piece(signature, grid, position, {false, input}));
    task.reads.push_back(task.inputs.back().box);
  }
  for (int output = 0; output < signature.output_count(); ++output) {
    task.outputs.push_back(get_piece(signature, grid, position, {true, output}));
  }
  Axes const& axes = signature.inputs[0].axes;
  for (int dim = 0; dim < axes.size(); ++dim) {
    int const factor = axes[dim].factor;
    if (factor != NO_FACTOR && signature.factors[factor].kind == FactorKind::WINDOWED &&
        grid.degrees[factor] > 1) {
      SlidingWindow const& sliding = signature.windows[signature.factors[factor].window];
      Range const outputs = get_piece_range(sliding.axes.output.size, grid.degrees[factor], position[factor]);
      task.reads[0][dim] = get_needed_range(sliding.window, sliding.axes.input.size, outputs);
    }
  }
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
  if (grid.task_count * (signature.input_count() + signature.output_count()) > MAX_LISTED_PIECES) {
    return blame(signature, refuse(Problem::OVER_LIMIT, "the number of pieces", MAX_LISTED_PIECES));
  }
  return {};
}

}  // namespace shardwise
