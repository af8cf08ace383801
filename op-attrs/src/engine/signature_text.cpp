#include <shardwise/op-attrs/signature.h>

#include <fmt/format.h>

namespace shardwise {
namespace {

void append(std::string& list, std::string_view item, std::string_view separator = ", ") {
  list += list.empty() ? "" : separator;
  list += item;
}

std::string list_operands(Signature const& signature, std::span<Operand const> operands, bool repeats) {
  std::string list;
  for (Operand const& operand : operands) {
    std::string axes;
    for (Axis const axis : operand.axes) {
      append(axes, axis.factor == NO_FACTOR ? "1" : signature.factors[axis.factor].name.view());
    }
    append(list, fmt::format("{}[{}]{}", operand.name.view(), axes, repeats ? "..." : ""));
  }
  return list;
}

std::string list_inputs(Signature const& signature, IndexSet set) {
  std::string list;
  for (int index = 0; index < signature.inputs.size(); ++index) {
    if (set.contains(index)) {
      append(list, signature.inputs[index].name.view());
    }
  }
  return list;
}

std::string list_factors(Signature const& signature, IndexSet set) {
  std::string list;
  for (int index = 0; index < signature.factors.size(); ++index) {
    if (set.contains(index)) {
      append(list, signature.factors[index].name.view());
    }
  }
  return list;
}

std::string list_factors(Signature const& signature, FactorKind kind) {
  std::string list;
  for (Factor const& factor : signature.factors) {
    if (factor.kind != kind) {
      continue;
    }
    append(list, factor.name.view());
    if (std::string const addends = list_inputs(signature, factor.addends); !addends.empty()) {
      list += fmt::format(" (then adds {})", addends);
    }
    if (factor.window < 0) {
      continue;
    }
    if (auto const& [window, axes, mapping] = signature.windows[factor.window]; mapping != Mapping::SLIDING) {
      list += fmt::format(" ({}, from {} to {})", mapping, axes.input.size, axes.output.size);
    } else {
      list += fmt::format(" ({}kernel {}, stride {}, dilation {}, padding [{}, {}])",
                          window.transposed ? "transposed, " : "", window.kernel, window.stride,
                          window.dilation, window.padding.before, window.padding.after);
    }
  }
  return list;
}

}  // namespace

std::string to_string(Signature const& signature) {
  std::string text = fmt::format("{}: {} -> {}", signature.name.view(),
                                 list_operands(signature, signature.inputs, signature.repeats_input),
                                 list_operands(signature, signature.outputs, signature.repeats_output));
  for (FactorKind const kind :
       {FactorKind::WINDOWED, FactorKind::GROUPED, FactorKind::SHARED, FactorKind::FLATTENED,
        FactorKind::PARTED, FactorKind::SUMMED, FactorKind::EXCHANGED, FactorKind::WHOLE}) {
    if (std::string const factors = list_factors(signature, kind); !factors.empty()) {
      text += fmt::format("\n  {}: {}", to_string(kind), factors);
    }
  }
  for (Statistic const& statistic : signature.statistics) {
    text += fmt::format("\n  statistic {}: {} over {}", statistic.name, statistic.combination,
                        list_factors(signature, statistic.over));
    text += statistic.per.empty() ? "" : ", for each of " + list_factors(signature, statistic.per);
  }
  if (!signature.unbroken.empty()) {
    text += "\n  not in blocks: " + list_factors(signature, signature.unbroken);
  }
  std::string sets;
  for (IndexSet const set : signature.linear_sets) {
    append(sets, fmt::format("{{{}}}", list_inputs(signature, set)), " or ");
  }
  if (!signature.nonlinearity.empty()) {
    text += fmt::format("\n  not linear, because of {}", signature.nonlinearity.view());
  } else {
    text += sets.empty() ? "\n  not linear" : "\n  linear in: " + sets;
  }
  if (signature.copies_become != NO_FACTOR) {
    text +=
        fmt::format("\n  spare copies become: {}", signature.factors[signature.copies_become].name.view());
  }
  if (DegreeChange const& change = signature.degree_change; change.target != DegreeChange::Target::NONE) {
    text +=
        fmt::format("\n  {} the {} by {}", change.divided_by > 1 ? "divides" : "multiplies",
                    change.target == DegreeChange::Target::SHARD ? fmt::format("degree of d{}", change.dim)
                    : change.target == DegreeChange::Target::SUM ? "sum degree"
                                                                 : "discard-copy degree",
                    std::max(change.times, change.divided_by));
  }
  return text;
}

}  // namespace shardwise
