#include <shardwise/op-attrs/engine.h>

#include "engine/cuts.h"
#include "engine/flattened.h"
#include "engine/roles.h"

namespace shardwise {
namespace {

SpreadLevels place_all(Cut const& cut, int dim) {
  SpreadLevels levels;
  for (CutLevel const& level : cut) {
    levels.push_back({dim, level});
  }
  return levels;
}

/// Once each group has tasks of its own, further levels make copies of it.
std::optional<SpreadLevels> spread_past_groups(Cut const& cut, int dim, std::int64_t groups,
                                               std::int64_t size) {
  std::int64_t const degree = get_degree(cut);
  if (has_blocks(cut) || degree % groups != 0 || size % degree != 0) {
    return std::nullopt;
  }
  SpreadLevels levels;
  for (CutLevel const& level : cut) {
    std::int64_t const ways = std::min(level.degree, groups);
    if (groups % ways != 0 || level.degree % ways != 0) {
      return std::nullopt;
    }
    groups /= ways;
    if (ways > 1) {
      levels.push_back({dim, {ways}});
    }
    if (level.degree > ways) {
      levels.push_back({NO_DIM, {level.degree / ways}});
    }
  }
  return levels;
}

/// The parts stay in proportion, as blocks must, only as long as all are cut evenly.
std::optional<SpreadLevels> spread_over_parts(Cut const& cut, int dim, std::span<std::int64_t const> parts) {
  Result<Blocks> const blocks = make_blocks(parts);
  std::int64_t const outer = cut.empty() ? 1 : get_degree(cut) / cut.back().degree;
  if (!blocks ||
      std::any_of(parts.begin(), parts.end(), [&](std::int64_t size) { return size % outer != 0; })) {
    return std::nullopt;
  }
  return place_all(cut.map([&](CutLevel const& level) { return CutLevel{level.degree, *blocks}; }), dim);
}

}  // namespace

std::optional<SpreadLevels> spread_cut(Signature const& signature, OperandRef operand, int factor,
                                       Cut const& cut) {
  Axes const& axes = get_operand(signature, operand).axes;
  int const dim = find_dim(axes, factor);
  if (dim < 0 || get_degree(cut) == 1) {
    return place_all(cut, dim < 0 ? NO_DIM : dim);
  }
  Factor const& about = signature.factors[factor];
  std::int64_t const size = axes[dim].size;
  if (has_blocks(cut) &&
      (about.window >= 0 || about.kind == FactorKind::PARTED || signature.unbroken.contains(factor))) {
    return std::nullopt;
  }
  if (about.kind == FactorKind::FLATTENED) {
    return unflatten_cut(axes, factor, cut);
  }
  if (about.kind == FactorKind::PARTED && size != PART_SIZE) {
    return spread_over_parts(cut, dim, signature.parts);
  }
  bool const is_in_groups = about.kind == FactorKind::GROUPED || about.kind == FactorKind::SHARED;
  if (!is_in_groups || size == about.size || cuts_agree(about.size, size, cut)) {
    return place_all(cut, dim);
  }
  return about.kind == FactorKind::SHARED ? spread_past_groups(cut, dim, size, about.size) : std::nullopt;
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
    std::optional<SpreadLevels> const levels = spread_cut(signature, ref, factor, grid.get_cut(factor));
    for (int dim = 0; levels && dim < axes.size(); ++dim) {
      if (axes[dim].factor != factor) {
        continue;
      }
      Cut const cut = get_dim_cut(*levels, dim);
      set_cut(shape, dim, ref.is_output && cut.size() > 1 ? simplify(shape.dims[dim].size, cut) : cut);
    }
  }
}

}  // namespace shardwise
