#pragma once

#include <shardwise/op-attrs/infer.h>
#include <shardwise/op-attrs/mesh_layout.h>

namespace shardwise {

/// Listing layouts stops with `too_large` once their number, times the operands of each, passes this.
inline constexpr std::int64_t MAX_LISTED_SHAPES = std::int64_t{1} << 19;

/// One way to run an operator.
struct Parallelization {
  std::vector<ParallelTensorShape> inputs;  ///< Weights included.
  std::vector<ParallelTensorShape> outputs;
  TaskGrid grid;

  auto operator<=>(Parallelization const&) const = default;
  static constexpr auto fields() {
    using A = Parallelization;
    return std::tuple{required("inputs", &A::inputs), required("outputs", &A::outputs),
                      required("grid", &A::grid)};
  }
};

/// The shapes that `degrees`, one for each axis of the task grid, give the operands, if the rules accept
/// them.
Result<Parallelization> get_parallelization(Signature const& signature, std::span<std::int64_t const> degrees,
                                            Allowances allowances);

/// The same, with the factors in `levels` cut so. The result's grid has them simplified.
Result<Parallelization> get_parallelization(Signature const& signature, std::span<std::int64_t const> degrees,
                                            PlacedLevels const& levels, Allowances allowances);

/// The blocks in which the operator itself suggests cutting a factor, besides none: those that make an inner
/// dimension of a flattened run plain, and a few that balance a band's work.
std::vector<Blocks> get_block_choices(Signature const& signature, int factor);

Result<std::vector<Parallelization>> get_valid_parallelizations(Signature const& signature,
                                                                std::int64_t task_count,
                                                                Allowances allowances = {});

/// Every valid way to run as `task_count` tasks. Splits of earlier factors come first, and plain copies last.
/// Cuts have one level. With `Cuts::ANY` they may have empty pieces, or the blocks of `get_block_choices`;
/// a factor of size 1 is still left whole. A list that is too long to hold is refused: see
/// parallelization_view.h.
template <Described Attrs>
Result<std::vector<Parallelization>> get_valid_parallelizations(Attrs const& attrs,
                                                                std::span<TensorShape const> inputs,
                                                                std::int64_t task_count,
                                                                Allowances allowances = {}) {
  SHARDWISE_ASSIGN(Signature const signature, get_signature(attrs, inputs));
  return get_valid_parallelizations(signature, task_count, allowances);
}

SHARDWISE_TAKES_SHAPES_ONE_BY_ONE(get_valid_parallelizations)

/// A factor's name, `sum(x)` for the linear set that `x` leads, or `copy`.
std::string get_grid_axis_name(Signature const& signature, int grid_axis);

/// Names what is split: `batch/4 height/2`, `sum(x)/2`, `copy/8`, or `whole`.
std::string to_string(Signature const& signature, TaskGrid const& grid);

}  // namespace shardwise
