#include <shardwise/op-attrs/cut.h>

#include <numeric>

#include "shape_checks.h"

namespace shardwise {
namespace {

/// The different sizes that pieces have. Each level at most doubles them, unless it has blocks.
using PieceSizes = InlineVector<std::int64_t, 128>;

void insert_size(PieceSizes& sizes, std::int64_t size) {
  if (!sizes.contains(size)) {
    sizes.push_back(size);
  }
}

/// Calls `visit(size, count)` for each group of equally long blocks that are not empty.
template <typename Visit>
void for_each_block_size(std::int64_t size, Blocks const& blocks, Visit const& visit) {
  auto const visit_filled = [&](std::int64_t block_size, std::int64_t count) {
    if (block_size > 0) {
      visit(block_size, count);
    }
  };
  if (blocks.count == 1 || size == 0) {
    visit_filled(size, 1);
  } else if (blocks.are_equal()) {
    std::int64_t const step = ceil_div(size, blocks.count);
    visit_filled(step, size / step);
    visit_filled(size % step, 1);
  } else {
    for (int block = 0; block < blocks.count; ++block) {
      visit_filled(get_block_range(size, blocks, block).size(), 1);
    }
  }
}

std::int64_t get_slices_size(std::int64_t size, CutLevel const& level, std::int64_t index) {
  std::int64_t total = 0;
  for_each_block_size(size, level.blocks, [&](std::int64_t block_size, std::int64_t count) {
    total += count * get_piece_range(block_size, level.degree, index).size();
  });
  return total;
}

/// A block's slices are full, then one may be short, and the rest are empty.
PieceSizes cut_sizes(PieceSizes const& sizes, CutLevel const& level) {
  if (sizes.overflowed()) {
    return sizes;
  }
  PieceSizes pieces;
  for (std::int64_t const size : sizes) {
    insert_size(pieces, get_slices_size(size, level, 0));
    for_each_block_size(size, level.blocks, [&](std::int64_t block_size, std::int64_t /*count*/) {
      std::int64_t const full = block_size / ceil_div(block_size, level.degree);
      for (std::int64_t index = full; index < level.degree && index - full < 2; ++index) {
        insert_size(pieces, get_slices_size(size, level, index));
      }
    });
  }
  return pieces;
}

/// Whether one level with the product of their degrees makes the same pieces of `size` elements.
bool can_merge(std::int64_t size, CutLevel const& outer, CutLevel const& inner) {
  if (outer.blocks.count > 1) {
    std::int64_t const units = outer.blocks.count_units();
    return size % units == 0 && size / units % (outer.degree * inner.degree) == 0;
  }
  if (size <= 1) {
    return true;
  }
  // The inner level must divide a full piece evenly, and cut the short one at the same step.
  std::int64_t const full = ceil_div(size, outer.degree);
  std::int64_t const rest = size % full;
  return full % inner.degree == 0 && (rest <= 1 || ceil_div(rest, inner.degree) == full / inner.degree);
}

/// Calls `visit(level, index)` with the piece's index at each level, from the outside in.
template <typename Visit>
void for_each_level(Cut const& cut, std::int64_t index, Visit const& visit) {
  std::int64_t inner = get_degree(cut);
  for (CutLevel const& level : cut) {
    inner /= level.degree;
    visit(level, index / inner);
    index %= inner;
  }
}

std::string join_sizes(Blocks const& blocks, std::int64_t unit) {
  std::string text;
  for (int block = 0; block < std::min(blocks.count, MAX_UNEQUAL_BLOCKS); ++block) {
    text += (text.empty() ? "" : "+") + std::to_string(blocks.ratios[block] * unit);
  }
  return text;
}

}  // namespace

std::int64_t Blocks::count_units() const {
  return are_equal() ? count : std::accumulate(ratios.begin(), ratios.end(), std::int64_t{0});
}

Result<Blocks> make_blocks(std::span<std::int64_t const> sizes) {
  if (std::ssize(sizes) > MAX_BLOCKS) {
    return refuse(Problem::OVER_LIMIT, "the number of blocks", MAX_BLOCKS);
  }
  std::int64_t unit = 0;
  bool are_equal = true;
  for (std::int64_t const size : sizes) {
    if (size < 1) {
      return refuse(Problem::ATTRIBUTE_TOO_SMALL, "a block's size", size, 1);
    }
    unit = std::gcd(unit, size);
    are_equal = are_equal && size == sizes[0];
  }
  Blocks blocks{std::max(1, static_cast<int>(sizes.size()))};
  if (!are_equal && blocks.count > MAX_UNEQUAL_BLOCKS) {
    return refuse(Problem::OVER_LIMIT, "the unequal block count", MAX_UNEQUAL_BLOCKS);
  }
  for (int block = 0; !are_equal && block < blocks.count; ++block) {
    if (!std::in_range<std::uint16_t>(sizes[block] / unit)) {
      return refuse(Problem::OVER_LIMIT, "a ratio of blocks", std::numeric_limits<std::uint16_t>::max());
    }
    blocks.ratios[block] = static_cast<std::uint16_t>(sizes[block] / unit);
  }
  return blocks;
}

Range get_block_range(std::int64_t size, Blocks const& blocks, int index) {
  std::int64_t const unit = ceil_div(size, blocks.count_units());
  if (blocks.are_equal()) {
    return get_slice(size, unit, index);
  }
  std::int64_t const first =
      std::accumulate(blocks.ratios.begin(), blocks.ratios.begin() + index, std::int64_t{0});
  return {get_slice(size, unit, first).begin, get_slice(size, unit, first + blocks.ratios[index] - 1).end};
}

std::string to_string(Blocks const& blocks) {
  return blocks.are_equal() ? std::to_string(blocks.count) : join_sizes(blocks, 1);
}

Status validate(Cut const& cut) {
  if (cut.overflowed()) {
    return refuse(Problem::OVER_LIMIT, "the number of levels", MAX_CUT_LEVELS);
  }
  std::int64_t pieces = 1;
  for (auto const& [degree, blocks] : cut) {
    if (degree < 1) {
      return refuse(Problem::DEGREE_NOT_POSITIVE, "shard", degree);
    }
    if (!multiply(pieces, degree)) {
      return refuse(Problem::COUNT_OVERFLOWS, "pieces");
    }
    if (blocks.count > MAX_BLOCKS) {
      return refuse(Problem::OVER_LIMIT, "the number of blocks", MAX_BLOCKS);
    }
    bool is_sound =
        blocks.count >= 1 && (blocks.are_equal() || (blocks.count > 1 && blocks.count <= MAX_UNEQUAL_BLOCKS));
    for (int block = 0; block < MAX_UNEQUAL_BLOCKS; ++block) {
      is_sound = is_sound && (blocks.ratios[block] > 0) == (!blocks.are_equal() && block < blocks.count);
    }
    if (!is_sound) {
      return refuse(Problem::MALFORMED_CUT, "its blocks");
    }
  }
  return {};
}

std::int64_t get_degree(Cut const& cut) {
  std::int64_t degree = 1;
  for (CutLevel const& level : cut) {
    // A product that overflows becomes a degree that `validate` refuses.
    degree = multiply(degree, level.degree) ? degree : 0;
  }
  return degree;
}

bool has_blocks(Cut const& cut) {
  return std::any_of(cut.begin(), cut.end(), [](CutLevel const& level) {
    return level.blocks.count != 1 || !level.blocks.are_equal();
  });
}

Runs get_runs(std::int64_t size, Cut const& cut, std::int64_t index) {
  Region held{{0, size}};
  for_each_level(cut, index, [&](CutLevel const& level, std::int64_t piece) {
    std::int64_t const length = held[0].size();
    Runs slices;
    for (int block = 0; block < level.blocks.count; ++block) {
      Range const range = get_block_range(length, level.blocks, block);
      Range const slice = get_piece_range(range.size(), level.degree, piece);
      slices.push_back({range.begin + slice.begin, range.begin + slice.end});
    }
    Region kept{{0, 0}};
    kept.set_runs(0, slices);
    held = select(held, kept);
  });
  return held.runs(0);
}

Range get_piece_range(std::int64_t size, Cut const& cut, std::int64_t index) {
  Range held{0, size};
  for_each_level(cut, index, [&](CutLevel const& level, std::int64_t piece) {
    Range const slice = get_piece_range(held.size(), level.degree, piece);
    held = {held.begin + slice.begin, held.begin + slice.end};
  });
  return held;
}

bool has_empty_piece(std::int64_t size, Cut const& cut) {
  PieceSizes sizes{size};
  for (CutLevel const& level : cut) {
    sizes = cut_sizes(sizes, level);
  }
  return sizes.overflowed() || sizes.contains(0);
}

std::int64_t get_piece_size(std::int64_t size, Cut const& cut, std::int64_t index) {
  for_each_level(cut, index, [&](CutLevel const& level, std::int64_t piece) {
    size = get_slices_size(size, level, piece);
  });
  return size;
}

Cut simplify(std::span<std::int64_t const> sizes, Cut const& cut) {
  Cut simple;
  PieceSizes before_last;  // What the last level of `simple` cuts.
  for (std::int64_t const size : sizes) {
    insert_size(before_last, size);
  }
  for (CutLevel const& level : cut) {
    if (level.degree == 1) {
      continue;
    }
    if (!simple.empty()) {
      CutLevel& last = simple.back();
      if (last.blocks == level.blocks && !before_last.overflowed() &&
          std::all_of(before_last.begin(), before_last.end(),
                      [&](std::int64_t size) { return can_merge(size, last, level); })) {
        last.degree *= level.degree;
        continue;
      }
      if (&level != &cut.back()) {
        before_last = cut_sizes(before_last, last);
      }
    }
    simple.push_back(level);
  }
  return simple;
}

bool cuts_agree(std::int64_t size, std::int64_t other_size, Cut const& cut) {
  std::int64_t const common = std::gcd(size, other_size);
  std::int64_t const ours = size / common;
  std::int64_t const theirs = other_size / common;
  bool agree = true;
  auto const compare_steps = [&](std::int64_t length, std::int64_t ways) {
    std::int64_t const step = ceil_div(length, ways);
    agree = agree && length % ours == 0 && step % ours == 0 &&
            step / ours * theirs == ceil_div(length / ours * theirs, ways);
  };
  PieceSizes lengths{size};
  for (CutLevel const& level : cut) {
    for (std::int64_t const length : lengths) {
      if (length > 0) {
        compare_steps(length, level.blocks.count_units());
      }
      for_each_block_size(length, level.blocks, [&](std::int64_t block_size, std::int64_t /*count*/) {
        compare_steps(block_size, level.degree);
      });
    }
    if (&level != &cut.back()) {
      lengths = cut_sizes(lengths, level);
    }
  }
  return agree && !lengths.overflowed();
}

Cut find_cut(PlacedLevels const& levels, int dim, std::int64_t degree) {
  Cut cut;
  for (PlacedLevel const& placed : levels) {
    if (placed.dim == dim) {
      cut.push_back(placed.level);
    }
  }
  if (cut.empty() && degree != 1) {
    cut.emplace_back(degree);
  }
  return cut;
}

void replace_cut(PlacedLevels& levels, int dim, Cut const& cut) {
  bool const is_listed = !is_plain(cut);
  if (levels.overflowed() || (levels.empty() && !is_listed)) {
    return;
  }
  PlacedLevels replaced;
  auto const keep = [&](auto const& is_kept) {
    for (PlacedLevel const& placed : levels) {
      if (is_kept(placed.dim)) {
        replaced.push_back(placed);
      }
    }
  };
  keep([&](int other) { return other < dim; });
  if (is_listed) {
    replaced.append(cut.map([&](CutLevel const& level) { return PlacedLevel{dim, level}; }));
  }
  keep([&](int other) { return other > dim; });
  levels = replaced;
}

std::string to_string(std::int64_t size, Cut const& cut) {
  std::string text = std::to_string(size);
  for (CutLevel const& level : cut) {
    Blocks const& blocks = level.blocks;
    std::int64_t const units = blocks.count_units();
    bool const leads = &level == cut.begin() && units > 1 && size > 0 && size % units == 0;
    if (leads) {
      text =
          blocks.are_equal() ? fmt::format("{}*{}", units, size / units) : join_sizes(blocks, size / units);
    }
    text += '/' + std::to_string(level.degree) + (leads || blocks == Blocks{} ? "" : ':' + to_string(blocks));
  }
  return text;
}

}  // namespace shardwise
