#include <shardwise/op-attrs/ops/opaque.h>

#include <cctype>

#include <shardwise/op-attrs/describing.h>
#include <shardwise/op-attrs/tasks.h>

#include "ops/numbered_names.h"

namespace shardwise {
namespace {

/// A name with its mark, or the star.
struct RuleWord {
  std::string_view name;
  char mark = 0;
  std::size_t column = 1;

  bool is_star() const { return name == "*"; }
};

struct Rule {
  std::vector<std::vector<RuleWord>> terms{1};  ///< The inputs', then the outputs'.
  int input_count = 0;
};

Result<Rule> parse_rule(std::string_view text) {
  auto const is_in_name = [&](std::size_t at) {
    return at < text.size() && (std::isalnum(static_cast<unsigned char>(text[at])) != 0 || text[at] == '_');
  };
  Rule rule;
  for (std::size_t at = 0; at < text.size();) {
    std::vector<RuleWord>& term = rule.terms.back();
    std::size_t const begin = at++;
    if (is_in_name(begin)) {
      while (is_in_name(at)) {
        ++at;
      }
      term.push_back({text.substr(begin, at - begin), 0, begin + 1});
      if (at < text.size() && (text[at] == '+' || text[at] == '^')) {
        term.back().mark = text[at++];
      }
    } else if (text[begin] == '*' &&
               std::none_of(term.begin(), term.end(), [](RuleWord const& word) { return word.is_star(); })) {
      term.push_back({"*", 0, begin + 1});
    } else if (text[begin] == ',') {
      rule.terms.emplace_back();
    } else if (rule.input_count == 0 && text.substr(begin, 2) == "->") {
      ++at;
      rule.input_count = static_cast<int>(rule.terms.size());
      rule.terms.emplace_back();
    } else if (text[begin] != ' ') {
      return refuse(Problem::MALFORMED_EQUATION, "an unexpected sign", begin + 1);
    }
    if (rule.terms.size() > MAX_INPUTS + MAX_OUTPUTS || rule.terms.back().size() > MAX_RANK + 1) {
      return refuse(Problem::MALFORMED_EQUATION, "too many names", begin + 1);
    }
  }
  if (rule.input_count == 0) {
    return refuse(Problem::MALFORMED_EQUATION, "no arrow", text.size() + 1);
  }
  return rule;
}

/// What the operands say of one name, or of one dimension under the star.
struct RuleIndex {
  std::string_view name;
  int from_last = 0;  ///< Under the star.
  std::int64_t size = 1;
  bool is_summed = false;
  bool is_whole = false;
  bool is_read = false;
  int output_count = 0;
  std::size_t column = 1;
};

/// Gives each dimension of an operand its place in `indices`.
Result<Dims> place_dims(std::vector<RuleWord> const& term, TensorShape const& shape, Place const& place,
                        bool is_output, std::vector<RuleIndex>& indices) {
  auto const named = static_cast<int>(
      std::count_if(term.begin(), term.end(), [](RuleWord const& word) { return !word.is_star(); }));
  bool const has_star = named < std::ssize(term);
  if (has_star ? shape.rank() < named : shape.rank() != named) {
    return refuse_at(place, has_star ? Problem::RANK_TOO_LOW : Problem::WRONG_RANK, {}, shape.rank(), named);
  }
  Dims places;
  for (RuleWord const& word : term) {
    for (int left = word.is_star() ? shape.rank() - named : 1; left > 0; --left) {
      auto found = std::find_if(indices.begin(), indices.end(), [&](RuleIndex const& index) {
        return index.name == word.name && index.from_last == left;
      });
      RuleIndex& index = found != indices.end() ? *found : indices.emplace_back(RuleIndex{word.name, left});
      std::int64_t const size = shape.dims[places.size()];
      index.is_summed |= word.mark == '+';
      index.is_whole |= word.mark == '^' || places.contains(&index - indices.data());
      index.is_read |= !is_output;
      index.output_count += is_output ? 1 : 0;
      index.column = word.column;
      if (!is_output && index.size == 1) {
        index.size = size;
      }
      places.push_back(&index - indices.data());
    }
  }
  return places;
}

/// `axes` has the dimensions of `shapes`, and gets the factors that the rule lets be split.
Status apply_rule(std::string_view text, std::vector<TensorShape> const& shapes, int input_count,
                  std::vector<Axes>& axes, Signature& signature) {
  SHARDWISE_ASSIGN(Rule const rule, parse_rule(text));
  int const output_count = static_cast<int>(shapes.size()) - input_count;
  if (rule.input_count != input_count) {
    return refuse(Problem::INPUT_COUNT, {}, input_count, rule.input_count, rule.input_count);
  }
  if (rule.terms.size() != shapes.size()) {
    return refuse(Problem::MALFORMED_EQUATION, "another output count", text.find("->") + 1);
  }
  auto const get_place = [&](int operand, int dim) {
    return operand < input_count ? Place{NUMBERED_INPUT_NAMES[operand], operand, dim}
                                 : Place{NUMBERED_OUTPUT_NAMES[operand - input_count], -1, dim};
  };
  std::vector<RuleIndex> indices;
  std::vector<Dims> places(shapes.size());
  for (int operand = 0; operand < std::ssize(shapes); ++operand) {
    SHARDWISE_ASSIGN(places[operand], place_dims(rule.terms[operand], shapes[operand], get_place(operand, -1),
                                                 operand >= input_count, indices));
  }

  std::vector<std::optional<Axis>> split(indices.size());
  for (std::size_t at = 0; at < indices.size(); ++at) {
    RuleIndex const& index = indices[at];
    if (index.is_summed && index.output_count > 0) {
      return refuse(Problem::MALFORMED_EQUATION, "a summed output", index.column);
    }
    if (index.is_read && !index.is_whole && (index.is_summed || index.output_count == output_count)) {
      if (signature.factors.size() == MAX_FACTORS) {
        return refuse(Problem::OVER_LIMIT, "the number of names", MAX_FACTORS - 1);
      }
      split[at] = signature.factor(
          index.is_summed ? FactorKind::SUMMED : FactorKind::CARRIED,
          index.name == "*" ? DIM_NAMES[signature.factors.size() % MAX_RANK] : Label{index.name}, index.size);
    }
  }
  for (int operand = 0; operand < std::ssize(shapes); ++operand) {
    for (int dim = 0; dim < shapes[operand].rank(); ++dim) {
      std::optional<Axis> const& axis = split[places[operand][dim]];
      std::int64_t const size = shapes[operand].dims[dim];
      if (axis && size == axis->size) {
        axes[operand][dim] = *axis;
      } else if (axis && (size != 1 || operand >= input_count)) {
        return refuse_at(get_place(operand, dim), Problem::WRONG_SIZE, {}, size, axis->size);
      }
    }
  }
  return {};
}

}  // namespace

Status describe(OpaqueAttrs const& attrs, InputShapes inputs, Signature& signature) {
  SHARDWISE_TRY(require_inputs(inputs, 1));
  SHARDWISE_TRY(require_at_least("the number of outputs", std::ssize(attrs.outputs), 1));
  if (inputs.size() > MAX_INPUTS) {
    return refuse(Problem::OVER_LIMIT, "the number of inputs", MAX_INPUTS);
  }
  if (attrs.outputs.size() > MAX_OUTPUTS) {
    return refuse(Problem::OVER_LIMIT, "the number of outputs", MAX_OUTPUTS);
  }
  std::vector<TensorShape> shapes;
  shapes.reserve(inputs.size() + attrs.outputs.size());
  for (int index = 0; index < inputs.size(); ++index) {
    shapes.push_back(inputs[index].shape());
  }
  for (TensorShape const& output : attrs.outputs) {
    SHARDWISE_TRY(validate(output));
    shapes.push_back(output);
  }

  Axis const whole = signature.whole("all", 1);
  std::vector<Axes> axes;
  axes.reserve(shapes.size());
  for (TensorShape const& shape : shapes) {
    axes.push_back(
        shape.dims.map([&](std::int64_t size) { return size == 1 ? UNIT_AXIS : whole.resized(size); }));
  }
  if (!attrs.rule.empty()) {
    SHARDWISE_TRY(apply_rule(attrs.rule, shapes, inputs.size(), axes, signature));
  }
  for (int index = 0; index < std::ssize(shapes); ++index) {
    (index < inputs.size()
         ? signature.input(NUMBERED_INPUT_NAMES[index], shapes[index].dtype)
         : signature.output(NUMBERED_OUTPUT_NAMES[index - inputs.size()], shapes[index].dtype))
        .append(axes[index]);
  }
  signature.is_random = attrs.is_random;
  signature.operations_per_point = 1;
  return {};
}

OpaqueAttrs get_local_operator(OpaqueAttrs const& attrs, InputShapes /*whole*/, TaskPieces const& task) {
  OpaqueAttrs local = attrs;
  for (std::size_t index = 0; index < local.outputs.size(); ++index) {
    local.outputs[index].dims = get_dims(task.outputs[index].box);
  }
  return local;
}

}  // namespace shardwise
