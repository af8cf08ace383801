#pragma once

#include <shardwise/op-attrs/infer.h>
#include <shardwise/op-attrs/mesh_layout.h>

namespace shardwise {

/// Listing stops with `too_large` once the candidates tried, times the operands of each, pass this.
inline constexpr std::int64_t MAX_LISTED_SHAPES = std::int64_t{1} << 19;

/// One way to run an operator.
struct Parallelization {
  std::vector<ParallelTensorShape> inputs;  ///< Weights included.
  std::vector<ParallelTensorShape> outputs;
  TaskGrid grid;
};

/// The shapes that `degrees`, one for each axis of the task grid, give the operands, if the rules accept
/// them.
Result<Parallelization> get_parallelization(Signature const& signature, std::span<std::int64_t const> degrees,
                                            Halos halos);

Result<std::vector<Parallelization>> get_valid_parallelizations(Signature const& signature,
                                                                std::int64_t task_count, Halos halos);

/// Every valid way to run as `task_count` tasks. Splits of earlier factors come first, and plain copies last.
template <Described Attrs>
Result<std::vector<Parallelization>> get_valid_parallelizations(Attrs const& attrs,
                                                                std::span<TensorShape const> inputs,
                                                                std::int64_t task_count,
                                                                Halos halos = Halos::FORBID) {
  SHARDWISE_ASSIGN(Signature const signature, get_signature(attrs, inputs));
  return get_valid_parallelizations(signature, task_count, halos);
}

/// A factor's name, `sum(x)` for the linear set that starts with `x`, or `copy`.
std::string get_grid_axis_name(Signature const& signature, int grid_axis);

/// Names what is split: `batch/4 height/2`, `sum(x)/2`, `copy/8`, or `whole`.
std::string to_string(Signature const& signature, TaskGrid const& grid);

}  // namespace shardwise
