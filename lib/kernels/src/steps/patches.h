#pragma once

#include "steps/narrow_pool.h"
#include "steps/tile_team.h"

// A patch is a few rows and columns of one channel of a 2-D pool's result, which one thread makes from shared
// reads. A kind of patch has `ROWS`, `COLUMNS` and `make`, and says what it reads. Here are the two ways to
// run patches.

namespace shardwise::kernels {

/// A forward pass makes the output and the winners, and either may be null. A backward pass reads the
/// winners.
template <typename T>
struct PatchTensors {
  T const* read;
  T* made;
  std::uint8_t* winners;
};

struct PatchPlace {
  int y = 0;
  int x = 0;
  int read_origin = 0;  ///< The offset that row 0 and column 0 of the plane would have.
  int made_origin = 0;
  int channels = 1;
};

struct PlaneSize {
  int rows = 0;
  int columns = 0;
};

template <typename Patch>
SHARDWISE_HOST_DEVICE PlaneSize get_read_size(Patch const& patch) {
  auto const& [depth, height, width] = patch.pool.axes;
  return Patch::IS_FORWARD ? PlaneSize{height.inputs, width.inputs}
                           : PlaneSize{height.outputs, width.outputs};
}

template <typename Patch>
SHARDWISE_HOST_DEVICE PlaneSize get_made_size(Patch const& patch) {
  auto const& [depth, height, width] = patch.pool.axes;
  return Patch::IS_FORWARD ? PlaneSize{height.outputs, width.outputs}
                           : PlaneSize{height.inputs, width.inputs};
}

template <typename Patch>
PlaneSize count_patches(Patch const& patch) {
  PlaneSize const made = get_made_size(patch);
  return {(made.rows + Patch::ROWS - 1) / Patch::ROWS, (made.columns + Patch::COLUMNS - 1) / Patch::COLUMNS};
}

/// An item is a patch. With channels last, neighbouring items read neighbouring elements.
template <typename Patch>
struct DirectPatches {
  Patch patch;
  PatchTensors<typename Patch::Element> tensors;
  Divider channels{patch.pool.channels};
  Divider across{count_patches(patch).columns};
  Divider down{count_patches(patch).rows};

  SHARDWISE_HOST_DEVICE void operator()(int item) const {
    int const channel = channels.split(item);
    int const x = across.split(item) * Patch::COLUMNS;
    int const y = down.split(item) * Patch::ROWS;
    auto const get_origin = [&](PlaneSize size) {
      return item * size.rows * size.columns * patch.pool.channels + channel;
    };
    patch.make(tensors, {y, x, get_origin(get_read_size(patch)), get_origin(get_made_size(patch)),
                         patch.pool.channels});
  }
};

/// An item is a tile: some whole planes, or a band of rows of one, with channels first. What it reads and
/// what it makes are then runs of memory, which a team moves through scratch memory with wide accesses,
/// whatever the sizes of the rows.
template <typename Patch>
class TiledPatches {
 public:
  using T = typename Patch::Element;

  /// Nothing if the rows are too long.
  static std::optional<TiledPatches> create(Patch const& patch, PatchTensors<T> const& tensors, int planes) {
    PlaneSize const patches = count_patches(patch);
    std::optional<TiledPatches> best;
    double best_score = 0;
    // Threads should not idle in a tile's last round, and a tile's fixed cost should be spread.
    auto const consider = [&](int tile_planes, int strips) {
      TiledPatches const tiles{patch, tensors, planes, tile_planes, strips};
      double const count = 1.0 * tile_planes * patches.rows * patches.columns / tiles.bands_;
      double const slots = static_cast<double>(
          ceil_div(int64_t{tile_planes} * strips * patches.columns, BLOCK_SIZE) * BLOCK_SIZE);
      auto const bytes = static_cast<double>(tiles.get_scratch_bytes());
      double const score = count / slots * bytes / (bytes + FIXED_COST_BYTES);
      bool const fits = bytes <= (best ? USUAL_SCRATCH_BYTES : MAX_SCRATCH_BYTES);
      if (fits && score > best_score) {
        best = tiles;
        best_score = score;
      }
      return fits;
    };
    int strips = 1;
    for (; strips <= patches.rows && consider(1, strips); strips += 1 + strips / 8) {
    }
    for (int count = 1; strips > patches.rows && count <= planes && consider(count, patches.rows);
         count += 1 + count / 16) {
    }
    return best;
  }

  int count_tiles() const { return static_cast<int>(ceil_div(planes_, tile_planes_) * bands_); }
  int64_t get_scratch_bytes() const { return scratch_ends_[2]; }

  /// `scratch` is aligned to `TileTeam::ALIGNMENT`.
  SHARDWISE_HOST_DEVICE void operator()(int tile, std::byte* scratch, TileTeam team) const {
    int const first_row = by_bands_.split(tile) * strips_ * Patch::ROWS;
    int const first_plane = tile * tile_planes_;
    int const planes = std::min(tile_planes_, planes_ - first_plane);
    PlaneSize const read_size = get_read_size(patch_);
    PlaneSize const made_size = get_made_size(patch_);
    auto const get_run = [&](PlaneSize size, Interval32 rows) {
      int const begin = std::clamp(rows.begin, 0, size.rows);
      return Interval32{
          (first_plane * size.rows + begin) * size.columns,
          ((first_plane + planes - 1) * size.rows + std::clamp(rows.end, begin, size.rows)) * size.columns};
    };
    Interval32 const read = get_run(read_size, patch_.get_read_rows(first_row, strips_ * Patch::ROWS));
    Interval32 const made = get_run(made_size, {first_row, first_row + strips_ * Patch::ROWS});
    Interval32 const won = Patch::IS_FORWARD ? made : read;
    auto const place = [&]<typename Element>(Element* tensor, Interval32 run, int64_t offset) {
      auto const address = reinterpret_cast<std::uintptr_t>(tensor) + run.begin * sizeof(Element);
      return reinterpret_cast<std::remove_const_t<Element>*>(scratch + offset +
                                                             address % TileTeam::ALIGNMENT);
    };
    T* const own_read = place(tensors_.read, read, 0);
    T* const own_made = place(tensors_.made, made, scratch_ends_[0]);
    std::uint8_t* const own_winners = place(tensors_.winners, won, scratch_ends_[1]);

    team.copy<true>(own_read, tensors_.read + read.begin, (read.end - read.begin) * int{sizeof(T)});
    if constexpr (Patch::HAS_WINNERS && !Patch::IS_FORWARD) {
      team.copy<true>(own_winners, tensors_.winners + won.begin, won.end - won.begin);
    }
    team.meet();
    SHARDWISE_KEEP_ROLLED
    for (int index = team.member; index < planes * patches_in_plane_; index += team.size) {
      int plane = index;
      int const x = across_.split(plane) * Patch::COLUMNS;
      int const y = first_row + down_.split(plane) * Patch::ROWS;
      plane += first_plane;
      if (y < made_size.rows) {
        patch_.make({own_read, own_made, own_winners},
                    {y, x, plane * read_size.rows * read_size.columns - read.begin,
                     plane * made_size.rows * made_size.columns - made.begin});
      }
    }
    team.meet();
    if (tensors_.made != nullptr) {
      team.copy<false>(tensors_.made + made.begin, own_made, (made.end - made.begin) * int{sizeof(T)});
    }
    if constexpr (Patch::HAS_WINNERS && Patch::IS_FORWARD) {
      team.copy<false>(tensors_.winners + won.begin, own_winners, won.end - won.begin);
    }
  }

 private:
  /// Several tiles must fit a multiprocessor, so that some compute while others wait for memory.
  static constexpr double USUAL_SCRATCH_BYTES = 24 << 10;
  /// With a patch's own, this is the 48 KiB that any GPU gives a block.
  static constexpr double MAX_SCRATCH_BYTES = 40 << 10;
  /// Finding a tile takes about as long as moving this much.
  static constexpr double FIXED_COST_BYTES = 4 << 10;

  /// A strip is one row of patches.
  TiledPatches(Patch const& patch, PatchTensors<T> const& tensors, int planes, int tile_planes, int strips)
      : patch_(patch),
        tensors_(tensors),
        planes_(planes),
        tile_planes_(tile_planes),
        strips_(strips),
        bands_((count_patches(patch).rows + strips - 1) / strips),
        patches_in_plane_(strips * count_patches(patch).columns),
        by_bands_(bands_),
        across_(count_patches(patch).columns),
        down_(strips) {
    auto const count = [&](PlaneSize size, int64_t rows) {
      return (int64_t{tile_planes - 1} * size.rows + std::min<int64_t>(rows, size.rows)) * size.columns;
    };
    int64_t const read = count(get_read_size(patch), patch.count_read_rows(int64_t{strips} * Patch::ROWS));
    int64_t const made = count(get_made_size(patch), int64_t{strips} * Patch::ROWS);
    int64_t const won = Patch::HAS_WINNERS ? (Patch::IS_FORWARD ? made : read) : 0;
    auto const with_room = [](int64_t bytes) {
      return (ceil_div(bytes, TileTeam::ALIGNMENT) + 1) * TileTeam::ALIGNMENT;
    };
    scratch_ends_[0] = with_room(read * int{sizeof(T)});
    scratch_ends_[1] = scratch_ends_[0] + with_room(made * int{sizeof(T)});
    scratch_ends_[2] = scratch_ends_[1] + with_room(won);
  }

  Patch patch_;
  PatchTensors<T> tensors_;
  int planes_;
  int tile_planes_;
  int strips_;
  int bands_;
  int patches_in_plane_;
  Divider by_bands_;
  Divider across_;
  Divider down_;
  std::array<int64_t, 3> scratch_ends_{};  ///< Of what is read, what is made, and the winners.
};

}  // namespace shardwise::kernels
