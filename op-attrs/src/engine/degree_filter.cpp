#include <shardwise/op-attrs/parallelization_view.h>

#include "scanner.h"

namespace shardwise {
namespace {

/// One word of a filter.
struct AxisChoice {
  std::string name;
  std::optional<std::int64_t> degree;

  bool names(std::string_view axis) const {
    return axis == name || (name == "sum" && axis.starts_with("sum("));
  }
};

std::vector<std::string> list_axis_names(Signature const& signature) {
  std::vector<std::string> names;
  for (int axis = 0; axis <= signature.factors.size() + signature.linear_sets.size(); ++axis) {
    names.push_back(get_grid_axis_name(signature, axis));
  }
  return names;
}

Parsed<AxisChoice> parse_axis_choice(Scanner& scanner, std::vector<std::string> const& axes) {
  // The longest that fits, since a custom operator's names may hold any letter.
  AxisChoice choice;
  for (std::string const& name : axes) {
    if (name.size() > choice.name.size() && scanner.has_word_next(name)) {
      choice.name = name;
    }
  }
  if (choice.name.empty() && scanner.has_word_next("sum")) {
    choice.name = "sum";
  }
  if (choice.name.empty()) {
    return scanner.expected(fmt::format("one of the operator's axes ({})", fmt::join(axes, ", ")));
  }
  scanner.accept(choice.name);
  if (scanner.accept("/")) {
    SHARDWISE_ASSIGN(choice.degree, scanner.number());
    if (*choice.degree < 1) {
      return scanner.expected("a degree of 1 or more");
    }
  }
  return choice;
}

}  // namespace

Parsed<DegreeFilter> parse_degree_filter(Signature const& signature, std::string_view text) {
  std::vector<std::string> const axes = list_axis_names(signature);
  Scanner scanner{text, "'batch heads/8 copy'"};
  std::vector<AxisChoice> choices;
  bool allows_others = scanner.at_end();
  while (!scanner.at_end()) {
    if (scanner.accept("*")) {
      allows_others = true;
    } else {
      SHARDWISE_ASSIGN(choices.emplace_back(), parse_axis_choice(scanner, axes));
    }
    scanner.accept(",");
  }
  return DegreeFilter{
      [choices = std::move(choices), allows_others](std::string_view axis, std::int64_t degree) {
        bool is_named = false;
        for (AxisChoice const& choice : choices) {
          if (choice.names(axis) && choice.degree.value_or(degree) == degree) {
            return true;
          }
          is_named |= choice.names(axis);
        }
        return !is_named && (allows_others || degree == 1);
      }};
}

}  // namespace shardwise
