#pragma once

#include "cpu/passes.h"

// What the loops of strips-inl.h are told. Pitches and widths count elements.

namespace shardwise::kernels {

/// How one axis's window is reduced at stride 1. A wide one first becomes runs of `RUN` neighbours, and then
/// each tap is a run.
struct StripWindow {
  static constexpr int RUN = 4;
  static constexpr int MAX_TAPS = 5;

  int64_t kernel = 1;

  constexpr bool is_wide() const { return kernel > MAX_TAPS; }
  constexpr int64_t taps() const { return is_wide() ? ceil_div(kernel, RUN) : kernel; }
  /// The last run ends with the window, and may overlap the one before.
  constexpr int64_t last_tap() const { return kernel - (is_wide() ? RUN : 1); }
};

/// What all tiles of whole rows share, when they are pooled in strips.
struct StripLayout {
  StripWindow down{};
  StripWindow across{};
  int64_t from_pitch = 0;
  int64_t read_width = 0;
  int64_t made_width = 0;
  int64_t padding = 0;        ///< Before a row.
  int64_t margin = 0;         ///< The same, in whole strips.
  int64_t pitch = 0;          ///< Of a padded row in scratch memory.
  int64_t rows = 0;           ///< The most that a tile makes.
  int64_t steps_per_row = 0;  ///< Of the lookahead.
};

/// Nothing if strips do not suit the problem.
std::optional<StripLayout> lay_out_strips(PoolProblem const& problem, Passes const& passes);

struct StripTile {
  void const* from = nullptr;  ///< The first element that is read.
  void* to = nullptr;
  int64_t to_pitch = 0;
  int64_t rows = 0;
  Range lines{};  ///< The input's rows, counted from the start of the first window.
  // For a sum, those of what is made; for its gradient, those of what is read.
  double const* row_scales = nullptr;
  double const* column_scales = nullptr;
  // Scratch memory: padded rows, twice, that began as the identity, and room for one strip's lines.
  void* padded = nullptr;
  void* widened = nullptr;
  void* strip = nullptr;
};

}  // namespace shardwise::kernels
