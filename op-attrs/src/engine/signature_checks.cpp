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
      signature.extra_work.overflowed()) {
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

bool has_fitting_size(Signature const& signature, Axis axis, bool is_output) {
  Factor const& factor = signature.factors[axis.factor];
  switch (factor.kind) {
    case FactorKind::CARRIED:
    case FactorKind::SUMMED:
      return axis.size == factor.size;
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

Status check_factor(Signature const& signature, int index) {
  Factor const& factor = signature.factors[index];
  if (factor.size < 1 || !is_known(factor.kind)) {
    return malformed(factor.name, "bad size or kind");
  }
  for (Operand const& output : signature.outputs) {
    bool const is_summed = factor.kind == FactorKind::SUMMED;
    if (factor.kind != FactorKind::WHOLE && indexes(index, output) == is_summed) {
      return malformed(factor.name,
                       is_summed ? Label{"summed, yet in output"} : Label{"missing from an output"});
    }
  }
  for (int input = 0; input < signature.inputs.size(); ++input) {
    bool const is_indexed = indexes(index, signature.inputs[input]);
    if (factor.addends.contains(input) && (is_indexed || factor.kind != FactorKind::SUMMED)) {
      return malformed(factor.name, "bad addend");
    }
    bool const is_of_first_only = factor.kind == FactorKind::WINDOWED || factor.kind == FactorKind::FLATTENED;
    if (is_of_first_only && (is_indexed != (input == 0) || signature.repeats_input)) {
      return malformed(factor.name, "not of input 0 alone");
    }
  }
  if (factor.kind == FactorKind::FLATTENED && signature.output_count() != 1) {
    return malformed(factor.name, "several outputs");
  }
  if (factor.kind == FactorKind::WINDOWED) {
    if (factor.window < 0 || factor.window >= signature.windows.size()) {
      return malformed(factor.name, "no window");
    }
    SlidingWindow const& sliding = signature.windows[factor.window];
    SHARDWISE_ASSIGN(std::int64_t const size,
                     get_output_size(sliding.window, sliding.axes.input.size, factor.name));
    if (size != sliding.axes.output.size) {
      return malformed(factor.name, "wrong output size");
    }
  }
  return {};
}

Status check_linear_sets(Signature const& signature) {
  for (IndexSet const& set : signature.linear_sets) {
    if (set.empty() || set.first() >= signature.inputs.size()) {
      return malformed("a linear set", "no such input");
    }
    auto const sets = std::count_if(signature.linear_sets.begin(), signature.linear_sets.end(),
                                    [&](IndexSet other) { return other.contains(set.first()); });
    bool const is_addend =
        std::any_of(signature.factors.begin(), signature.factors.end(),
                    [&](Factor const& factor) { return factor.addends.contains(set.first()); });
    if (sets > 1 || is_addend) {
      return malformed(signature.inputs[set.first()].name, "leads a set, yet shared");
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
  return check_linear_sets(signature);
}

}  // namespace shardwise
