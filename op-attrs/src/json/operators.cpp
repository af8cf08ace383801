#include <shardwise/op-attrs/json.h>

#include <map>
#include <mutex>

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

Json write_custom(CustomOperator const& op) {
  Json object = Json::object();
  std::optional<detail::CustomCodec> const codec = Registry::get().find(to_string(get_type_name(op)));
  if (codec && codec->type == op.attrs_type()) {
    object[CUSTOM_ATTRIBUTES] = codec->write(op);
  }
  return object;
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

Json JsonCodec<Operator>::write(Operator const& value) {
  Json object = std::visit(
      []<typename Attrs>(Attrs const& attrs) {
        if constexpr (Record<Attrs>) {
          return write_fields(attrs);
        } else {
          return write_custom(attrs);
        }
      },
      value);
  object["type"] = write_json(get_type_name(value));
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
  std::string const name = type->json().is_string() ? type->json().get<std::string>() : "";
  if (std::optional<std::size_t> const index = find_name(get_built_in_names(), name)) {
    value = get_operator_prototypes()[*index];
    return std::visit(
        [&]<typename Attrs>(Attrs& attrs) -> Parsed<void> {
          if constexpr (Record<Attrs>) {
            return read_fields(input, attrs, "type");
          } else {
            return {};
          }
        },
        value);
  }
  if (std::optional<detail::CustomCodec> const codec = Registry::get().find(name)) {
    SHARDWISE_ASSIGN(value, read_custom(input, name, *codec));
    return {};
  }
  return type->expected_one_of(get_built_in_names());
}

Json JsonCodec<AnyPoolAttrs>::write(AnyPoolAttrs const& value) {
  return std::visit([](auto const& attrs) { return write_json(attrs); }, value);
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

Json JsonCodec<Query>::write(Query const& value) {
  Json object = write_fields(value);
  if (value.name.empty()) {
    object.erase("name");
  }
  for (char const* const allowance : {"exchange", "any_cut"}) {
    if (object[allowance] == false) {
      object.erase(allowance);
    }
  }
  return object;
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
