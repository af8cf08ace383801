#pragma once

#include "cpu/tiles.h"

namespace shardwise::kernels {

/// How the tuned forward pass cuts a problem's outputs.
struct ForwardPlan {
  PoolProblem problem;  ///< With its planes merged.
  Passes passes;
  Across across = Across::PIXELS;
  Position lengths{1, 1, 1};       ///< Of a tile.
  int64_t pitch = 0;               ///< Of a row in scratch memory.
  int64_t slab_rows = 0;           ///< The rows that a pass along the depth makes.
};

/// Nothing if the problem does not suit the tuned path.
std::optional<ForwardPlan> plan_forward(PoolProblem const& problem, Reduce reduce);

/// Pools one tile after another, in separate passes along the depth, the height and the width. The first
/// reads the input and the last writes the output. One for each thread; throws `std::bad_alloc`.
class TilePooler {
 public:
  TilePooler(ForwardPlan const& plan, Coding const& coding, void const* input);

  /// Writes the tile's first row at `to`, and the others `to_pitch` apart.
  void pool(int64_t plane, Tile const& tile, void* to, int64_t to_pitch);

 private:
  void prepare_padding(AxisTable const& columns);
  void slide(RowPass const& pass);

  ForwardPlan const& plan_;
  Coding const& coding_;
  void const* input_;
  std::array<AxisTables, 3> tables_;
  ScratchBuffer slab_;
  ScratchBuffer rows_;
  int64_t padded_version_ = 0;
  /// A wide window is reduced in two steps: every run of a few taps once, then each window from its runs.
  std::vector<int64_t> run_offsets_;
  std::vector<int64_t> window_offsets_;
};

}  // namespace shardwise::kernels
