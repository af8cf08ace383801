#pragma once

#include <functional>
#include <map>
#include <nlohmann/json.hpp>
#include <typeindex>

#include <shardwise/op-attrs/operator.h>

// JSON for every value of the library, and for any record of your own that lists its `fields()`.
// This is the only header that includes all of nlohmann_json.

namespace shardwise {

using Json = nlohmann::json;

inline constexpr int MAX_JSON_DEPTH = 64;

/// Where a piece of text starts in its file.
struct TextPosition {
  std::int64_t line = 1;
  std::int64_t column = 1;

  auto operator<=>(TextPosition const&) const = default;
  static constexpr auto fields() {
    return std::tuple{required("line", &TextPosition::line), required("column", &TextPosition::column)};
  }
};

/// Parses one JSON value. Duplicate keys and nesting past `MAX_JSON_DEPTH` are errors too.
Parsed<Json> parse_json(std::string_view text, TextPosition start = {});

/// Text that is not UTF-8 is written with replacement characters. `indent` -1 gives one line.
std::string dump_json(Json const& json, int indent = -1);

/// A value being read, and the way to it from the root, for errors.
class JsonInput {
 public:
  explicit JsonInput(Json const& root) : json_(root) {}

  Json const& json() const { return json_; }

  /// Of a list that has this element. The result refers to `*this`, as does that of `field`.
  JsonInput element(std::size_t index) const { return {json_[index], this, {}, index}; }
  /// Empty if an object lacks the key.
  std::optional<JsonInput> field(std::string_view key) const;

  /// Requires an object with no keys but these.
  Parsed<void> check_keys(std::span<std::string_view const> known) const;

  /// `op.kernel[1]: <cause>`
  tl::unexpected<Error> fail(std::string const& cause) const;
  /// `op.kernel[1]: expected <what>, but got 2.5`
  tl::unexpected<Error> expected(std::string const& what) const;
  tl::unexpected<Error> expected_one_of(std::span<std::string_view const> names) const;
  tl::unexpected<Error> missing(std::string_view key) const;

 private:
  JsonInput(Json const& json, JsonInput const* parent, std::string_view key, std::size_t index)
      : json_(json), parent_(parent), key_(key), index_(index) {}

  std::string path() const;

  Json const& json_;
  JsonInput const* parent_ = nullptr;
  std::string_view key_;
  std::size_t index_ = 0;
};

/// Specialise this for a type whose JSON does not follow from its fields.
template <typename T>
struct JsonCodec;

template <typename T>
Json write_json(T const& value) {
  return JsonCodec<T>::write(value);
}

template <typename T>
Parsed<void> read_json(JsonInput const& input, T& value) {
  return JsonCodec<T>::read(input, value);
}

/// Strict: an unknown field, a missing one or a number that is not whole is an error that names it.
template <typename T>
Parsed<T> read_json(Json const& json) {
  T value{};
  SHARDWISE_TRY(read_json(JsonInput{json}, value));
  return value;
}

namespace detail {

/// A member of a record with its type erased, so that objects are written and read by compiled code.
struct MemberToWrite {
  std::string_view name;
  void const* value;
  Json (*write)(void const*);
};

struct MemberToRead {
  std::string_view name;
  bool is_required;
  void* value;
  Parsed<void> (*read)(JsonInput const&, void*);
};

template <typename Value>
Json write_erased(void const* value) {
  return write_json(*static_cast<Value const*>(value));
}

template <typename Value>
Parsed<void> read_erased(JsonInput const& input, void* value) {
  return read_json(input, *static_cast<Value*>(value));
}

Json write_members(std::initializer_list<MemberToWrite> members);
Parsed<void> read_members(JsonInput const& input, std::initializer_list<MemberToRead> members,
                          std::string_view ignored);

Json write_list(std::size_t size, std::function<Json(std::size_t)> const& write_element);
Parsed<void> read_list(JsonInput const& input,
                       std::function<Parsed<void>(JsonInput const&)> const& read_element);

/// A value for each axis, or one for all.
Parsed<void> read_per_axis(JsonInput const& input, std::span<std::int64_t> values);
Parsed<void> read_per_axis(JsonInput const& input, std::span<Padding> values);

/// Throws nlohmann's `type_error`, with the error's message.
void throw_if_failed(Parsed<void> const& status);

}  // namespace detail

template <Record T>
Json write_fields(T const& value) {
  return std::apply(
      [&]<typename... Owners, typename... Values>(Field<Owners, Values>... field) {
        return detail::write_members({{field.name, &(value.*field.member), detail::write_erased<Values>}...});
      },
      T::fields());
}

/// `ignored` names one more key that the object may have.
template <Record T>
Parsed<void> read_fields(JsonInput const& input, T& value, std::string_view ignored = {}) {
  return std::apply(
      [&]<typename... Owners, typename... Values>(Field<Owners, Values>... field) {
        return detail::read_members(
            input, {{field.name, field.is_required, &(value.*field.member), detail::read_erased<Values>}...},
            ignored);
      },
      T::fields());
}

template <Record T>
struct JsonCodec<T> {
  static Json write(T const& value) { return write_fields(value); }
  static Parsed<void> read(JsonInput const& input, T& value) { return read_fields(input, value); }
};

/// Declares a codec whose two functions are defined in a source file.
#define SHARDWISE_DECLARE_JSON_CODEC(...)                                 \
  template <>                                                             \
  struct JsonCodec<__VA_ARGS__> {                                         \
    static Json write(__VA_ARGS__ const& value);                          \
    static Parsed<void> read(JsonInput const& input, __VA_ARGS__& value); \
  }

SHARDWISE_DECLARE_JSON_CODEC(bool);
SHARDWISE_DECLARE_JSON_CODEC(std::int8_t);
SHARDWISE_DECLARE_JSON_CODEC(int);
SHARDWISE_DECLARE_JSON_CODEC(std::int64_t);
SHARDWISE_DECLARE_JSON_CODEC(double);
SHARDWISE_DECLARE_JSON_CODEC(std::string);
SHARDWISE_DECLARE_JSON_CODEC(Label);
SHARDWISE_DECLARE_JSON_CODEC(Range);
SHARDWISE_DECLARE_JSON_CODEC(Region);
SHARDWISE_DECLARE_JSON_CODEC(Blocks);
SHARDWISE_DECLARE_JSON_CODEC(Padding);
SHARDWISE_DECLARE_JSON_CODEC(Activation);
SHARDWISE_DECLARE_JSON_CODEC(TensorShape);
SHARDWISE_DECLARE_JSON_CODEC(ParallelTensorShape);
SHARDWISE_DECLARE_JSON_CODEC(Problem);
SHARDWISE_DECLARE_JSON_CODEC(ShapeError);
SHARDWISE_DECLARE_JSON_CODEC(HaloPlan);
SHARDWISE_DECLARE_JSON_CODEC(Operator);
SHARDWISE_DECLARE_JSON_CODEC(AnyPoolAttrs);
SHARDWISE_DECLARE_JSON_CODEC(Query);
SHARDWISE_DECLARE_JSON_CODEC(IndexSet);

struct Placement;
SHARDWISE_DECLARE_JSON_CODEC(Placement);

/// Attributes have the JSON of an `Operator` that holds them.
template <Record Attrs>
requires OperatorAttrs<Attrs> && OperatorAlternative<Attrs>
struct JsonCodec<Attrs> {
  static Json write(Attrs const& attrs) { return write_json(Operator{attrs}); }
  static Parsed<void> read(JsonInput const& input, Attrs& attrs) {
    Operator op;
    SHARDWISE_TRY(read_json(input, op));
    if (!std::holds_alternative<Attrs>(op)) {
      return input.field("type")->expected(std::string{Attrs::TYPE.view()});
    }
    attrs = std::get<Attrs>(op);
    return {};
  }
};

template <NamedEnum E>
struct JsonCodec<E> {
  static Json write(E value) { return to_string(value); }
  static Parsed<void> read(JsonInput const& input, E& value) {
    auto const* const text = input.json().get_ptr<std::string const*>();
    std::optional<E> const parsed = text != nullptr ? parse_enum<E>(*text) : std::nullopt;
    if (!parsed) {
      return input.expected_one_of(ENUM_NAMES<E>);
    }
    value = *parsed;
    return {};
  }
};

template <typename T>
struct JsonCodec<std::optional<T>> {
  static Json write(std::optional<T> const& value) { return value ? write_json(*value) : Json{}; }
  static Parsed<void> read(JsonInput const& input, std::optional<T>& value) {
    value.reset();
    return input.json().is_null() ? Parsed<void>{} : read_json(input, value.emplace());
  }
};

template <typename List>
struct JsonListCodec {
  static Json write(List const& list) {
    return detail::write_list(list.size(), [&](std::size_t index) { return write_json(list.data()[index]); });
  }
  static Parsed<void> read(JsonInput const& input, List& list) {
    list = List{};
    return detail::read_list(
        input, [&](JsonInput const& element) { return read_json(element, list.emplace_back()); });
  }
};

template <typename T>
struct JsonCodec<std::vector<T>> : JsonListCodec<std::vector<T>> {};

template <typename T, int Capacity>
struct JsonCodec<InlineVector<T, Capacity>> : JsonListCodec<InlineVector<T, Capacity>> {};

template <typename T>
struct JsonCodec<std::map<std::string, T>> {
  static Json write(std::map<std::string, T> const& map) {
    Json object = Json::object();
    for (auto const& [key, value] : map) {
      object[key] = write_json(value);
    }
    return object;
  }
  static Parsed<void> read(JsonInput const& input, std::map<std::string, T>& map) {
    if (!input.json().is_object()) {
      return input.expected("an object");
    }
    map.clear();
    for (auto const& item : input.json().items()) {
      SHARDWISE_TRY(read_json(*input.field(item.key()), map[item.key()]));
    }
    return {};
  }
};

template <typename List>
struct JsonPerAxisCodec : JsonListCodec<List> {
  static Parsed<void> read(JsonInput const& input, List& values) {
    return detail::read_per_axis(input, values);
  }
};

template <typename T, std::size_t Rank>
struct JsonCodec<std::array<T, Rank>> : JsonPerAxisCodec<std::array<T, Rank>> {};

template <int Rank>
struct JsonCodec<PerAxis<Rank>> : JsonPerAxisCodec<PerAxis<Rank>> {};

template <int Rank>
struct JsonCodec<Paddings<Rank>> : JsonPerAxisCodec<Paddings<Rank>> {};

namespace detail {

struct CustomCodec {
  std::type_index type;
  Json (*write)(CustomOperator const&);
  Parsed<CustomOperator> (*read)(JsonInput const&, Label const& name);
};

Parsed<void> register_codec(Label const& name, CustomCodec const& codec);

}  // namespace detail

/// From now on, a `CustomOperator` of this name is written with its attributes, and can be read back. They
/// are a record, or convert to and from an object in nlohmann's way. It is an error if the name is one of the
/// library's, or is taken by another type.
template <typename Attrs>
Parsed<void> register_operator(Label const& name) {
  auto const write = [](CustomOperator const& op) {
    if constexpr (Record<Attrs>) {
      return write_json(*op.get_if<Attrs>());
    } else {
      return Json(*op.get_if<Attrs>());
    }
  };
  auto const read = [](JsonInput const& input, Label const& type) -> Parsed<CustomOperator> {
    if constexpr (Record<Attrs>) {
      Attrs attrs{};
      SHARDWISE_TRY(read_json(input, attrs));
      return CustomOperator{type, std::move(attrs)};
    } else {
      return CustomOperator{type, input.json().get<Attrs>()};
    }
  };
  return detail::register_codec(name, {typeid(Attrs), write, read});
}

/// Named enumerations convert without this header.
template <typename T>
concept JsonValue = Printable<T> && !NamedEnum<T> && requires(T const& value) {
  JsonCodec<T>::write(value);
};

}  // namespace shardwise

/// `Json json = shape;` and `json.get<Pool2DAttrs>()`, which throws where `read_json` gives an error.
template <shardwise::JsonValue T>
struct nlohmann::adl_serializer<T> {
  template <typename AnyJson>
  static void to_json(AnyJson& json, T const& value) {
    json = shardwise::write_json(value);
  }

  template <typename AnyJson>
  static void from_json(AnyJson const& json, T& value) {
    // A copy only if it is another kind, such as `ordered_json`.
    shardwise::Json const& plain = json;
    T read{};
    shardwise::detail::throw_if_failed(shardwise::read_json(shardwise::JsonInput{plain}, read));
    value = std::move(read);
  }
};

/// It has no default constructor.
template <>
struct nlohmann::adl_serializer<shardwise::CustomOperator> {
  static void to_json(shardwise::Json& json, shardwise::CustomOperator const& op);
  static shardwise::CustomOperator from_json(shardwise::Json const& json);
};
