#include <shardwise/op-attrs/signature.h>

#include "engine/roles.h"

namespace shardwise {
namespace {

tl::unexpected<ShapeError> malformed(Label const& where, Label const& why, int dim = -1) {
  return refuse_at({where, -1, dim}, Problem::MALFORMED_SIGNATURE, why);
}

Status check_outline(Signature const& signature) {
  if (signature.factors.overflowed() || signature.inputs.overflowed() || signature.outputs.overflowed() ||
      signature.windows.overflowed() || signature.linear_sets.overflowed() ||
      signature.extra_work.overflowed() || signature.statistics.overflowed()) {
    return malformed("its lists", "too many entries");
  }
  if (signature.inputs.empty() || signature.outputs.empty()) {
    return malformed("its operands", "no input or no output");
  }
  if ((signature.repeats_input && signature.inputs.size() != 1) ||
      (signature.repeats_output && signature.outputs.size() != 1) ||
      ((signature.repeats_input || signature.repeats_output) && signature.parts.empty()) ||
      std::any_of(signature.parts.begin(), signature.parts.end(),
                  [](std::int64_t size) { return size < 1; })) {
    return malformed("its parts", "bad repetition");
  }
  if (signature.degree_change.target != DegreeChange::Target::NONE) {
    return malformed("degree_change", "it is not for users");
  }
  if (int const factor = signature.copies_become; factor != NO_FACTOR) {
    bool usable = factor >= 0 && factor < signature.factors.size();
    for (int index = 0; usable && index < std::min(signature.first_weight, signature.inputs.size());
         ++index) {
      usable = !indexes(factor, signature.inputs[index]);
    }
    FactorKind const kind = usable ? signature.factors[factor].kind : FactorKind::WHOLE;
    if (kind != FactorKind::CARRIED && kind != FactorKind::GROUPED &&
        !(kind == FactorKind::SUMMED && signature.nonlinearity.empty())) {
      return malformed("copies_become", "not a weight's factor");
    }
  }
  return {};
}

/// Of positive sizes.
bool add_up_to(std::span<std::int64_t const> sizes, std::int64_t total) {
  for (std::int64_t const size : sizes) {
    if (size > total) {
      return false;
    }
    total -= size;
  }
  return total == 0;
}

bool has_fitting_size(Signature const& signature, Axis axis, bool is_output) {
  Factor const& factor = signature.factors[axis.factor];
  switch (factor.kind) {
    case FactorKind::CARRIED:
    case FactorKind::SUMMED:
    case FactorKind::EXCHANGED:
      return axis.size == factor.size;
    case FactorKind::SHARED:
      return axis.size == factor.size || (!is_output && axis.size >= 1 && factor.size % axis.size == 0);
    case FactorKind::PARTED:
      if (is_output ? signature.repeats_output : signature.repeats_input) {
        return axis.size == PART_SIZE;
      }
      return axis.size == factor.size && add_up_to(signature.parts, axis.size);
    case FactorKind::WHOLE:
      return axis.size >= 1 ||
             (axis.size == PART_SIZE && (is_output ? signature.repeats_output : signature.repeats_input));
    case FactorKind::WINDOWED: {
      WindowedAxes const& axes = signature.windows[factor.window].axes;
      return axis.size == (is_output ? axes.output : axes.input).size;
    }
    case FactorKind::GROUPED:
      return axis.size >= 1 && axis.size % factor.size == 0;
    case FactorKind::FLATTENED:
      return axis.size >= 1;
  }
  return false;
}

Status check_operand(Signature const& signature, Operand const& operand, bool is_output) {
  if (operand.axes.overflowed() || !is_known(operand.dtype)) {
    return malformed(operand.name, "bad rank or type");
  }
  IndexSet seen;
  for (int dim = 0; dim < operand.axes.size(); ++dim) {
    Axis const axis = operand.axes[dim];
    if (axis.factor == NO_FACTOR && axis.size == 1) {
      continue;
    }
    if (axis.factor < 0 || axis.factor >= signature.factors.size()) {
      return malformed(operand.name, "no such factor", dim);
    }
    if (!has_fitting_size(signature, axis, is_output)) {
      return malformed(operand.name, "not its factor's size", dim);
    }
    FactorKind const kind = signature.factors[axis.factor].kind;
    if (seen.contains(axis.factor) && kind != FactorKind::WHOLE && kind != FactorKind::FLATTENED) {
      return malformed(operand.name, "a factor used twice", dim);
    }
    seen.insert(axis.factor);
  }
  return {};
}

Status check_window(Signature const& signature, Factor const& factor) {
  if (factor.window < 0 || factor.window >= signature.windows.size()) {
    return malformed(factor.name, "no window");
  }
  auto const& [window, axes, mapping] = signature.windows[factor.window];
  bool const spans = factor.kind == FactorKind::SUMMED || factor.kind == FactorKind::EXCHANGED;
  if (spans ? axes.output.size != 1 || mapping != Mapping::SLIDING || window.transposed
            : factor.kind != FactorKind::WINDOWED) {
    return malformed(factor.name, "no use for a window");
  }
  if (mapping != Mapping::SLIDING) {
    bool const shifts = mapping == Mapping::REFLECT || mapping == Mapping::EDGE || mapping == Mapping::WRAP;
    auto const [least, most] = std::minmax(axes.input.size, axes.output.size);
    bool const fits = is_known(mapping) && least >= 1 && most <= MAX_RESAMPLED_SIZE &&
                      window.padding.before >= -most && window.padding.before <= most &&
                      (shifts || window.padding.before == 0) &&
                      (mapping != Mapping::WRAP || axes.output.size <= 3 * axes.input.size);
    return fits ? Status{} : malformed(factor.name, "bad mapping");
  }
  SHARDWISE_ASSIGN(std::int64_t const size, get_output_size(window, axes.input.size, factor.name));
  return size == axes.output.size ? Status{} : malformed(factor.name, "wrong output size");
}

Status check_factor(Signature const& signature, int index) {
  Factor const& factor = signature.factors[index];
  if (factor.size < 1 || !is_known(factor.kind)) {
    return malformed(factor.name, "bad size or kind");
  }
  for (Operand const& output : signature.outputs) {
    bool const is_summed = factor.kind == FactorKind::SUMMED;
    if (factor.kind != FactorKind::WHOLE && factor.kind != FactorKind::EXCHANGED &&
        indexes(index, output) == is_summed) {
      return malformed(factor.name,
                       is_summed ? Label{"summed, yet in output"} : Label{"missing from an output"});
    }
  }
  for (int input = 0; input < signature.inputs.size(); ++input) {
    bool const is_indexed = indexes(index, signature.inputs[input]);
    if (factor.addends.contains(input) && (is_indexed || factor.kind != FactorKind::SUMMED)) {
      return malformed(factor.name, "bad addend");
    }
    bool const is_of_first = factor.window >= 0 || factor.kind == FactorKind::FLATTENED;
    if (is_of_first && (input == 0 ? !is_indexed || signature.repeats_input
                                   : is_indexed && factor.kind == FactorKind::FLATTENED)) {
      return malformed(factor.name, "not of input 0 alone");
    }
  }
  if (factor.kind == FactorKind::EXCHANGED && !get_exchanged_factors(signature).contains(index)) {
    return malformed(factor.name, "no statistic");
  }
  if (factor.kind == FactorKind::FLATTENED && signature.output_count() != 1) {
    return malformed(factor.name, "several outputs");
  }
  return factor.kind == FactorKind::WINDOWED || factor.window >= 0 ? check_window(signature, factor)
                                                                   : Status{};
}

Status check_statistics(Signature const& signature) {
  IndexSet const splittable =
      signature.find_factors(FactorKind::EXCHANGED) | signature.find_factors(FactorKind::SUMMED);
  for (Statistic const& statistic : signature.statistics) {
    if (!(statistic.over - splittable).empty() || !(statistic.over & statistic.per).empty() ||
        statistic.per.size() > MAX_RANK ||
        (!statistic.per.empty() && statistic.per.list().back() >= signature.factors.size())) {
      return malformed(statistic.name, "bad factors");
    }
    if (!is_known(statistic.combination) || !is_known(statistic.dtype) || statistic.width < 0 ||
        statistic.width > MAX_WINDOW_SPAN) {
      return malformed(statistic.name, "bad kind, type or width");
    }
  }
  return {};
}

Status check_band(Signature const& signature) {
  auto const exists = [&](int factor) { return factor >= 0 && factor < signature.factors.size(); };
  if (std::optional<Band> const& band = signature.band;
      band && (!exists(band->rows) || !exists(band->columns) || band->rows == band->columns)) {
    return malformed("its band", "bad factors");
  }
  return {};
}

Status check_linear_sets(Signature const& signature) {
  for (IndexSet const& set : signature.linear_sets) {
    int const leader =
        (set - get_addends(signature)).empty() ? signature.inputs.size() : get_leader(signature, set);
    if (leader >= signature.inputs.size()) {
      return malformed("a linear set", "no input leads it");
    }
    if (std::count_if(signature.linear_sets.begin(), signature.linear_sets.end(),
                      [&](IndexSet other) { return other.contains(leader); }) > 1) {
      return malformed(signature.inputs[leader].name, "leads a set, yet shared");
    }
  }
  return {};
}

}  // namespace

Status validate(Signature const& signature) {
  SHARDWISE_TRY(check_outline(signature));
  for (int factor = 0; factor < signature.factors.size(); ++factor) {
    SHARDWISE_TRY(check_factor(signature, factor));
  }
  for (Operand const& input : signature.inputs) {
    SHARDWISE_TRY(check_operand(signature, input, false));
  }
  for (Operand const& output : signature.outputs) {
    SHARDWISE_TRY(check_operand(signature, output, true));
  }
  SHARDWISE_TRY(check_statistics(signature));
  SHARDWISE_TRY(check_band(signature));
  return check_linear_sets(signature);
}

}  // namespace shardwise
