#pragma once

#include <shardwise/op-attrs/signature.h>

// The rules themselves, on signatures. Most callers want the operator-level functions in infer.h.

namespace shardwise {

using ParallelShapes = std::span<ParallelTensorShape const>;

/// Whether tasks may exchange halos before they compute.
enum class Halos : std::uint8_t { FORBID, ALLOW };

inline constexpr int MAX_GRID_AXES = MAX_FACTORS + MAX_LINEAR_SETS + 1;

/// An operator's tasks as a grid, with an axis for each factor, then one for each linear set, then one
/// for copies. Tasks are numbered through it in row-major order.
struct TaskGrid {
  InlineVector<std::int64_t, MAX_GRID_AXES> degrees;
  std::int64_t task_count = 1;
  IndexSet halo_factors;  ///< The windowed factors whose pieces read from other pieces.

  // Not defaulted, for the same reason as InlineVector's.
  TaskGrid() noexcept {}

  std::int64_t copies() const { return degrees.back(); }
  bool needs_halo() const { return !halo_factors.empty(); }
};

/// A query that was accepted.
struct Inference {
  Signature signature;
  TaskGrid grid;
};

/// `validate` for each input.
Status validate_inputs(ParallelShapes inputs);

/// Finds the one grid that valid `inputs` imply, or why there is none. `grid` must be new.
Status find_task_grid(Signature const& signature, ParallelShapes inputs, Halos halos, TaskGrid& grid);

/// Any input, including weights that the query left out.
ParallelTensorShape get_input_shape(Signature const& signature, TaskGrid const& grid, int index);
Result<ParallelTensorShape> get_output_shape(Signature const& signature, TaskGrid const& grid, int index);

std::vector<ParallelTensorShape> get_input_shapes(Signature const& signature, TaskGrid const& grid);
Result<std::vector<ParallelTensorShape>> get_output_shapes(Signature const& signature, TaskGrid const& grid);

/// The arithmetic operations of the busiest task. A multiply-add counts as two.
double get_operation_count(Signature const& signature, TaskGrid const& grid);

/// Answers a query into `inference`, which must be new. Every other query starts with this.
template <Described Attrs>
Status infer(Attrs const& attrs, ParallelShapes inputs, Halos halos, Inference& inference) {
  inference.signature.name = get_type_name(attrs);
  Status status = validate_inputs(inputs);
  if (status) {
    status = describe(attrs, inputs, inference.signature);
  }
  if (status) {
    status = find_task_grid(inference.signature, inputs, halos, inference.grid);
  }
  if (!status) {
    status.error().op = inference.signature.name;
  }
  return status;
}

}  // namespace shardwise
