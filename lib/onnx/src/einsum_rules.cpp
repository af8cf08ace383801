#include <fmt/format.h>

#include "call.h"

namespace shardwise::onnx_reader {
namespace {

/// A tensor with a label for each dimension. Those of an ellipsis are digits, with 0 for the last.
struct Labelled {
  Value value;
  std::string labels;

  std::int64_t size(char label) const {
    std::size_t const dim = labels.find(label);
    return dim == std::string::npos ? 1 : value.size(static_cast<int>(dim));
  }
};

/// The labels that are among `others`, or else those that are not.
std::string filter_labels(std::string labels, std::string const& others, bool are_among) {
  std::erase_if(labels, [&](char label) { return (others.find(label) != std::string::npos) != are_among; });
  return labels;
}

/// The labels of `term`, whose ellipsis, if it has one, stands for `hidden` dimensions.
std::string read_labels(std::string term, std::int64_t hidden) {
  std::string labels = term;
  if (std::size_t const ellipsis = term.find("..."); ellipsis != std::string::npos) {
    term.erase(ellipsis, 3);
    labels = term;
    for (std::int64_t dim = 0; dim < hidden; ++dim) {
      labels.insert(ellipsis, 1, static_cast<char>('0' + dim));
    }
  }
  for (char const label : term) {
    if (!(label >= 'a' && label <= 'z') && !(label >= 'A' && label <= 'Z')) {
      reject_attribute("the equation's labels must be letters");
    }
    if (term.find(label) != term.rfind(label)) {
      reject(fmt::format("the label {} is repeated within a term, and diagonals are not supported", label));
    }
  }
  return labels;
}

/// A dimension for each group, which merges its labels. A label that `x` lacks has size 1.
Value arrange(Builder& builder, Labelled const& x, std::vector<std::string> const& groups) {
  Dims permutation;
  Integers dims;
  for (std::string const& group : groups) {
    dims.push_back(1);
    for (char const label : filter_labels(group, x.labels, true)) {
      permutation.push_back(static_cast<std::int64_t>(x.labels.find(label)));
      dims.back() *= x.size(label);
    }
  }
  return builder.reshape(builder.transpose(x.value, permutation), dims);
}

std::vector<std::string> one_by_one(std::string const& labels) {
  std::vector<std::string> groups;
  for (char const label : labels) {
    groups.emplace_back(1, label);
  }
  return groups;
}

Labelled sum_all_but(Builder& builder, Labelled const& x, std::string const& kept) {
  Dims dims;
  for (char const label : filter_labels(x.labels, kept, false)) {
    dims.push_back(static_cast<std::int64_t>(x.labels.find(label)));
  }
  return {dims.empty() ? x.value : builder.apply(ReduceAttrs{ReduceOp::SUM, dims, false}, {x.value}),
          filter_labels(x.labels, kept, true)};
}

/// One batched product. Only summed labels are merged, so that each of the others can be split.
Labelled contract(Builder& builder, Labelled a, Labelled b, std::string const& kept) {
  // A summed label of size 1 on one side is broadcast, so each side can sum its own.
  std::string inner = filter_labels(filter_labels(a.labels, b.labels, true), kept, false);
  std::erase_if(inner, [&](char label) { return a.size(label) == 1 || b.size(label) == 1; });
  for (char const label : inner) {
    if (a.size(label) != b.size(label)) {
      reject_shape(fmt::format("the label {} has the sizes {} and {}", label, a.size(label), b.size(label)));
    }
  }
  a = sum_all_but(builder, a, kept + inner);
  b = sum_all_but(builder, b, kept + inner);

  auto const get_last_own = [](Labelled const& x, Labelled const& other) {
    std::string const own = filter_labels(x.labels, other.labels, false);
    return own.empty() ? own : own.substr(own.size() - 1);
  };
  std::string const rows = get_last_own(a, b);
  std::string const columns = get_last_own(b, a);
  std::string const batch =
      filter_labels(a.labels + filter_labels(b.labels, a.labels, false), rows + inner + columns, false);
  auto const as_matrices = [&](Labelled const& x, std::string const& first, std::string const& second) {
    std::vector<std::string> groups = one_by_one(batch);
    groups.insert(groups.end(), {first, second});
    return arrange(builder, x, groups);
  };
  Value const left = as_matrices(a, rows, inner);
  Value const product = builder.apply(BatchMatmulAttrs{}, {left, as_matrices(b, inner, columns)});
  Integers dims(product.shape().dims.begin(), product.shape().dims.end() - 2);
  dims.insert(dims.end(), rows.size(), product.size(product.rank() - 2));
  dims.insert(dims.end(), columns.size(), product.size(product.rank() - 1));
  return {builder.reshape(product, dims), batch + rows + columns};
}

std::vector<Labelled> label_inputs(Call const& call, std::string const& terms) {
  Values const inputs = call.inputs();
  if (std::count(terms.begin(), terms.end(), ',') + 1 != std::ssize(inputs)) {
    reject_shape(fmt::format("the equation must have a term for each of the {} inputs", inputs.size()));
  }
  std::vector<Labelled> operands;
  std::size_t start = 0;
  for (Value const& input : inputs) {
    std::string const term = terms.substr(start, terms.find(',', start) - start);
    start += term.size() + 1;
    operands.push_back({input, read_labels(term, input.rank() + 3 - std::ssize(term))});
    if (std::ssize(operands.back().labels) != input.rank()) {
      reject_shape(fmt::format("the term '{}' does not fit {}", term, to_string(input.shape())));
    }
  }
  return operands;
}

/// `all` are the labels of every input.
std::string get_result_labels(std::string const& equation, std::string const& all) {
  std::int64_t hidden = 0;
  while (all.find(static_cast<char>('0' + hidden)) != std::string::npos) {
    ++hidden;
  }
  std::string term;
  if (std::size_t const arrow = equation.find("->"); arrow != std::string::npos) {
    term = equation.substr(arrow + 2);
  } else {
    term = "...";
    for (char label = 'A'; label <= 'z'; ++label) {
      term.append(std::count(all.begin(), all.end(), label) == 1 ? 1 : 0, label);
    }
  }
  std::string result = read_labels(term, hidden);
  if (std::string const unknown = filter_labels(result, all, false); !unknown.empty()) {
    reject_attribute(fmt::format("no input has the result's label {}", unknown[0]));
  }
  return result;
}

/// Multiplies from left to right, as PyTorch does without opt_einsum.
Values einsum(Call const& call) {
  std::string equation = call.text("equation", "");
  std::erase(equation, ' ');
  std::vector<Labelled> const operands = label_inputs(call, equation.substr(0, equation.find("->")));
  std::string waiting;
  for (Labelled const& operand : operands) {
    waiting += operand.labels;
  }
  std::string const result = get_result_labels(equation, waiting);
  Labelled y = operands[0];
  waiting.erase(0, y.labels.size());
  for (Labelled const& operand : std::span{operands}.subspan(1)) {
    waiting.erase(0, operand.labels.size());
    y = contract(call.builder, y, operand, result + waiting);
  }
  return {arrange(call.builder, sum_all_but(call.builder, y, result), one_by_one(result))};
}

constexpr std::array EINSUM_RULES{
    Rule{"Einsum", "equation", einsum},
};

}  // namespace

std::span<Rule const> get_einsum_rules() {
  return EINSUM_RULES;
}

}  // namespace shardwise::onnx_reader
