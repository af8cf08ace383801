#include <fmt/format.h>

#include "rules.h"

namespace shardwise::onnx_reader {
namespace {

constexpr std::string_view ELLIPSIS = "...";

/// In alphabetical order, after an ellipsis if `terms` have one: the letters of `terms` that `is_kept` takes.
template <typename IsKept>
std::string select_labels(std::string const& terms, IsKept const& is_kept) {
  std::string labels{terms.find(ELLIPSIS) != std::string::npos ? ELLIPSIS : ""};
  for (char label = 'A'; label <= 'z'; ++label) {
    labels.append(terms.find(label) != std::string::npos && is_kept(label) ? 1 : 0, label);
  }
  return labels;
}

/// Multiplies from left to right, as PyTorch does without opt_einsum. One operator for three operands would
/// loop over all of their labels at once.
Values einsum(Call const& call) {
  std::string equation = call.text("equation", "");
  std::erase(equation, ' ');
  std::size_t const arrow = equation.find("->");
  std::string terms = equation.substr(0, arrow);
  Values inputs = call.inputs();
  if (std::count(terms.begin(), terms.end(), ',') + 1 != std::ssize(inputs)) {
    reject_shape(fmt::format("the equation must have a term for each of the {} inputs", inputs.size()));
  }
  auto const is_single = [&](char label) { return terms.find(label) == terms.rfind(label); };
  std::string const result =
      "->" + (arrow != std::string::npos ? equation.substr(arrow + 2) : select_labels(terms, is_single));
  while (inputs.size() > 2) {
    std::size_t const pair_end = terms.find(',', terms.find(',') + 1);
    std::string const pair = terms.substr(0, pair_end);
    std::string const later = terms.substr(pair_end) + result;
    std::string const kept =
        select_labels(pair, [&](char label) { return later.find(label) != std::string::npos; });
    inputs[1] = call.builder.apply(EinsumAttrs{fmt::format("{}->{}", pair, kept)}, {inputs[0], inputs[1]});
    inputs.erase(inputs.begin());
    terms.replace(0, pair_end, kept);
  }
  return {call.builder.apply(EinsumAttrs{terms + result}, inputs)};
}

constexpr std::array EINSUM_RULES{
    Rule{"Einsum", "equation", einsum},
};

}  // namespace

std::span<Rule const> get_einsum_rules() {
  return EINSUM_RULES;
}

}  // namespace shardwise::onnx_reader
