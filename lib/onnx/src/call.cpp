#include "call.h"

#include <fmt/format.h>

#include <set>

#include "rules.h"

namespace shardwise::onnx_reader {
namespace {

template <typename T>
T const& require_kind(std::optional<T> const& value, std::string_view name, std::string_view kind) {
  if (!value) {
    reject_attribute(fmt::format("the attribute {} must be {}", name, kind));
  }
  return *value;
}

template <typename T>
T get_only(std::vector<T> const& values, std::string_view name) {
  if (values.size() != 1) {
    reject_attribute(fmt::format("'{}' must be one value, but holds {}", name, values.size()));
  }
  return values[0];
}

}  // namespace

bool Call::has_input(int index) const {
  inputs_asked_ = std::max(inputs_asked_, index + 1);
  return index < std::ssize(inputs_) && inputs_[index] != nullptr;
}

void Call::check_no_input_is_left() const {
  for (int index = inputs_asked_; index < std::ssize(inputs_); ++index) {
    if (inputs_[index] != nullptr) {
      reject_shape(fmt::format("it takes no input {}, but got '{}'", index, node_.inputs[index]));
    }
  }
}

Value const& Call::input(int index) const {
  Value const& value = any_input(index);
  if (!builder.sequences.empty() && builder.sequences.contains(value)) {
    reject_shape(fmt::format("input {} is a sequence, but must be a tensor", index));
  }
  return value;
}

Values const& Call::sequence(int index) const {
  auto const found = builder.sequences.find(any_input(index));
  if (found == builder.sequences.end()) {
    reject_shape(fmt::format("input {} is a tensor, but must be a sequence", index));
  }
  return found->second;
}

Value const& Call::any_input(int index) const {
  if (!has_input(index)) {
    reject_shape(fmt::format("input {} is missing", index));
  }
  return *inputs_[index];
}

Values Call::inputs() const {
  Values values{input(0)};
  for (int index = 1; index < std::ssize(inputs_); ++index) {
    values.push_back(input(index));
  }
  return values;
}

std::vector<double> const& Call::input_values(int index) const {
  Value const& value = input(index);
  if (!value.is_constant()) {
    reject(fmt::format("'{}' depends on an input's or a weight's values, but must be a constant",
                       node_.inputs[index]));
  }
  if (value.values() == nullptr) {
    reject(fmt::format(
        "the values of '{}' are needed, but it comes from external data, from a constant of more than {} "
        "elements, or from arithmetic that overflows",
        node_.inputs[index], MAX_FOLDED_ELEMENTS));
  }
  return *value.values();
}

Integers Call::input_integers(int index) const {
  Integers integers;
  for (double const value : input_values(index)) {
    integers.push_back(to_integer(value));
  }
  return integers;
}

double Call::input_number(int index) const {
  std::vector<double> const& values = input_values(index);
  return get_only(values, node_.inputs[index]);
}

std::int64_t Call::integer(std::string_view name, std::optional<std::int64_t> fallback) const {
  if (find(name) == nullptr) {
    return require_kind(fallback, name, "given");
  }
  return get_only(integers(name), name);
}

Integers Call::integers(std::string_view name, std::optional<Integers> const& fallback) const {
  Attribute const* const attribute = find(name);
  return attribute == nullptr ? require_kind(fallback, name, "given")
                              : require_kind(attribute->integers, name, "of integers");
}

double Call::number(std::string_view name, double fallback) const {
  return find(name) == nullptr ? fallback : get_only(numbers(name), name);
}

std::string Call::text(std::string_view name, std::string const& fallback) const {
  return find(name) == nullptr ? fallback : std::string{get_only(texts(name), name)};
}

DataType Call::data_type(std::string_view name, DataType fallback) const {
  std::int64_t const element_type = integer(name, 0);
  return element_type == 0 ? fallback : get_data_type(element_type);
}

std::vector<double> Call::numbers(std::string_view name) const {
  Attribute const* const attribute = find(name);
  return attribute == nullptr ? std::vector<double>{} : require_kind(attribute->floats, name, "of floats");
}

std::vector<std::string_view> Call::texts(std::string_view name) const {
  Attribute const* const attribute = find(name);
  return attribute == nullptr ? std::vector<std::string_view>{}
                              : require_kind(attribute->texts, name, "of strings");
}

std::string Call::format_attributes() const {
  std::set<std::string> entries;
  for (Attribute const& given : node_.attributes) {
    std::string const value = given.integers ? fmt::format("{}", fmt::join(*given.integers, ","))
                              : given.floats ? fmt::format("{:g}", fmt::join(*given.floats, ","))
                                             : text(given.name, "");
    entries.insert(fmt::format("{}={} ", given.name, value.substr(0, MAX_ONNX_NAME_BYTES)));
  }
  return fmt::format("{}", fmt::join(entries, ""));
}

Values Call::translate(FileNode const& part, Values const& operands) const {
  std::vector<Value const*> given;
  for (Value const& operand : operands) {
    given.push_back(&operand);
  }
  return find_rule(part.type)->translate({builder, part, std::move(given), read_names_});
}

}  // namespace shardwise::onnx_reader
