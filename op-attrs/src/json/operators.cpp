#include <shardwise/op-attrs/json.h>

namespace shardwise {
namespace {

/// One attribute of an operator, with its type erased so that the code below is compiled once.
struct Attribute {
  std::string_view name;
  bool is_required;
  void* value;
  Json (*write)(void const*);
  Parsed<void> (*read)(JsonInput const&, void*);
};

template <typename Value>
Attribute erase_type(std::string_view name, bool is_required, Value& value) {
  return {name, is_required, &value,
          [](void const* from) { return write_json(*static_cast<Value const*>(from)); },
          [](JsonInput const& input, void* to) { return read_json(input, *static_cast<Value*>(to)); }};
}

/// A custom operator has none that the library can see.
InlineVector<Attribute, 16> list_attributes(Operator& op) {
  InlineVector<Attribute, 16> attributes;
  std::visit(
      [&]<typename Attrs>(Attrs& attrs) {
        if constexpr (Record<Attrs>) {
          for_each_field<Attrs>([&](auto const& field) {
            attributes.push_back(erase_type(field.name, field.is_required, attrs.*field.member));
          });
        }
      },
      op);
  return attributes;
}

template <std::size_t... Index>
auto list_type_names(std::index_sequence<Index...> /*indices*/) {
  return std::array{std::variant_alternative_t<Index, OperatorVariant>::TYPE.view()...};
}

}  // namespace

Json JsonCodec<Operator>::write(Operator const& value) {
  Operator op = value;
  Json object = Json::object({{"type", write_json(get_type_name(op))}});
  for (Attribute const& attribute : list_attributes(op)) {
    object[attribute.name] = attribute.write(attribute.value);
  }
  return object;
}

Parsed<void> JsonCodec<Operator>::read(JsonInput const& input, Operator& value) {
  if (!input.json().is_object()) {
    return input.expected("an object");
  }
  std::optional<JsonInput> const type = input.field("type");
  if (!type) {
    return input.missing("type");
  }
  auto const names = list_type_names(std::make_index_sequence<BUILT_IN_OPERATOR_COUNT>{});
  auto const* const name = type->json().get_ptr<std::string const*>();
  std::optional<std::size_t> const index = name != nullptr ? find_name(names, *name) : std::nullopt;
  if (!index) {
    return type->expected_one_of(names);
  }
  value = get_operator_prototypes()[*index];
  auto const attributes = list_attributes(value);
  SHARDWISE_TRY(input.check_keys(
      attributes.map([](Attribute const& attribute) { return attribute.name; }).append({"type"})));
  for (Attribute const& attribute : attributes) {
    if (std::optional<JsonInput> const given = input.field(attribute.name)) {
      SHARDWISE_TRY(attribute.read(*given, attribute.value));
    } else if (attribute.is_required) {
      return input.missing(attribute.name);
    }
  }
  return {};
}

Json JsonCodec<Query>::write(Query const& value) {
  Json object = write_fields(value);
  if (value.name.empty()) {
    object.erase("name");
  }
  return object;
}

Parsed<void> JsonCodec<Query>::read(JsonInput const& input, Query& value) {
  return read_fields(input, value);
}

std::string to_string(Operator const& op) {
  Operator listed = op;
  Json const defaults =
      op.index() < BUILT_IN_OPERATOR_COUNT ? write_json(get_operator_prototypes()[op.index()]) : Json{};
  std::string text;
  for (Attribute const& attribute : list_attributes(listed)) {
    if (Json const value = attribute.write(attribute.value);
        attribute.is_required || value != defaults[attribute.name]) {
      text += (text.empty() ? "" : ", ") + std::string{attribute.name} + '=' + dump_json(value);
    }
  }
  std::erase(text, '"');
  return std::string{get_type_name(op).view()} + '(' + text + ')';
}

}  // namespace shardwise
