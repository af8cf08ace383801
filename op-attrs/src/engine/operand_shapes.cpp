#include <shardwise/op-attrs/infer.h>

#include "engine/degree_change.h"
#include "engine/roles.h"
#include "engine/rules.h"
#include "tuned/results.h"

namespace shardwise {
namespace {

Status check_output_index(Signature const& signature, int index) {
  if (index < 0 || index >= signature.output_count()) [[unlikely]] {
    return blame(signature, refuse(Problem::NO_SUCH_INDEX, "output", index, signature.output_count()));
  }
  return {};
}

}  // namespace

ParallelTensorShape const InputShapes::MISSING{};

ParallelTensorShape get_operand_shape(Signature const& signature, TaskGrid const& grid, OperandRef ref) {
  ParallelTensorShape shape;
  rules::fill_shape(signature, grid, ref, shape);
  return shape;
}

ParallelTensorShape get_input_shape(Signature const& signature, TaskGrid const& grid, int index) {
  return get_operand_shape(signature, grid, {false, index});
}

void detail::make_output_shape(Signature const& signature, TaskGrid const& grid, int index,
                               Result<ParallelTensorShape>& result) {
  if (Status const exists = check_output_index(signature, index); !exists) [[unlikely]] {
    result.error() = exists.error();
    return;
  }
  rules::fill_shape(signature, grid, {true, index}, tuned::start_shape(result));
  if (signature.degree_change.target != DegreeChange::Target::NONE) [[unlikely]] {
    if (Status const changed = change_degree(signature, *result); !changed) {
      result = blame(signature, tl::unexpected{changed.error()});
    }
  }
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
