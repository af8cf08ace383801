#pragma once

#include "engine/roles.h"
#include "window_inline.h"

namespace shardwise::rules {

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
    Range const span = intersect(window_.reach(outputs), {0, input_size_});
    // The copy keeps the signature's address from escaping.
    return is_contiguous() ? span : get_needed_range(Window{window_}, input_size_, outputs);
  }

  bool has_empty_window() const {
    return !window_.transposed && any_window_is_empty(window_, input_size_, output_size_);
  }

  /// A quick test that settles nearly every split that needs no halo. With each piece the windows drift
  /// against the cuts by the same amount, so the first cut and the last speak for all.
  bool is_plainly_free() const {
    if (window_.transposed) {
      return false;
    }
    std::int64_t const drift = output_step_ * window_.stride - input_step_;
    std::int64_t const least = std::min(drift, drift * last_);
    std::int64_t const most = std::max(drift, drift * last_);
    return least >= window_.padding.before &&
           most + window_.extent() - window_.stride <= window_.padding.before && !has_empty_window();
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

/// Notes in the grid if some piece reads outside itself; refuses if that is forbidden.
template <typename Outline>
bool check_window_split(Signature const& signature, int factor, Halos halos, TaskGrid& grid,
                        ShapeError& error) {
  std::int64_t const degree = grid.degrees[factor];
  Label const& name = signature.factors[factor].name;
  SlidingWindow const& sliding = signature.windows[signature.factors[factor].window];
  std::int64_t const size = sliding.axes.input.size;
  if (!splits_into(sliding.axes.output.size, degree)) {
    return refuse_into(
        error, {"the output", -1, Outline::IS_PLAIN ? factor : find_dim(signature.outputs[0].axes, factor)},
        Problem::EMPTY_SHARD, name, sliding.axes.output.size, degree);
  }

  WindowSplit const split{sliding, degree};
  if (split.is_plainly_free()) {
    return true;
  }
  auto const place = [&] {
    return Outline::IS_PLAIN ? Place{signature.inputs[0].name, 0, factor} : find_place(signature, factor);
  };
  auto const refuse_halo = [&](std::int64_t piece, Range needs) {
    Range const owns = split.owns(piece);
    return refuse_into(error, place(), Problem::NEEDS_HALO, name, size, degree, piece, needs.begin, needs.end,
                       owns.begin, owns.end);
  };
  bool const every_piece = split.must_examine_every_piece();
  std::array const outermost = split.outermost_pieces();
  std::int64_t const count = every_piece ? degree : std::min<std::int64_t>(degree, outermost.size());
  std::int64_t first_with_halo = -1;
  for (std::int64_t i = 0; i < count; ++i) {
    if (i == MAX_EXAMINED_PIECES) {
      return refuse_into(error, {}, Problem::OVER_LIMIT, "a dilated axis's degree", MAX_EXAMINED_PIECES);
    }
    std::int64_t const piece = every_piece ? i : outermost[static_cast<std::size_t>(i)];
    Range const needs = split.needs(piece);
    if (needs.empty()) {
      return refuse_into(error, place(), Problem::PIECE_READS_NOTHING, name, size, degree, piece);
    }
    if (first_with_halo < 0 && !split.owns(piece).contains(needs)) {
      // A halo is the advice only if no later piece can turn out to read nothing.
      if (halos == Halos::FORBID && !split.has_empty_window()) {
        return refuse_halo(piece, needs);
      }
      first_with_halo = piece;
    }
  }
  if (first_with_halo >= 0) {
    if (halos == Halos::FORBID) {
      return refuse_halo(first_with_halo, split.needs(first_with_halo));
    }
    grid.halo_factors.insert(factor);
  }
  return true;
}

}  // namespace shardwise::rules
