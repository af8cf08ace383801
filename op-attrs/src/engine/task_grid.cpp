#include "engine/degree_change.h"
#include "engine/rules.h"

namespace shardwise {
namespace {

bool check_degree_change(Signature const& signature, ParallelTensorShape shape, Allowances allowances,
                         ShapeError& error) {
  if (Status const changed = change_degree(signature, shape); !changed) {
    error = changed.error();
    return false;
  }
  return allowances.any_cut || check_no_piece_is_empty(shape, {"the output"}, error);
}

}  // namespace

bool validate_inputs(ParallelShapes inputs, Allowances allowances, ShapeError& error) {
  for (int index = 0; index < std::ssize(inputs); ++index) {
    if (!check_shape(inputs[index], index, allowances, error)) {
      return false;
    }
  }
  return true;
}

bool find_task_grid(Signature const& signature, ParallelShapes inputs, Allowances allowances, TaskGrid& grid,
                    ShapeError& error) {
  return rules::GridFinder{signature, inputs, allowances, grid, error}.find() &&
         (signature.degree_change.target == DegreeChange::Target::NONE ||
          check_degree_change(signature, inputs[0], allowances, error));
}

Allowances get_needed_allowances(Signature const& signature, TaskGrid const& grid) {
  Allowances needed{grid.needs_halo(), grid.needs_exchange(), false};
  std::vector<ParallelTensorShape> const inputs = get_input_shapes(signature, grid);
  TaskGrid again;
  ShapeError error;
  needed.any_cut =
      !validate_inputs(inputs, needed, error) || !find_task_grid(signature, inputs, needed, again, error);
  return needed;
}

}  // namespace shardwise
