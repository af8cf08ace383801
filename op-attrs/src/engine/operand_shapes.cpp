#include <shardwise/op-attrs/infer.h>

#include "engine/roles.h"
#include "engine/rules.h"

namespace shardwise {

ParallelTensorShape const InputShapes::MISSING{};

ParallelTensorShape get_operand_shape(Signature const& signature, TaskGrid const& grid, OperandRef ref) {
  ParallelTensorShape shape;
  rules::fill_shape(signature, grid, ref, shape);
  return shape;
}

ParallelTensorShape get_input_shape(Signature const& signature, TaskGrid const& grid, int index) {
  return get_operand_shape(signature, grid, {false, index});
}

Allowances get_needed_allowances(Signature const& signature, TaskGrid const& grid) {
  Allowances needed{grid.needs_halo(), grid.needs_exchange(), false};
  std::vector<ParallelTensorShape> const inputs = get_input_shapes(signature, grid);
  TaskGrid again;
  ShapeError error;
  needed.any_cut = !validate_inputs(inputs, needed, error) ||
                   !find_task_grid(signature, inputs, needed, again, error) ||
                   !get_output_shape(signature, again, 0);
  return needed;
}

Result<ParallelTensorShape> get_output_shape(Signature const& signature, TaskGrid const& grid, int index) {
  Result<ParallelTensorShape> result{tl::unexpect, detail::NEW_ERROR};
  detail::make_output_shape(signature, grid, index, result);
  return result;
}

std::vector<ParallelTensorShape> get_input_shapes(Signature const& signature, TaskGrid const& grid) {
  std::vector<ParallelTensorShape> shapes(static_cast<std::size_t>(signature.input_count()));
  for (int index = 0; index < signature.input_count(); ++index) {
    rules::fill_shape(signature, grid, {false, index}, shapes[index]);
  }
  return shapes;
}

Result<std::vector<ParallelTensorShape>> get_output_shapes(Signature const& signature, TaskGrid const& grid) {
  std::vector<ParallelTensorShape> shapes(static_cast<std::size_t>(signature.output_count()));
  for (int index = 0; index < signature.output_count(); ++index) {
    SHARDWISE_ASSIGN(shapes[index], get_output_shape(signature, grid, index));
  }
  return shapes;
}

Result<TensorShape> detail::get_whole_output(Signature const& signature, int index) {
  SHARDWISE_TRY(check_output_index(signature, index));
  Operand const& output = signature.output_at(index);
  return TensorShape{output.axes.map([&](Axis axis) { return signature.size_of(axis, index); }),
                     output.dtype};
}

std::vector<ParallelTensorShape> lift_to_parallel(std::span<TensorShape const> shapes) {
  std::vector<ParallelTensorShape> lifted;
  lifted.reserve(shapes.size());
  for (TensorShape const& shape : shapes) {
    lifted.push_back(lift_to_parallel(shape));
  }
  return lifted;
}

Result<GradientShapes> get_gradient_shapes(Signature const& signature, TaskGrid const& grid) {
  GradientShapes shapes{get_input_shapes(signature, grid), {}};
  SHARDWISE_ASSIGN(shapes.outputs, get_output_shapes(signature, grid));
  for (std::vector<ParallelTensorShape>* side : {&shapes.inputs, &shapes.outputs}) {
    std::transform(side->begin(), side->end(), side->begin(), get_gradient_shape);
  }
  return shapes;
}

}  // namespace shardwise
