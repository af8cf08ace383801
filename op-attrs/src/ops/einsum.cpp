#include <shardwise/op-attrs/ops/einsum.h>

#include <shardwise/op-attrs/describing.h>

#include "ops/numbered_names.h"

namespace shardwise {
namespace {

/// A letter, or a dimension under the ellipsis: 1 for its last, up to `MAX_RANK`.
using Subscript = std::uint8_t;
using Subscripts = InlineVector<Subscript, MAX_RANK>;

constexpr int SUBSCRIPT_COUNT = 128;

constexpr bool is_letter(char symbol) {
  return (symbol >= 'a' && symbol <= 'z') || (symbol >= 'A' && symbol <= 'Z');
}

/// One operand of an equation.
struct Term {
  Subscripts letters{};
  int ellipsis = -1;  ///< How many letters come before it.
  std::size_t column = 1;

  Subscripts expand(int ellipsis_rank) const {
    Subscripts subscripts;
    for (int at = 0; at <= letters.size(); ++at) {
      for (int left = at == ellipsis ? ellipsis_rank : 0; left > 0; --left) {
        subscripts.push_back(static_cast<Subscript>(left));
      }
      if (at < letters.size()) {
        subscripts.push_back(letters[at]);
      }
    }
    return subscripts;
  }
};

struct Equation {
  InlineVector<Term, MAX_INPUTS + 1> terms;
  bool has_output = false;  ///< As its last term.
};

Status parse_equation(std::string_view text, Equation& equation) {
  equation.terms.emplace_back();
  for (std::size_t at = 0; at < text.size(); ++at) {
    Term& term = equation.terms.back();
    if (is_letter(text[at])) {
      term.letters.push_back(static_cast<Subscript>(text[at]));
    } else if (term.ellipsis < 0 && text.substr(at, 3) == "...") {
      term.ellipsis = term.letters.size();
      at += 2;
    } else if (!equation.has_output && (text[at] == ',' || text.substr(at, 2) == "->")) {
      equation.has_output = text[at] == '-';
      at += equation.has_output ? 1 : 0;
      equation.terms.emplace_back().column = at + 2;
    } else if (text[at] != ' ') {
      return refuse(Problem::MALFORMED_EQUATION, "an unexpected sign", at + 1);
    }
    if (term.letters.overflowed()) {
      return refuse(Problem::OVER_LIMIT, "the rank", MAX_RANK);
    }
  }
  if (equation.terms.overflowed() || equation.terms.size() - (equation.has_output ? 1 : 0) > MAX_INPUTS) {
    return refuse(Problem::OVER_LIMIT, "the number of inputs", MAX_INPUTS);
  }
  return {};
}

/// What the inputs say of each subscript.
class SubscriptTable {
 public:
  struct Entry {
    Subscript subscript;
    std::int64_t size = 1;
    int uses = 0;
    bool is_diagonal = false;
    Axis axis{};
  };

  SubscriptTable() { places_.fill(0); }

  Entry* find(Subscript subscript) {
    return places_[subscript] == 0 ? nullptr : &entries[places_[subscript] - 1];
  }

  void add(Subscripts const& subscripts, InputShape input) {
    for (int dim = 0; dim < subscripts.size(); ++dim) {
      if (find(subscripts[dim]) == nullptr) {
        entries.emplace_back(subscripts[dim]);
        places_[subscripts[dim]] = static_cast<std::uint8_t>(entries.size());
      }
      Entry& entry = *find(subscripts[dim]);
      // The first size above 1 counts; the engine reports an input that disagrees with it.
      entry.size = entry.size == 1 ? input.size(dim) : entry.size;
      entry.is_diagonal |=
          std::find(subscripts.begin(), &subscripts[dim], subscripts[dim]) != &subscripts[dim];
      ++entry.uses;
    }
  }

  /// The ellipsis, then the letters that are used once, in their order.
  Subscripts get_implicit_output(int ellipsis_rank) {
    Subscripts output = Term{.ellipsis = 0}.expand(ellipsis_rank);
    for (Subscript letter = 'A'; letter <= 'z'; ++letter) {
      if (Entry const* const entry = find(letter); entry != nullptr && entry->uses == 1) {
        output.push_back(letter);
      }
    }
    return output;
  }

  InlineVector<Entry, MAX_FACTORS> entries;

 private:
  std::array<std::uint8_t, SUBSCRIPT_COUNT> places_;  ///< In `entries`, counted from 1.
};

Label get_subscript_name(Subscript subscript, int ellipsis_rank) {
  char const letter = static_cast<char>(subscript);
  return is_letter(letter) ? Label{std::string_view{&letter, 1}} : DIM_NAMES[ellipsis_rank - subscript];
}

}  // namespace

Status describe(EinsumAttrs const& attrs, InputShapes inputs, Signature& signature) {
  Equation equation;
  SHARDWISE_TRY(parse_equation(attrs.equation, equation));
  int const count = equation.terms.size() - (equation.has_output ? 1 : 0);
  SHARDWISE_TRY(require_inputs(inputs, count));
  SHARDWISE_TRY(require_numeric(inputs[0], "x0"));
  SHARDWISE_ASSIGN(DataType const dtype, get_widened_dtype(inputs[0].dtype(), attrs.output_dtype));

  SubscriptTable table;
  InlineVector<Subscripts, MAX_INPUTS> subscripts;
  int ellipsis_rank = 0;
  for (int index = 0; index < count; ++index) {
    Term const& term = equation.terms[index];
    SHARDWISE_TRY((term.ellipsis < 0 ? require_rank : require_rank_at_least)(
        inputs[index], NUMBERED_INPUT_NAMES[index], term.letters.size()));
    int const unnamed = inputs[index].rank() - term.letters.size();
    ellipsis_rank = std::max(ellipsis_rank, unnamed);
    table.add(subscripts.emplace_back(term.expand(unnamed)), inputs[index]);
  }
  Subscripts const output = equation.has_output ? equation.terms.back().expand(ellipsis_rank)
                                                : table.get_implicit_output(ellipsis_rank);
  if (table.entries.overflowed() || output.overflowed()) {
    return output.overflowed() ? refuse(Problem::OVER_LIMIT, "the rank", MAX_RANK)
                               : refuse(Problem::OVER_LIMIT, "the number of letters", MAX_FACTORS);
  }

  for (SubscriptTable::Entry& entry : table.entries) {
    FactorKind const kind =
        entry.is_diagonal ? FactorKind::WHOLE
                          : (output.contains(entry.subscript) ? FactorKind::CARRIED : FactorKind::SUMMED);
    entry.axis = signature.factor(kind, get_subscript_name(entry.subscript, ellipsis_rank), entry.size);
  }
  for (int index = 0; index < count; ++index) {
    Axes const named =
        subscripts[index].map([&](Subscript subscript) { return table.find(subscript)->axis; });
    Axes& axes = signature.input(NUMBERED_INPUT_NAMES[index], inputs[0].dtype())
                     .append(get_broadcast_axes(named, inputs[index]));
    // Sizes broadcast between operands, never along a diagonal.
    for (int dim = 0; dim < axes.size(); ++dim) {
      axes[dim] = axes.contains(named[dim]) ? named[dim] : axes[dim];
    }
    if (index < MAX_LINEAR_SETS) {
      signature.linear_in({index});
    }
  }
  Axes& result = signature.output("y", dtype);
  for (Subscript const subscript : output) {
    SubscriptTable::Entry const* const entry = table.find(subscript);
    if (entry == nullptr || result.contains(entry->axis)) {
      return refuse(Problem::MALFORMED_EQUATION,
                    entry == nullptr ? Label{"a letter of no input"} : Label{"a repeated output"},
                    equation.terms.back().column);
    }
    result.push_back(entry->axis);
  }
  signature.operations_per_point = count;
  return {};
}

}  // namespace shardwise
