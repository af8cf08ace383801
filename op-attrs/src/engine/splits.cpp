#include "engine/splits.h"

#include "window_inline.h"

namespace shardwise {
namespace {

int find_dim(Axes const& axes, int factor) {
  for (int dim = 0; dim < axes.size(); ++dim) {
    if (axes[dim].factor == factor) {
      return dim;
    }
  }
  return -1;
}

/// A windowed axis cut into pieces.
class WindowSplit {
 public:
  WindowSplit(SlidingWindow const& sliding, std::int64_t degree)
      : window_(sliding.window),
        input_size_(sliding.axes.input.size),
        output_size_(sliding.axes.output.size),
        input_step_(ceil_div(input_size_, degree)),
        output_step_(ceil_div(output_size_, degree)),
        last_(degree - 1) {}

  Range owns(std::int64_t piece) const { return slice(input_step_, input_size_, piece); }

  Range needs(std::int64_t piece) const {
    Range const outputs = slice(output_step_, output_size_, piece);
    Range const span = get_clamped_span(window_, input_size_, outputs);
    return is_contiguous() ? span : get_needed_range(window_, input_size_, outputs);
  }

  /// Both ends of what a piece needs move linearly with its number, so these pieces speak for all.
  std::array<std::int64_t, 4> outermost_pieces() const { return {1, 0, last_, last_ - 1}; }

  /// Dilated taps that fall in the padding break that linearity, as do gaps between windows there.
  bool must_examine_every_piece() const {
    if (window_.transposed || window_.dilation == 1 || window_.kernel == 1) {
      return false;
    }
    return can_step_over(window_, input_size_) || window_.start(output_step_) < 0 ||
           window_.start(last_ * output_step_ - 1) + window_.extent() > input_size_;
  }

 private:
  /// Whether the windows leave no gap that clamping could land in.
  bool is_contiguous() const {
    return !window_.transposed && window_.dilation == 1 && window_.stride <= window_.kernel;
  }

  Range slice(std::int64_t step, std::int64_t size, std::int64_t piece) const {
    return {piece * step, piece == last_ ? size : (piece + 1) * step};
  }

  Window const& window_;
  std::int64_t input_size_;
  std::int64_t output_size_;
  std::int64_t input_step_;
  std::int64_t output_step_;
  std::int64_t last_;
};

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

Place find_place(Signature const& signature, int factor) {
  for (int index = 0; index < signature.inputs.size(); ++index) {
    if (int const dim = find_dim(signature.inputs[index].axes, factor); dim >= 0) {
      return {signature.inputs[index].name, index, dim};
    }
  }
  return {"the output", -1, find_dim(signature.outputs[0].axes, factor)};
}

Result<bool> check_window_split(Signature const& signature, int factor, std::int64_t degree, Halos halos) {
  Label const& name = signature.factors[factor].name;
  SlidingWindow const& sliding = signature.windows[signature.factors[factor].window];
  std::int64_t const size = sliding.axes.input.size;
  if (!splits_into(sliding.axes.output.size, degree)) {
    return refuse_at({"the output", -1, find_dim(signature.outputs[0].axes, factor)}, Problem::EMPTY_SHARD,
                     name, sliding.axes.output.size, degree);
  }

  WindowSplit const split{sliding, degree};
  bool const every_piece = split.must_examine_every_piece();
  std::array const outermost = split.outermost_pieces();
  std::int64_t const count = every_piece ? degree : std::min<std::int64_t>(degree, outermost.size());
  bool needs_halo = false;
  for (std::int64_t i = 0; i < count; ++i) {
    if (i == MAX_EXAMINED_PIECES) {
      return refuse(Problem::OVER_LIMIT, "a dilated axis's degree", MAX_EXAMINED_PIECES);
    }
    std::int64_t const piece = every_piece ? i : outermost[static_cast<std::size_t>(i)];
    Range const owns = split.owns(piece);
    Range const needs = split.needs(piece);
    if (needs.empty()) {
      return refuse_at(find_place(signature, factor), Problem::PIECE_READS_NOTHING, name, size, degree,
                       piece);
    }
    if (!owns.contains(needs)) {
      if (halos == Halos::FORBID) {
        return refuse_at(find_place(signature, factor), Problem::NEEDS_HALO, name, size, degree, piece,
                         needs.begin, needs.end, owns.begin, owns.end);
      }
      needs_halo = true;
    }
  }
  return needs_halo;
}

Status check_group_split(Signature const& signature, int factor, std::int64_t degree) {
  Factor const& groups = signature.factors[factor];
  auto const check = [&](Operand const& operand, int index) -> Status {
    int const dim = find_dim(operand.axes, factor);
    if (dim < 0) {
      return {};
    }
    std::int64_t const size = operand.axes[dim].size;
    if (splits_into(groups.size, degree) &&
        ceil_div(size, degree) == ceil_div(groups.size, degree) * (size / groups.size)) {
      return {};
    }
    return refuse_at({operand.name, index, dim}, Problem::CUTS_INSIDE_GROUP, groups.name, size, degree,
                     groups.size);
  };
  for (int index = 0; index < signature.inputs.size(); ++index) {
    SHARDWISE_TRY(check(signature.inputs[index], index));
  }
  for (Operand const& output : signature.outputs) {
    SHARDWISE_TRY(check(output, -1));
  }
  return {};
}

std::int64_t get_degree_in_run(Axes const& axes, int dim, std::int64_t degree) {
  for (int outer = 0; outer < dim && degree > 1; ++outer) {
    if (axes[outer].factor == axes[dim].factor) {
      degree = std::max<std::int64_t>(degree / axes[outer].size, 1);
    }
  }
  return std::min(degree, axes[dim].size);
}

Status check_flattened_split(Signature const& signature, int factor, std::int64_t degree,
                             ParallelTensorShape const& input) {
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
    return refuse_at({signature.inputs[0].name, 0, innermost_cut}, Problem::CUTS_DO_NOT_LINE_UP, {}, degree);
  }
  return {};
}

}  // namespace shardwise
