#include <map>

#include "evaluation.h"

// The equation is read here again, so that the signature is checked against it.

namespace shardwise::reference {
namespace {

/// A letter, or for a dimension under `...` its place counted back from their end: -1, -2 and so on.
using Subscripts = std::vector<int>;

Subscripts read_subscripts(std::string_view text, int rank) {
  auto const is_letter = [](unsigned char character) { return std::isalpha(character) != 0; };
  int unnamed = rank - static_cast<int>(std::count_if(text.begin(), text.end(), is_letter));
  Subscripts subscripts;
  for (char const character : text) {
    for (; character == '.' && unnamed > 0; --unnamed) {
      subscripts.push_back(-unnamed);
    }
    if (is_letter(character)) {
      subscripts.push_back(character);
    }
  }
  return subscripts;
}

struct Subscript {
  std::int64_t size = 1;
  int uses = 0;
  std::int64_t index = 0;
};

/// Steps through all combinations. False after the last.
bool advance(std::vector<Subscript*> const& summed) {
  return std::any_of(summed.rbegin(), summed.rend(), [](Subscript* subscript) {
    subscript->index = (subscript->index + 1) % subscript->size;
    return subscript->index != 0;
  });
}

}  // namespace

Tensor compute(EinsumAttrs const& attrs, Inputs inputs, TensorShape const& shape) {
  std::string_view const equation = attrs.equation;
  std::size_t const arrow = equation.find('-');
  std::string_view left = equation.substr(0, arrow);
  std::map<int, Subscript> all;
  std::vector<std::vector<Subscript const*>> by_input;
  for (Tensor const& input : inputs) {
    if (input.values.empty()) {
      return Tensor::filled(shape);
    }
    std::size_t const comma = left.find(',');
    std::vector<Subscript const*>& own = by_input.emplace_back();
    for (int const name : read_subscripts(left.substr(0, comma), input.rank())) {
      Subscript& subscript = all[name];
      subscript.size = std::max(subscript.size, input.size(static_cast<int>(own.size())));
      ++subscript.uses;
      own.push_back(&subscript);
    }
    left.remove_prefix(comma == std::string_view::npos ? left.size() : comma + 1);
  }

  bool const is_explicit = arrow != std::string_view::npos;
  Subscripts kept = is_explicit ? read_subscripts(equation.substr(arrow), shape.rank()) : Subscripts{};
  std::vector<Subscript*> summed;
  for (auto& [name, subscript] : all) {
    if (!is_explicit && (name < 0 || subscript.uses == 1)) {
      kept.push_back(name);
    } else if (std::find(kept.begin(), kept.end(), name) == kept.end()) {
      summed.push_back(&subscript);
    }
  }

  return Tensor::generate(shape, [&](Dims const& at) {
    for (int dim = 0; dim < at.size(); ++dim) {
      all[kept[dim]].index = at[dim];
    }
    Sum sum{shape.dtype};
    do {
      double product = 1;
      for (std::size_t input = 0; input < inputs.size(); ++input) {
        Dims position;
        for (Subscript const* const subscript : by_input[input]) {
          position.push_back(subscript->index);
        }
        double const value = read_broadcast(inputs[input], position);
        if (input + 1 < inputs.size()) {
          product = multiply(shape.dtype, product, value);
        } else {
          sum.add(product, value);
        }
      }
    } while (advance(summed));
    return sum.value();
  });
}

}  // namespace shardwise::reference
