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

// These two refuse in the manner of `refuse_into`. The grid and the error must be new.

/// `validate` for each input.
bool validate_inputs(ParallelShapes inputs, ShapeError& error);

/// Finds the one grid that valid `inputs` imply, or why there is none.
bool find_task_grid(Signature const& signature, ParallelShapes inputs, Halos halos, TaskGrid& grid,
                    ShapeError& error);

/// Any input, including weights that the query left out.
ParallelTensorShape get_input_shape(Signature const& signature, TaskGrid const& grid, int index);
Result<ParallelTensorShape> get_output_shape(Signature const& signature, TaskGrid const& grid, int index);

std::vector<ParallelTensorShape> get_input_shapes(Signature const& signature, TaskGrid const& grid);
Result<std::vector<ParallelTensorShape>> get_output_shapes(Signature const& signature, TaskGrid const& grid);

/// The arithmetic operations of the busiest task. A multiply-add counts as two.
double get_operation_count(Signature const& signature, TaskGrid const& grid);

namespace detail {

template <Described Attrs>
[[gnu::always_inline]] inline bool infer_into(Attrs const& attrs, ParallelShapes inputs, Halos halos,
                                              Inference& inference, ShapeError& error) {
  inference.signature.name = get_type_name(attrs);
  if (validate_inputs(inputs, error)) {
    if (Status const described = describe(attrs, inputs, inference.signature); !described) [[unlikely]] {
      error = described.error();
    } else if (find_task_grid(inference.signature, inputs, halos, inference.grid, error)) {
      return true;
    }
  }
  error.op = inference.signature.name;
  return false;
}

/// `get_output_shape`, into a result that holds a new error so far.
void make_output_shape(Signature const& signature, TaskGrid const& grid, int index,
                       Result<ParallelTensorShape>& result);

}  // namespace detail

/// Answers a query into `inference`, which must be new. Every other query starts with this.
template <Described Attrs>
Status infer(Attrs const& attrs, ParallelShapes inputs, Halos halos, Inference& inference) {
  ShapeError error = detail::NEW_ERROR;
  return detail::infer_into(attrs, inputs, halos, inference, error) ? Status{} : tl::unexpected{error};
}

}  // namespace shardwise
