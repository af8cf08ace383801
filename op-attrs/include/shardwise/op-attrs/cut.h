#pragma once

#include <array>

#include <shardwise/op-attrs/region.h>
#include <shardwise/op-attrs/shape_error.h>

namespace shardwise {

/// Of one tensor, or one task grid, counting only the dimensions that are nested or in blocks.
inline constexpr int MAX_CUT_LEVELS = 6;
inline constexpr int MAX_UNEQUAL_BLOCKS = 6;
/// At one level.
inline constexpr std::int64_t MAX_BLOCKS = std::int64_t{1} << 20;

/// How elements are divided before they are cut. Equal blocks end every `ceil(size / count)` elements.
struct Blocks {
  int count = 1;
  /// The blocks' sizes in lowest terms, or zeros if they are equal. One unit is `ceil(size / their sum)`.
  std::array<std::uint16_t, MAX_UNEQUAL_BLOCKS> ratios{};

  constexpr bool are_equal() const { return ratios[0] == 0; }
  /// The sum of the ratios, or the count of equal blocks.
  std::int64_t count_units() const;

  auto operator<=>(Blocks const&) const = default;
  static constexpr auto fields() {
    return std::tuple{required("count", &Blocks::count), defaulted("ratios", &Blocks::ratios)};
  }
};

/// Blocks of these sizes, such as those of a packed query, key and value.
Result<Blocks> make_blocks(std::span<std::int64_t const> sizes);

/// Block `index` of `size` elements.
Range get_block_range(std::int64_t size, Blocks const& blocks, int index);

/// `3`, or `4+1+1`
std::string to_string(Blocks const& blocks);

/// Cuts each block into `degree` slices, and gives a piece one slice of every block. This is DTensor's
/// `Shard`, or with equal blocks its `_StridedShard`.
struct CutLevel {
  std::int64_t degree = 1;
  Blocks blocks{};

  auto operator<=>(CutLevel const&) const = default;
  static constexpr auto fields() {
    return std::tuple{required("degree", &CutLevel::degree), defaulted("blocks", &CutLevel::blocks)};
  }
};

/// How a dimension is cut. Each level cuts the pieces of the one before, and pieces are numbered through the
/// levels in row-major order. A *plain* cut has no level, or one without blocks.
using Cut = InlineVector<CutLevel, MAX_CUT_LEVELS>;

/// A level of a cut, and what it cuts: a dimension of a tensor, or a factor of a task grid.
struct PlacedLevel {
  int dim = 0;
  CutLevel level{};

  auto operator<=>(PlacedLevel const&) const = default;
  static constexpr auto fields() {
    return std::tuple{required("dim", &PlacedLevel::dim), required("level", &PlacedLevel::level)};
  }
};

using PlacedLevels = InlineVector<PlacedLevel, MAX_CUT_LEVELS>;

/// That degrees and block counts are positive and within their limits.
Status validate(Cut const& cut);

// The functions below take a valid cut.

std::int64_t get_degree(Cut const& cut);
bool has_blocks(Cut const& cut);
inline bool is_plain(Cut const& cut) {
  return cut.size() <= 1 && !has_blocks(cut);
}

/// The elements of piece `index`, in ascending order. An empty piece has one empty range, at the end of what
/// it was cut from.
Runs get_runs(std::int64_t size, Cut const& cut, std::int64_t index);

/// The one range of a piece of a cut without blocks.
Range get_piece_range(std::int64_t size, Cut const& cut, std::int64_t index);

bool has_empty_piece(std::int64_t size, Cut const& cut);

/// How many elements a piece has. None has more than the first, unless an inner level has uneven blocks.
std::int64_t get_piece_size(std::int64_t size, Cut const& cut, std::int64_t index);

/// The same pieces of each of these sizes, in the fewest levels: `12/2/2` is `12/4`, but `10/2/2` stays.
Cut simplify(std::span<std::int64_t const> sizes, Cut const& cut);
inline Cut simplify(std::int64_t size, Cut const& cut) {
  return simplify({&size, 1}, cut);
}

/// Whether it cuts at the same places when the same elements are counted as `size` units or as `other_size`.
bool cuts_agree(std::int64_t size, std::int64_t other_size, Cut const& cut);

/// The cut of `dim`, which has this degree: its levels in the list, or the plain one if it has none there.
Cut find_cut(PlacedLevels const& levels, int dim, std::int64_t degree);
/// Keeps the list in the order of dimensions, and without plain cuts.
void replace_cut(PlacedLevels& levels, int dim, Cut const& cut);

/// `10/2/2`, `3*4096/4` or `4096+1024+1024/4`. Other blocks follow their degree: `32/2/4:2`.
std::string to_string(std::int64_t size, Cut const& cut);

}  // namespace shardwise
