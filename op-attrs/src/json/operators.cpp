#include <shardwise/op-attrs/json.h>

#include <map>
#include <mutex>

#include "visit_operator.h"

namespace shardwise {
namespace {

template <std::size_t... Index>
auto list_type_names(std::index_sequence<Index...> /*indices*/) {
  return std::array{std::variant_alternative_t<Index, OperatorVariant>::TYPE.view()...};
}

std::span<std::string_view const> get_built_in_names() {
  static auto const names = list_type_names(std::make_index_sequence<BUILT_IN_OPERATOR_COUNT>{});
  return names;
}

/// One for the process, because nlohmann's conversions take no argument that could carry it.
class Registry {
 public:
  static Registry& get() {
    static Registry registry;
    return registry;
  }

  /// Whether the name now stands for the codec's type.
  bool add(Label const& name, detail::CustomCodec const& codec) {
    std::scoped_lock const lock{mutex_};
    return codecs_.try_emplace(to_string(name), codec).first->second.type == codec.type;
  }

  std::optional<detail::CustomCodec> find(std::string const& name) {
    std::scoped_lock const lock{mutex_};
    auto const found = codecs_.find(name);
    return found == codecs_.end() ? std::nullopt : std::optional{found->second};
  }

 private:
  std::mutex mutex_;
  std::map<std::string, detail::CustomCodec> codecs_;
};

// A custom operator's attributes lie in an object of their own, where none can clash with `type`.
constexpr std::string_view CUSTOM_ATTRIBUTES = "attributes";

void write_custom(JsonOutput& output, CustomOperator const& op) {
  Label const name = get_type_name(op);
  std::optional<detail::CustomCodec> const codec = Registry::get().find(to_string(name));
  auto const attributes = [&](JsonOutput& inner) { inner.add(codec->write(op)); };
  write_object(output,
               {{CUSTOM_ATTRIBUTES, attributes, codec && codec->type == op.attrs_type()}, {"type", name}});
}

Parsed<CustomOperator> read_custom(JsonInput const& input, std::string const& name,
                                   detail::CustomCodec const& codec) {
  SHARDWISE_TRY(input.check_keys(make_names("type", CUSTOM_ATTRIBUTES)));
  std::optional<JsonInput> const attributes = input.field(CUSTOM_ATTRIBUTES);
  if (!attributes) {
    return input.missing(CUSTOM_ATTRIBUTES);
  }
  try {
    return codec.read(*attributes, Label{name});
  } catch (Json::exception const& thrown) {
    return attributes->fail(thrown.what());
  }
}

}  // namespace

Parsed<void> detail::register_codec(Label const& name, CustomCodec const& codec) {
  if (find_name(get_built_in_names(), name.view()) || !Registry::get().add(name, codec)) {
    return failure(ErrorCode::INVALID_ATTRS, fmt::format("another operator is called {}", name));
  }
  return {};
}

void JsonCodec<Operator>::write(JsonOutput& output, Operator const& value) {
  visit_operator(value, [&]<typename Attrs>(Attrs const& attrs) {
    if constexpr (Record<Attrs>) {
      write_fields(output, attrs, {{"type", Attrs::TYPE}});
    } else {
      write_custom(output, attrs);
    }
  });
}

Parsed<void> JsonCodec<Operator>::read(JsonInput const& input, Operator& value) {
  if (!input.json().is_object()) {
    return input.expected("an object");
  }
  std::optional<JsonInput> const type = input.field("type");
  if (!type) {
    return input.missing("type");
  }
  std::string const name = type->json().is_string() ? type->json().get<std::string>() : "";
  if (std::optional<std::size_t> const index = find_name(get_built_in_names(), name)) {
    value = get_operator_prototypes()[*index];
    return visit_operator(value, [&]<typename Attrs>(Attrs& attrs) -> Parsed<void> {
      if constexpr (Record<Attrs>) {
        return read_fields(input, attrs, "type");
      } else {
        return {};
      }
    });
  }
  if (std::optional<detail::CustomCodec> const codec = Registry::get().find(name)) {
    SHARDWISE_ASSIGN(value, read_custom(input, name, *codec));
    return {};
  }
  return type->expected_one_of(get_built_in_names());
}

void JsonCodec<AnyPoolAttrs>::write(JsonOutput& output, AnyPoolAttrs const& value) {
  std::visit([&](auto const& attrs) { write_json(output, attrs); }, value);
}

Parsed<void> JsonCodec<AnyPoolAttrs>::read(JsonInput const& input, AnyPoolAttrs& value) {
  Operator op;
  SHARDWISE_TRY(read_json(input, op));
  std::optional<AnyPoolAttrs> const pool = as_pool(op);
  if (!pool) {
    return input.field("type")->expected("a pool");
  }
  value = *pool;
  return {};
}

void JsonCodec<Query>::write(JsonOutput& output, Query const& value) {
  write_fields(output, value,
               {{"name", value.name, !value.name.empty()},
                {"exchange", value.exchange, value.exchange},
                {"any_cut", value.any_cut, value.any_cut}});
}

Parsed<void> JsonCodec<Query>::read(JsonInput const& input, Query& value) {
  return read_fields(input, value);
}

}  // namespace shardwise

void nlohmann::adl_serializer<shardwise::CustomOperator>::to_json(shardwise::Json& json,
                                                                  shardwise::CustomOperator const& op) {
  json = shardwise::Operator{op};
}

shardwise::CustomOperator nlohmann::adl_serializer<shardwise::CustomOperator>::from_json(
    shardwise::Json const& json) {
  auto const op = json.get<shardwise::Operator>();
  if (!std::holds_alternative<shardwise::CustomOperator>(op)) {
    shardwise::detail::throw_if_failed(shardwise::JsonInput{json}.fail("expected a custom operator"));
  }
  return std::get<shardwise::CustomOperator>(op);
}
