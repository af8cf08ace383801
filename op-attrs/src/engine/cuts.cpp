#include "engine/cuts.h"

#include <utility>

#include "engine/flattened.h"
#include "engine/roles.h"
#include "shape_checks.h"

namespace shardwise {
namespace {

template <typename Test>
bool holds_for_each_operand(Signature const& signature, Test const& test) {
  for (bool const is_output : {false, true}) {
    for (int index = 0; index < (is_output ? signature.outputs.size() : signature.inputs.size()); ++index) {
      if (!test(OperandRef{is_output, index})) {
        return false;
      }
    }
  }
  return true;
}

bool makes_same_pieces(std::int64_t size, Cut const& a, Cut const& b) {
  return a == b || simplify(size, a) == simplify(size, b);
}

/// The factor's cut as one input spells it.
std::optional<Cut> read_cut(Signature const& signature, int factor, ParallelTensorShape const& input,
                            int index) {
  Axes const& axes = signature.input_at(index).axes;
  Factor const& about = signature.factors[factor];
  if (about.kind == FactorKind::FLATTENED) {
    return flatten_cut(axes, factor, input);
  }
  int const dim = find_dim(axes, factor);
  bool const is_concatenation = about.kind == FactorKind::PARTED && axes[dim].size != PART_SIZE;
  Cut cut;
  for (CutLevel const& level : get_cut(input, dim)) {
    if (level.degree > 1) {
      cut.push_back(is_concatenation ? CutLevel{level.degree} : level);
    }
  }
  return cut;
}

/// Merges the levels that make no difference to any operand.
Cut simplify_for_operands(Signature const& signature, int factor, Cut const& cut) {
  Factor const& about = signature.factors[factor];
  if (cut.size() < 2) {
    return cut;
  }
  if (about.kind == FactorKind::PARTED) {
    return simplify(signature.parts, cut);
  }
  if (about.kind == FactorKind::WINDOWED) {
    WindowedAxes const& axes = signature.windows[about.window].axes;
    return simplify(std::array{axes.input.size, axes.output.size}, cut);
  }
  Cut const simple = simplify(about.size, cut);
  bool const changes_nothing =
      has_one_cut(about.kind) || holds_for_each_operand(signature, [&](OperandRef ref) {
        Axes const& axes = get_operand(signature, ref).axes;
        std::optional<SpreadLevels> const before = spread_cut(signature, ref, factor, cut);
        std::optional<SpreadLevels> const after = spread_cut(signature, ref, factor, simple);
        for (int dim = 0; before && after && dim < axes.size(); ++dim) {
          if (!makes_same_pieces(axes[dim].size, get_dim_cut(*before, dim), get_dim_cut(*after, dim))) {
            return false;
          }
        }
        return after || !before;
      });
  return changes_nothing ? simple : cut;
}

Place find_innermost_cut(Signature const& signature, int factor, ParallelTensorShape const& input) {
  Place place{signature.inputs[0].name, 0};
  for (int dim = 0; dim < input.rank(); ++dim) {
    if (signature.inputs[0].axes[dim].factor == factor && input.dims[dim].degree > 1) {
      place.dim = dim;
    }
  }
  return place;
}

bool check_input_cut(Signature const& signature, TaskGrid const& grid, int factor,
                     ParallelTensorShape const& input, int index, ShapeError& error) {
  Operand const& operand = signature.input_at(index);
  FactorKind const kind = signature.factors[factor].kind;
  SpreadLevels levels;
  spread_cut_into(signature, {false, index}, factor, grid.get_cut(factor), levels);
  for (int dim = 0; dim < input.rank(); ++dim) {
    if (operand.axes[dim].factor != factor) {
      continue;
    }
    auto const [size, degree] = input.dims[dim];
    Cut const wanted = get_dim_cut(levels, dim);
    if (makes_same_pieces(size, get_cut(input, dim), wanted)) {
      continue;
    }
    Place const place{operand.name, index, dim};
    Label const& name = signature.factors[factor].name;
    if (kind == FactorKind::FLATTENED) {
      return refuse_into(error, find_innermost_cut(signature, factor, input), Problem::CUTS_DO_NOT_LINE_UP,
                         {}, grid.degrees[factor]);
    }
    if (kind == FactorKind::PARTED && operand.axes[dim].size != PART_SIZE) {
      return refuse_into(error, place, Problem::PARTS_DO_NOT_LINE_UP, name, size, degree);
    }
    return degree == get_degree(wanted) ? refuse_into(error, place, Problem::CUTS_DIFFER, name, degree)
                                        : refuse_into(error, place, Problem::SHARED_DEGREE_DIFFERS, name,
                                                      degree, get_degree(wanted), grid.degrees[factor]);
  }
  return true;
}

}  // namespace

bool bind_cut(Signature const& signature, ParallelShapes inputs, int factor, TaskGrid& grid,
              ShapeError& error) {
  // Inputs that agree may still spell the cut differently, and the finest spelling says most.
  Cut finest = grid.get_cut(factor);
  bool is_first = true;
  bool const is_run = signature.factors[factor].kind == FactorKind::FLATTENED;
  bool const is_spelled =
      is_run || std::any_of(inputs.begin(), inputs.end(),
                            [](ParallelTensorShape const& input) { return !input.levels.empty(); });
  for (int index = 0; is_spelled && index < std::ssize(inputs); ++index) {
    if (!indexes(factor, signature.input_at(index))) {
      continue;
    }
    std::optional<Cut> const cut = read_cut(signature, factor, inputs[index], index);
    if (!cut) {
      return refuse_into(error, find_innermost_cut(signature, factor, inputs[0]),
                         Problem::CUTS_DO_NOT_LINE_UP, {}, grid.degrees[factor]);
    }
    if (get_degree(*cut) == grid.degrees[factor] &&
        (std::exchange(is_first, false) || cut->size() > finest.size())) {
      finest = *cut;
    }
  }
  replace_cut(grid.levels, factor, simplify_for_operands(signature, factor, finest));
  if (grid.levels.overflowed()) {
    return refuse_into(error, {}, Problem::OVER_LIMIT, "the number of levels", MAX_CUT_LEVELS);
  }
  if (!check_cut_spreads(signature, grid, factor, error)) {
    if (is_run) {
      error.dim = find_innermost_cut(signature, factor, inputs[0]).dim;
    }
    return false;
  }
  for (int index = 0; index < std::ssize(inputs); ++index) {
    if (indexes(factor, signature.input_at(index)) &&
        !check_input_cut(signature, grid, factor, inputs[index], index, error)) {
      return false;
    }
  }
  return true;
}

bool check_cut_spreads(Signature const& signature, TaskGrid const& grid, int factor, ShapeError& error) {
  Factor const& about = signature.factors[factor];
  Cut const cut = grid.get_cut(factor);
  std::int64_t const degree = grid.degrees[factor];
  // Parts get a message of their own, below.
  if (has_blocks(cut) && takes_no_blocks(signature, factor) && about.kind != FactorKind::PARTED) {
    return refuse_into(error, find_place(signature, factor), Problem::NEEDED_UNBROKEN, about.name);
  }
  if (about.kind == FactorKind::FLATTENED) {
    return runs_are_cut_alike(signature.inputs[0].axes, signature.outputs[0].axes, factor, cut) ||
           refuse_into(error, find_place(signature, factor), Problem::CUTS_DO_NOT_LINE_UP, {}, degree);
  }
  return has_one_cut(about.kind) || holds_for_each_operand(signature, [&](OperandRef ref) {
           if (SpreadLevels levels; spread_cut_into(signature, ref, factor, cut, levels)) {
             return true;
           }
           Operand const& operand = get_operand(signature, ref);
           int const dim = find_dim(operand.axes, factor);
           Place const place{operand.name, ref.is_output ? -1 : ref.index, dim};
           std::int64_t const size = signature.size_of(operand.axes[dim], ref.index);
           if (about.kind == FactorKind::PARTED) {
             return refuse_into(error, place, Problem::PARTS_DO_NOT_LINE_UP, about.name, size, degree);
           }
           return about.kind == FactorKind::GROUPED
                      ? refuse_into(error, place, Problem::CUTS_INSIDE_GROUP, about.name, size, degree,
                                    about.size)
                      : refuse_into(error, find_place(signature, factor), Problem::CUTS_INSIDE_GROUP,
                                    about.name, about.size, degree, size);
         });
}

bool check_outputs_are_plain(Signature const& signature, TaskGrid const& grid, ShapeError& error) {
  for (int index = 0; index < signature.output_count(); ++index) {
    ParallelTensorShape const output = get_operand_shape(signature, grid, {true, index});
    for (PlacedLevel const& placed : output.levels) {
      if (placed.level.blocks.count > 1) {
        return refuse_unless(Cuts::ANY, error, {"the output", -1, placed.dim}, Problem::OUTPUT_IN_BLOCKS, {});
      }
    }
    if (!check_no_piece_is_empty(output, {"the output"}, error)) {
      return false;
    }
  }
  return true;
}

}  // namespace shardwise
