#include "engine/splits.h"

#include "engine/roles.h"

namespace shardwise {
namespace {

/// The length of the pieces that `degree` makes of a flattened run, or 0 if they are not all of one length
/// but for the very last.
std::int64_t get_run_piece_length(Axes const& axes, int factor, std::int64_t degree) {
  std::int64_t length = 1;
  std::int64_t pieces = 1;
  for (int dim = 0; dim < axes.size(); ++dim) {
    if (axes[dim].factor != factor) {
      continue;
    }
    std::int64_t const size = axes[dim].size;
    std::int64_t const dim_degree = get_degree_in_run(axes, dim, degree);
    if (!splits_into(size, dim_degree) || (pieces > 1 && size % dim_degree != 0)) {
      return 0;
    }
    length *= ceil_div(size, dim_degree);
    pieces *= dim_degree;
  }
  return pieces == degree ? length : 0;
}

}  // namespace

bool check_group_split(Signature const& signature, int factor, std::int64_t degree, ShapeError& error) {
  Factor const& groups = signature.factors[factor];
  auto const check = [&](Operand const& operand, int index) {
    int const dim = find_dim(operand.axes, factor);
    if (dim < 0) {
      return true;
    }
    std::int64_t const size = operand.axes[dim].size;
    if (splits_into(groups.size, degree) &&
        ceil_div(size, degree) == ceil_div(groups.size, degree) * (size / groups.size)) {
      return true;
    }
    return refuse_into(error, {operand.name, index, dim}, Problem::CUTS_INSIDE_GROUP, groups.name, size,
                       degree, groups.size);
  };
  for (int index = 0; index < signature.inputs.size(); ++index) {
    if (!check(signature.inputs[index], index)) [[unlikely]] {
      return false;
    }
  }
  for (Operand const& output : signature.outputs) {
    if (!check(output, -1)) [[unlikely]] {
      return false;
    }
  }
  return true;
}

std::int64_t get_degree_in_run(Axes const& axes, int dim, std::int64_t degree) {
  for (int outer = 0; outer < dim && degree > 1; ++outer) {
    if (axes[outer].factor == axes[dim].factor) {
      degree = std::max<std::int64_t>(degree / axes[outer].size, 1);
    }
  }
  return std::min(degree, axes[dim].size);
}

bool check_flattened_split(Signature const& signature, int factor, std::int64_t degree,
                           ParallelTensorShape const& input, ShapeError& error) {
  Axes const& axes = signature.inputs[0].axes;
  std::int64_t const length = get_run_piece_length(axes, factor, degree);
  bool lines_up = length > 0 && length == get_run_piece_length(signature.outputs[0].axes, factor, degree);
  int innermost_cut = -1;
  for (int dim = 0; dim < axes.size(); ++dim) {
    if (axes[dim].factor == factor) {
      lines_up = lines_up && input.dims[dim].degree == get_degree_in_run(axes, dim, degree);
      innermost_cut = input.dims[dim].degree > 1 ? dim : innermost_cut;
    }
  }
  if (!lines_up) {
    return refuse_into(error, {signature.inputs[0].name, 0, innermost_cut}, Problem::CUTS_DO_NOT_LINE_UP, {},
                       degree);
  }
  return true;
}

}  // namespace shardwise
