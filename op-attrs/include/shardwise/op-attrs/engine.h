#pragma once

#include <shardwise/op-attrs/signature.h>

// The rules themselves, on signatures. Most callers want the operator-level functions in infer.h.

namespace shardwise {

using ParallelShapes = std::span<ParallelTensorShape const>;

inline constexpr int MAX_GRID_AXES = MAX_FACTORS + MAX_LINEAR_SETS + 1;

/// An operator's tasks as a grid, with an axis for each factor, then one for each linear set, then one
/// for copies. Tasks are numbered through it in row-major order.
struct TaskGrid {
  InlineVector<std::int64_t, MAX_GRID_AXES> degrees;
  std::int64_t task_count = 1;
  IndexSet halo_factors;           ///< The windowed factors whose pieces read from other pieces.
  IndexSet exchanged_factors;      ///< The split factors that a statistic is taken over.
  PlacedLevels levels;             ///< For the factors whose cut is not plain.
  bool may_empty_a_piece = false;  ///< Of a parallel operator, whose output the degrees do not settle.

  // Not defaulted, for the same reason as InlineVector's.
  TaskGrid() noexcept {}

  std::int64_t copies() const { return degrees.back(); }
  bool needs_halo() const { return !halo_factors.empty(); }
  bool needs_exchange() const { return !exchanged_factors.empty(); }
  /// A flattened factor's cut is that of its whole run, and a parted one's that of each part.
  Cut get_cut(int factor) const { return find_cut(levels, factor, degrees[factor]); }

  auto operator<=>(TaskGrid const&) const = default;
  static constexpr auto fields() {
    using A = TaskGrid;
    return std::tuple{required("degrees", &A::degrees),
                      required("task_count", &A::task_count),
                      defaulted("halo_factors", &A::halo_factors),
                      defaulted("exchanged_factors", &A::exchanged_factors),
                      defaulted("levels", &A::levels),
                      defaulted("may_empty_a_piece", &A::may_empty_a_piece)};
  }
};

/// A query that was accepted.
struct Inference {
  Signature signature;
  TaskGrid grid;

  auto operator<=>(Inference const&) const = default;
  static constexpr auto fields() {
    return std::tuple{required("signature", &Inference::signature), required("grid", &Inference::grid)};
  }
};

// These two refuse in the manner of `refuse_into`. The grid and the error must be new.

/// `validate` for each input.
bool validate_inputs(ParallelShapes inputs, Allowances allowances, ShapeError& error);

/// Finds the one grid that valid `inputs` imply, or why there is none.
bool find_task_grid(Signature const& signature, ParallelShapes inputs, Allowances allowances, TaskGrid& grid,
                    ShapeError& error);

/// The least that a query has to allow for this grid.
Allowances get_needed_allowances(Signature const& signature, TaskGrid const& grid);

/// An input or an output of a signature.
struct OperandRef {
  bool is_output = false;
  int index = 0;

  auto operator<=>(OperandRef const&) const = default;
  static constexpr auto fields() {
    return std::tuple{required("is_output", &OperandRef::is_output), required("index", &OperandRef::index)};
  }
};

/// The `dim` of a level that cuts nothing of an operand: its pieces are copies, or terms.
inline constexpr int NO_DIM = -1;

using SpreadLevels = InlineVector<PlacedLevel, 2 * MAX_CUT_LEVELS + MAX_RANK>;

/// Where the levels of a factor's cut fall in an operand, in their order; nothing if its pieces cannot be had
/// by cutting the operand. A level may become several, whose degrees multiply to its own: 6 pieces of a run
/// `[2, 12]` are `[2/2, 12/3]`, and 4 pieces of the heads are 2 key heads, each in 2 copies.
std::optional<SpreadLevels> spread_cut(Signature const& signature, OperandRef operand, int factor,
                                       Cut const& cut);

/// Any input, including weights that the query left out. A query with these inputs has this grid again, so a
/// cut stays nested where that matters to another operand, as `12/2/2` does to an output of `10/2/2`.
ParallelTensorShape get_input_shape(Signature const& signature, TaskGrid const& grid, int index);
Result<ParallelTensorShape> get_output_shape(Signature const& signature, TaskGrid const& grid, int index);

std::vector<ParallelTensorShape> get_input_shapes(Signature const& signature, TaskGrid const& grid);
Result<std::vector<ParallelTensorShape>> get_output_shapes(Signature const& signature, TaskGrid const& grid);

/// The arithmetic operations of the busiest task. A multiply-add counts as two.
double get_operation_count(Signature const& signature, TaskGrid const& grid);
/// Those of one task of the grid.
double get_operation_count(Signature const& signature, TaskGrid const& grid, std::int64_t task);

namespace detail {

template <Described Attrs>
bool infer_into(Attrs const& attrs, ParallelShapes inputs, Allowances allowances, Inference& inference,
                ShapeError& error) {
  inference.signature.name = get_type_name(attrs);
  if (validate_inputs(inputs, allowances, error)) {
    if (Status const described = describe(attrs, inputs, inference.signature); !described) [[unlikely]] {
      error = described.error();
    } else if (find_task_grid(inference.signature, inputs, allowances, inference.grid, error)) {
      return true;
    }
  }
  error.op = inference.signature.name;
  return false;
}

/// `get_output_shape`, into a result that holds a new error so far.
void make_output_shape(Signature const& signature, TaskGrid const& grid, int index,
                       Result<ParallelTensorShape>& result);

template <Described Attrs>
void infer_output(Attrs const& attrs, ParallelShapes inputs, Allowances allowances, int index,
                  Result<ParallelTensorShape>& result) {
  Inference inference;
  if (infer_into(attrs, inputs, allowances, inference, result.error())) {
    make_output_shape(inference.signature, inference.grid, index, result);
  }
}

}  // namespace detail

/// Answers a query into `inference`, which must be new. Every other query starts with this.
template <Described Attrs>
Status infer(Attrs const& attrs, ParallelShapes inputs, Allowances allowances, Inference& inference) {
  ShapeError error = detail::NEW_ERROR;
  return detail::infer_into(attrs, inputs, allowances, inference, error) ? Status{} : tl::unexpected{error};
}

}  // namespace shardwise
