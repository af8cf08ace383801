#include "engine/rules.h"

namespace shardwise {

[[gnu::flatten]] bool validate_inputs(ParallelShapes inputs, ShapeError& error) {
  return rules::for_all(static_cast<int>(inputs.size()),
                        [&](int index) { return check_shape(inputs[index], index, error); });
}

[[gnu::flatten]] bool find_task_grid(Signature const& signature, ParallelShapes inputs, Halos halos,
                                     TaskGrid& grid, ShapeError& error) {
  return rules::GridFinder<rules::AnyOutline>{signature, inputs, grid, error}.find(halos);
}

}  // namespace shardwise
