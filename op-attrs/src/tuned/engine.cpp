// The three calls that every query makes. Each is compiled with the rules inlined, whose steps are so small
// that calling them would cost as much again. They refuse into an error that is already in place, for the
// same reason.
// Without `hot`, GCC takes whatever follows many refusals to be rare, and compiles it for size.

#include "engine/degree_change.h"
#include "engine/rules.h"
#include "tuned/results.h"

namespace shardwise {

[[gnu::flatten, gnu::hot]] bool validate_inputs(ParallelShapes inputs, Allowances allowances,
                                                ShapeError& error) {
  for (int index = 0; index < std::ssize(inputs); ++index) {
    if (!check_shape(inputs[index], index, allowances, error)) {
      return false;
    }
  }
  return true;
}

[[gnu::flatten, gnu::hot]] bool find_task_grid(Signature const& signature, ParallelShapes inputs,
                                               Allowances allowances, TaskGrid& grid, ShapeError& error) {
  grid.may_empty_a_piece = allowances.any_cut && signature.degree_change.target != DegreeChange::Target::NONE;
  return rules::GridFinder{signature, inputs, allowances, grid, error}.find();
}

[[gnu::flatten, gnu::hot]] void detail::make_output_shape(Signature const& signature, TaskGrid const& grid,
                                                          int index, Result<ParallelTensorShape>& result) {
  if (Status const exists = check_output_index(signature, index); !exists) [[unlikely]] {
    result.error() = exists.error();
    return;
  }
  rules::fill_shape(signature, grid, {true, index}, tuned::start_shape(result));
  if (signature.degree_change.target != DegreeChange::Target::NONE) [[unlikely]] {
    if (Status const changed = change_degree(signature, grid, *result); !changed) {
      result = blame(signature, tl::unexpected{changed.error()});
    }
  }
}

}  // namespace shardwise
