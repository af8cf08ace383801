#include "engine/flattened.h"

#include "shape_checks.h"

namespace shardwise {
namespace {

/// Lays levels onto a run. As long as they divide evenly, every piece has one shape, and the next level may
/// fall on any dimension. From the first that does not, all must cut the same blocks of one dimension.
class RunCutter {
 public:
  RunCutter(Axes const& axes, int factor, Cut const& cut, SpreadLevels& levels) : levels_(levels) {
    for (int dim = 0; dim < axes.size(); ++dim) {
      if (axes[dim].factor == factor) {
        dims_.push_back(dim);
        held_.push_back(axes[dim].size);
      }
    }
    for (CutLevel const& level : cut) {
      fits_ = fits_ && (level.degree == 1 || add(level));
    }
  }

  bool fits() const { return fits_ && !levels_.overflowed(); }

  bool agrees_with(RunCutter const& other) const {
    return fits_ && other.fits_ && uneven_.size() == other.uneven_.size() &&
           (uneven_.empty() || cuts_agree(block_size_, other.block_size_, uneven_));
  }

 private:
  bool add(CutLevel const& level) {
    if (!uneven_.empty()) {
      return level.blocks == uneven_blocks_ &&
             add_uneven(level.degree, levels_.back().dim, levels_.back().level.blocks);
    }
    // Whole outer dimensions use up some of the blocks.
    Blocks blocks = level.blocks;
    int at = 0;
    for (; at + 1 < held_.size() && (held_[at] == 1 || (blocks.are_equal() && blocks.count % held_[at] == 0));
         ++at) {
      blocks.count /= static_cast<int>(held_[at]);
    }
    if (held_[at] % blocks.count_units() != 0) {
      return false;
    }
    block_size_ = held_[at] / blocks.count_units();
    if (divides_evenly(level.degree, at, blocks)) {
      add_even(level.degree, at, blocks);
      return true;
    }
    uneven_blocks_ = level.blocks;
    return blocks.are_equal() && add_uneven(level.degree, dims_[at], blocks);
  }

  /// A degree past a block's size uses it up, and goes on into the next dimension.
  bool divides_evenly(std::int64_t degree, int at, Blocks const& blocks) const {
    for (std::int64_t size = block_size_; size % degree != 0; size = held_[at]) {
      if (degree % size != 0 || !blocks.are_equal() || ++at == held_.size()) {
        return false;
      }
      degree /= size;
    }
    return true;
  }

  void add_even(std::int64_t degree, int at, Blocks blocks) {
    for (; degree > 1; ++at, blocks = {}) {
      std::int64_t const ways = std::min(degree, held_[at] / blocks.count_units());
      if (ways > 1) {
        levels_.push_back({dims_[at], {ways, blocks}});
      }
      held_[at] /= ways;
      degree /= ways;
    }
  }

  bool add_uneven(std::int64_t degree, int dim, Blocks blocks) {
    levels_.push_back({dim, {degree, blocks}});
    uneven_.push_back({degree});
    return true;
  }

  InlineVector<int, MAX_RANK> dims_;
  Dims held_;  ///< A piece's sizes, after the even levels.
  SpreadLevels& levels_;
  bool fits_ = true;

  std::int64_t block_size_ = 0;
  Cut uneven_;  ///< Of one block.
  Blocks uneven_blocks_;
};

}  // namespace

std::optional<Cut> flatten_cut(Axes const& axes, int factor, ParallelTensorShape const& shape) {
  Cut flat;
  std::int64_t rows = 1;  // That a piece has of the outer dimensions.
  for (int dim = 0; dim < axes.size(); ++dim) {
    if (axes[dim].factor != factor) {
      continue;
    }
    Cut const cut = get_cut(shape, dim);
    for (CutLevel level : cut) {
      if (level.degree == 1) {
        continue;
      }
      if (rows > MAX_BLOCKS / level.blocks.count || (rows > 1 && !level.blocks.are_equal())) {
        return std::nullopt;
      }
      level.blocks.count *= static_cast<int>(rows);
      flat.push_back(level);
    }
    rows *= get_piece_size(axes[dim].size, cut, 0);
  }
  return flat.overflowed() ? std::nullopt : std::optional{flat};
}

bool unflatten_cut(Axes const& axes, int factor, Cut const& cut, SpreadLevels& levels) {
  return RunCutter{axes, factor, cut, levels}.fits();
}

bool runs_are_cut_alike(Axes const& first, Axes const& second, int factor, Cut const& cut) {
  SpreadLevels first_levels;
  SpreadLevels second_levels;
  return RunCutter{first, factor, cut, first_levels}.agrees_with({second, factor, cut, second_levels});
}

}  // namespace shardwise
