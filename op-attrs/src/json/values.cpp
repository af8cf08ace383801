#include <shardwise/op-attrs/json.h>

#include <cmath>

#include "json/success.h"

namespace shardwise {
namespace {

template <typename T>
Parsed<void> read_pair(JsonInput const& input, char const* form, T& first, T& second) {
  if (!input.json().is_array() || input.json().size() != 2) {
    return input.expected(form);
  }
  SHARDWISE_TRY(read_json(input.element(0), first));
  return read_json(input.element(1), second);
}

template <typename Integer>
Parsed<void> read_narrow(JsonInput const& input, Integer& value) {
  std::int64_t wide = 0;
  SHARDWISE_TRY(read_json(input, wide));
  if (!std::in_range<Integer>(wide)) {
    return input.expected(fmt::format("a number below 2^{}", std::numeric_limits<Integer>::digits));
  }
  value = static_cast<Integer>(wide);
  return success();
}

}  // namespace

Json JsonCodec<bool>::write(bool const& value) {
  return value;
}

Parsed<void> JsonCodec<bool>::read(JsonInput const& input, bool& value) {
  if (!input.json().is_boolean()) {
    return input.expected("true or false");
  }
  value = input.json().get<bool>();
  return success();
}

void JsonCodec<std::int64_t>::write(JsonOutput& output, std::int64_t const& value) {
  output.add_integer(value);
}

Parsed<void> JsonCodec<std::int64_t>::read(JsonInput const& input, std::int64_t& value) {
  Json const& json = input.json();
  if (auto const* const plain = json.get_ptr<std::uint64_t const*>();
      plain != nullptr && std::in_range<std::int64_t>(*plain)) {
    value = static_cast<std::int64_t>(*plain);
    return success();
  }
  if (!json.is_number() || json.get<double>() != std::floor(json.get<double>())) {
    return input.expected("a whole number");
  }
  double const rounded_size = json.is_number_float() ? std::abs(json.get<double>()) : 0;
  if (rounded_size >= 0x1p63 || json.is_number_unsigned()) {
    return input.expected("a number below 2^63");
  }
  if (rounded_size >= 0x1p53) {
    return input.expected("plain digits, since a point or an exponent may have rounded a number this large");
  }
  value = json.get<std::int64_t>();
  return success();
}

void JsonCodec<int>::write(JsonOutput& output, int const& value) {
  output.add_integer(value);
}

Parsed<void> JsonCodec<int>::read(JsonInput const& input, int& value) {
  return read_narrow(input, value);
}

void JsonCodec<std::int8_t>::write(JsonOutput& output, std::int8_t const& value) {
  output.add_integer(value);
}

Parsed<void> JsonCodec<std::int8_t>::read(JsonInput const& input, std::int8_t& value) {
  return read_narrow(input, value);
}

void JsonCodec<IndexSet>::write(JsonOutput& output, IndexSet const& value) {
  write_json(output, value.list());
}

Parsed<void> JsonCodec<IndexSet>::read(JsonInput const& input, IndexSet& value) {
  value = {};
  return detail::read_list(input, &value, [](JsonInput const& element, void* target) -> Parsed<void> {
    auto& set = *static_cast<IndexSet*>(target);
    int index = 0;
    SHARDWISE_TRY(read_json(element, index));
    set.insert(index);
    return set.contains(index) ? success() : element.expected("a number from 0 to 31");
  });
}

Json JsonCodec<double>::write(double const& value) {
  if (std::isfinite(value)) {
    return value;
  }
  return std::isnan(value) ? "nan" : (value > 0 ? "inf" : "-inf");
}

Parsed<void> JsonCodec<double>::read(JsonInput const& input, double& value) {
  using Limits = std::numeric_limits<double>;
  if (input.json().is_number()) {
    value = input.json().get<double>();
    return success();
  }
  auto const* const text = input.json().get_ptr<std::string const*>();
  std::optional<std::size_t> const special =
      text != nullptr ? find_name(make_names("inf", "-inf", "nan"), *text) : std::nullopt;
  if (!special) {
    return input.expected(R"(a number, "inf" or "-inf")");
  }
  value = std::array{Limits::infinity(), -Limits::infinity(), Limits::quiet_NaN()}[*special];
  return success();
}

void JsonCodec<std::string>::write(JsonOutput& output, std::string const& value) {
  output.add_string(value);
}

Parsed<void> JsonCodec<std::string>::read(JsonInput const& input, std::string& value) {
  if (!input.json().is_string()) {
    return input.expected("a string");
  }
  value = input.json().get<std::string>();
  return success();
}

void JsonCodec<Label>::write(JsonOutput& output, Label const& value) {
  output.add_string(value.view());
}

Parsed<void> JsonCodec<Label>::read(JsonInput const& input, Label& value) {
  std::string text;
  SHARDWISE_TRY(read_json(input, text));
  value = Label{text};
  return value.view() == text ? success() : input.expected("at most 23 characters");
}

void JsonCodec<Range>::write(JsonOutput& output, Range const& value) {
  write_json(output, std::array{value.begin, value.end});
}

Parsed<void> JsonCodec<Range>::read(JsonInput const& input, Range& value) {
  return read_pair(input, "[begin, end]", value.begin, value.end);
}

void JsonCodec<Padding>::write(JsonOutput& output, Padding const& value) {
  write_json(output, std::array{value.before, value.after});
}

Parsed<void> JsonCodec<Padding>::read(JsonInput const& input, Padding& value) {
  return read_pair(input, "[before, after]", value.before, value.after);
}

Json JsonCodec<Activation>::write(Activation const& value) {
  if (value.kind == ActivationKind::CLIP) {
    return Json::object({{"clip", Json::array({write_json(value.low), write_json(value.high)})}});
  }
  return write_json(value.kind);
}

Parsed<void> JsonCodec<Activation>::read(JsonInput const& input, Activation& value) {
  Json const& json = input.json();
  value = {};
  if (read_json(input, value.kind) && value.kind != ActivationKind::CLIP) {
    return success();
  }
  if (json.is_object() && json.size() == 1 &&
      parse_enum<ActivationKind>(json.begin().key()) == ActivationKind::CLIP) {
    value.kind = ActivationKind::CLIP;
    return read_pair(*input.field(json.begin().key()), "[low, high]", value.low, value.high);
  }
  return input.expected(R"(relu, sigmoid, tanh, gelu or {"clip": [low, high]})");
}

void JsonCodec<Problem>::write(JsonOutput& output, Problem const& value) {
  output.add_string(to_string(value));
}

Parsed<void> JsonCodec<Problem>::read(JsonInput const& input, Problem& value) {
  std::string name;
  SHARDWISE_TRY(read_json(input, name));
  std::optional<Problem> const problem = parse_problem(name);
  if (!problem) {
    return input.expected("the name of a problem");
  }
  value = *problem;
  return success();
}

void JsonCodec<ShapeError>::write(JsonOutput& output, ShapeError const& value) {
  write_fields(output, value, {{"message", value.message()}});
}

Parsed<void> JsonCodec<ShapeError>::read(JsonInput const& input, ShapeError& value) {
  return read_fields(input, value, "message");
}

void JsonCodec<HaloPlan>::write(JsonOutput& output, HaloPlan const& value) {
  write_fields(output, value);
}

Parsed<void> JsonCodec<HaloPlan>::read(JsonInput const& input, HaloPlan& value) {
  return read_fields(input, value);
}

}  // namespace shardwise
