#pragma once

#include <nlohmann/json.hpp>

#include <shardwise/op-attrs/operator.h>

// JSON for every value of the library, and for any record of your own that lists its `fields()`.
// This is the only header that includes nlohmann_json.

namespace shardwise {

using Json = nlohmann::json;

inline constexpr int MAX_JSON_DEPTH = 64;

/// Where a piece of text starts in its file.
struct TextPosition {
  std::int64_t line = 1;
  std::int64_t column = 1;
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
  tl::unexpected<std::string> fail(std::string const& cause) const;
  /// `op.kernel[1]: expected <what>, but got 2.5`
  tl::unexpected<std::string> expected(std::string const& what) const;
  tl::unexpected<std::string> expected_one_of(std::span<std::string_view const> names) const;
  tl::unexpected<std::string> missing(std::string_view key) const;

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

/// Lets nlohmann_json convert the library's values: `Json json = shape;`.
template <Record T>
void to_json(Json& json, T const& value) {
  json = write_json(value);
}

template <Record T>
Json write_fields(T const& value) {
  Json object = Json::object();
  for_each_field<T>([&](auto const& field) { object[field.name] = write_json(value.*field.member); });
  return object;
}

/// `ignored` names one more key that the object may have.
template <Record T>
Parsed<void> read_fields(JsonInput const& input, T& value, std::string_view ignored = {}) {
  std::vector<std::string_view> known;
  for_each_field<T>([&](auto const& field) { known.push_back(field.name); });
  if (!ignored.empty()) {
    known.push_back(ignored);
  }
  Parsed<void> status = input.check_keys(known);
  for_each_field<T>([&](auto const& field) {
    if (status) {
      if (std::optional<JsonInput> const member = input.field(field.name)) {
        status = read_json(*member, value.*field.member);
      } else if (field.is_required) {
        status = input.missing(field.name);
      }
    }
  });
  return status;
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
SHARDWISE_DECLARE_JSON_CODEC(int);
SHARDWISE_DECLARE_JSON_CODEC(std::int64_t);
SHARDWISE_DECLARE_JSON_CODEC(double);
SHARDWISE_DECLARE_JSON_CODEC(std::string);
SHARDWISE_DECLARE_JSON_CODEC(Label);
SHARDWISE_DECLARE_JSON_CODEC(Range);
SHARDWISE_DECLARE_JSON_CODEC(Padding);
SHARDWISE_DECLARE_JSON_CODEC(Activation);
SHARDWISE_DECLARE_JSON_CODEC(TensorShape);
SHARDWISE_DECLARE_JSON_CODEC(ParallelTensorShape);
SHARDWISE_DECLARE_JSON_CODEC(Problem);
SHARDWISE_DECLARE_JSON_CODEC(ShapeError);
SHARDWISE_DECLARE_JSON_CODEC(HaloPlan);
SHARDWISE_DECLARE_JSON_CODEC(Operator);
SHARDWISE_DECLARE_JSON_CODEC(Query);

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
    Json array = Json::array();
    for (auto const& item : list) {
      array.push_back(write_json(item));
    }
    return array;
  }
  static Parsed<void> read(JsonInput const& input, List& list) {
    if (!input.json().is_array()) {
      return input.expected("a list");
    }
    list = {};
    for (std::size_t index = 0; index < input.json().size(); ++index) {
      SHARDWISE_TRY(read_json(input.element(index), list.emplace_back()));
    }
    return {};
  }
};

template <typename T>
struct JsonCodec<std::vector<T>> : JsonListCodec<std::vector<T>> {};

template <typename T, int Capacity>
struct JsonCodec<InlineVector<T, Capacity>> : JsonListCodec<InlineVector<T, Capacity>> {};

/// A value for each axis, or one number for all.
template <typename T, std::size_t Rank>
struct JsonCodec<std::array<T, Rank>> : JsonListCodec<std::array<T, Rank>> {
  static Parsed<void> read(JsonInput const& input, std::array<T, Rank>& values) {
    Json const& json = input.json();
    constexpr bool IS_PADDING = std::is_same_v<T, Padding>;
    bool const is_flat_pair =
        IS_PADDING && json.is_array() && json.size() == 2 && json[0].is_number() && json[1].is_number();
    if (is_flat_pair && Rank == 2 && json[0] != json[1]) {
      return input.fail(
          dump_json(json) +
          " could be one [before, after] or a number for each axis; write a [before, after] for each axis");
    }
    bool const is_one_for_all = json.is_number() || (is_flat_pair && Rank == 1);
    if (!is_one_for_all && !(json.is_array() && json.size() == Rank)) {
      return input.expected("one number, or a list of " + std::to_string(Rank) +
                            (IS_PADDING ? " [before, after] pairs" : ""));
    }
    for (std::size_t axis = 0; axis < Rank; ++axis) {
      JsonInput const given = is_one_for_all ? input : input.element(axis);
      if constexpr (IS_PADDING) {
        if (given.json().is_number()) {
          SHARDWISE_TRY(read_json(given, values[axis].before));
          values[axis].after = values[axis].before;
          continue;
        }
      }
      SHARDWISE_TRY(read_json(given, values[axis]));
    }
    return {};
  }
};

}  // namespace shardwise
