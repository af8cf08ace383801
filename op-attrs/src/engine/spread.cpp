#include <shardwise/op-attrs/engine.h>

#include "engine/cuts.h"
#include "engine/flattened.h"
#include "engine/roles.h"

namespace shardwise {
namespace {

bool place_all(Cut const& cut, int dim, SpreadLevels& levels) {
  for (CutLevel const& level : cut) {
    levels.emplace_back(dim, level);
  }
  return true;
}

/// Once each group has tasks of its own, further levels make copies of it.
bool spread_past_groups(Cut const& cut, int dim, std::int64_t groups, SpreadLevels& levels) {
  for (CutLevel const& level : cut) {
    std::int64_t const ways = std::min(level.degree, groups);
    if (groups % ways != 0 || level.degree % ways != 0) {
      return false;
    }
    groups /= ways;
    if (ways > 1) {
      levels.emplace_back(dim).level.degree = ways;
    }
    if (level.degree > ways) {
      levels.emplace_back(NO_DIM).level.degree = level.degree / ways;
    }
  }
  return true;
}

/// The parts stay in proportion, as blocks must, only as long as all are cut evenly.
bool spread_over_parts(Cut const& cut, int dim, std::span<std::int64_t const> parts, SpreadLevels& levels) {
  Result<Blocks> const blocks = make_blocks(parts);
  std::int64_t const outer = get_degree(cut) / cut.back().degree;
  return blocks &&
         std::all_of(parts.begin(), parts.end(), [&](std::int64_t size) { return size % outer == 0; }) &&
         place_all(cut.map([&](CutLevel const& level) {
           return CutLevel{level.degree, *blocks};
         }),
                   dim, levels);
}

/// For an operand with `size` elements along a grouped or shared factor.
bool spread_over_groups(Cut const& cut, int dim, Factor const& factor, std::int64_t size,
                        SpreadLevels& levels) {
  std::int64_t const degree = get_degree(cut);
  std::int64_t const groups = std::min(size, factor.size);
  if (size == factor.size || (!has_blocks(cut) && groups % degree == 0)) {
    return place_all(cut, dim, levels);
  }
  if (factor.kind == FactorKind::SHARED && !has_blocks(cut) && degree % groups == 0 &&
      factor.size % degree == 0) {
    return spread_past_groups(cut, dim, groups, levels);
  }
  return cuts_agree(factor.size, size, cut) && place_all(cut, dim, levels);
}

}  // namespace

bool spread_cut_into(Signature const& signature, OperandRef operand, int factor, Cut const& cut,
                     SpreadLevels& levels) {
  Axes const& axes = get_operand(signature, operand).axes;
  int const dim = find_dim(axes, factor);
  if (dim < 0 || get_degree(cut) == 1) {
    return place_all(cut, dim < 0 ? NO_DIM : dim, levels);
  }
  Factor const& about = signature.factors[factor];
  std::int64_t const size = axes[dim].size;
  if (has_blocks(cut) && takes_no_blocks(signature, factor)) {
    return false;
  }
  if (about.kind == FactorKind::FLATTENED) {
    return unflatten_cut(axes, factor, cut, levels);
  }
  if (about.kind == FactorKind::PARTED && size != PART_SIZE) {
    return spread_over_parts(cut, dim, signature.parts, levels);
  }
  bool const is_in_groups = about.kind == FactorKind::GROUPED || about.kind == FactorKind::SHARED;
  return is_in_groups ? spread_over_groups(cut, dim, about, size, levels) : place_all(cut, dim, levels);
}

std::optional<SpreadLevels> spread_cut(Signature const& signature, OperandRef operand, int factor,
                                       Cut const& cut) {
  std::optional<SpreadLevels> levels{std::in_place};
  if (!spread_cut_into(signature, operand, factor, cut, *levels)) {
    levels.reset();
  }
  return levels;
}

Cut get_dim_cut(SpreadLevels const& levels, int dim) {
  Cut cut;
  for (PlacedLevel const& placed : levels) {
    if (placed.dim == dim && placed.level.degree > 1) {
      cut.push_back(placed.level);
    }
  }
  return cut;
}

void apply_cuts(Signature const& signature, TaskGrid const& grid, OperandRef ref, IndexSet factors,
                ParallelTensorShape& shape) {
  Axes const& axes = get_operand(signature, ref).axes;
  for (int const factor : factors) {
    SpreadLevels levels;
    bool const spreads = spread_cut_into(signature, ref, factor, grid.get_cut(factor), levels);
    for (int dim = 0; spreads && dim < axes.size(); ++dim) {
      if (axes[dim].factor != factor) {
        continue;
      }
      Cut const cut = get_dim_cut(levels, dim);
      if (ref.is_output && cut.size() > 1) {
        set_cut(shape, dim, simplify(shape.dims[dim].size, cut));
      } else {
        set_cut(shape, dim, cut);
      }
    }
  }
}

}  // namespace shardwise
