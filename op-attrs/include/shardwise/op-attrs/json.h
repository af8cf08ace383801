#pragma once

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

/// Takes a value piece by piece, and makes text or a `Json` of it.
class JsonOutput {
 public:
  virtual void add(Json value) = 0;
  virtual void add_integer(std::int64_t number) = 0;
  virtual void add_string(std::string_view text) = 0;

  virtual void open_list() = 0;
  virtual void close_list() = 0;

  /// `write_object` calls these three, with the keys in order.
  virtual void open_object() = 0;
  virtual void add_key(std::string_view key) = 0;
  virtual void close_object() = 0;

 protected:
  ~JsonOutput() = default;
};

/// Specialise this for a type whose JSON does not follow from its fields. Its `write` either returns a `Json`
/// or takes a `JsonOutput`, which saves building one.
template <typename T>
struct JsonCodec;

namespace detail {

template <typename T>
concept ReturnsJson = requires(T const& value) {
  JsonCodec<T>::write(value);
};

template <typename T>
concept WritesJson = requires(JsonOutput& output, T const& value) {
  JsonCodec<T>::write(output, value);
};

}  // namespace detail

/// Wherever a value is written, a function that takes the output may stand for it.
template <typename T>
void write_json(JsonOutput& output, T const& value) {
  if constexpr (requires { value(output); }) {
    value(output);
  } else if constexpr (detail::ReturnsJson<T>) {
    output.add(JsonCodec<T>::write(value));
  } else {
    JsonCodec<T>::write(output, value);
  }
}

namespace detail {

// Types are erased, so that objects and lists are written and read by compiled code.

using ErasedWriter = void (*)(JsonOutput&, void const*);
using ErasedReader = Parsed<void> (*)(JsonInput const&, void*);

template <typename T>
void write_erased(JsonOutput& output, void const* value) {
  write_json(output, *static_cast<T const*>(value));
}

Json build_tree(void const* value, ErasedWriter write);
std::string build_text(void const* value, ErasedWriter write);

}  // namespace detail

template <typename T>
Json write_json(T const& value) {
  if constexpr (detail::ReturnsJson<T>) {
    return JsonCodec<T>::write(value);
  } else {
    return detail::build_tree(&value, detail::write_erased<T>);
  }
}

/// The text of `dump_json(write_json(value))`, several times as quickly.
template <typename T>
std::string write_json_text(T const& value) {
  return detail::build_text(&value, detail::write_erased<T>);
}

/// A key and its value, to which it only refers.
struct JsonMember {
  template <typename T>
  JsonMember(std::string_view key, T const& held, bool is_present = true)
      : name(key), value(is_present ? &held : nullptr), write(detail::write_erased<T>) {}

  std::string_view name;
  void const* value;
  detail::ErasedWriter write;
};

using JsonMembers = std::initializer_list<JsonMember>;

/// Each of `changes` takes the place of the member of its name, or is added.
void write_object(JsonOutput& output, JsonMembers members, JsonMembers changes = {});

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

struct MemberToRead {
  std::string_view name;
  bool is_required;
  void* value;
  ErasedReader read;
};

template <typename T>
Parsed<void> read_erased(JsonInput const& input, void* value) {
  return read_json(input, *static_cast<T*>(value));
}

Parsed<void> read_members(JsonInput const& input, std::initializer_list<MemberToRead> members,
                          std::string_view ignored);

/// Calls `append` with each element and `list`.
Parsed<void> read_list(JsonInput const& input, void* list, ErasedReader append);

/// Calls `assign` with `value` and the place of the input among the names.
Parsed<void> read_name(JsonInput const& input, std::span<std::string_view const> names, void* value,
                       void (*assign)(void*, std::size_t));

/// A value for each axis, or one for all.
Parsed<void> read_per_axis(JsonInput const& input, std::span<std::int64_t> values);
Parsed<void> read_per_axis(JsonInput const& input, std::span<Padding> values);

/// Throws nlohmann's `type_error`, with the error's message.
void throw_if_failed(Parsed<void> const& status);

}  // namespace detail

template <Record T>
void write_fields(JsonOutput& output, T const& value, JsonMembers changes = {}) {
  std::apply(
      [&](auto... field) {
        write_object(output, {{field.name, value.*field.member}...}, changes);
      },
      T::fields());
}

template <Record T>
Json write_fields(T const& value) {
  return write_json([&](JsonOutput& output) { write_fields(output, value); });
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
  static void write(JsonOutput& output, T const& value) { write_fields(output, value); }
  static Parsed<void> read(JsonInput const& input, T& value) { return read_fields(input, value); }
};

/// Declares a codec whose two functions are defined in a source file.
#define SHARDWISE_DECLARE_JSON_CODEC(...)                                 \
  template <>                                                             \
  struct JsonCodec<__VA_ARGS__> {                                         \
    static Json write(__VA_ARGS__ const& value);                          \
    static Parsed<void> read(JsonInput const& input, __VA_ARGS__& value); \
  }

/// The same, where `write` takes a `JsonOutput`.
#define SHARDWISE_DECLARE_DIRECT_JSON_CODEC(...)                          \
  template <>                                                             \
  struct JsonCodec<__VA_ARGS__> {                                         \
    static void write(JsonOutput& output, __VA_ARGS__ const& value);      \
    static Parsed<void> read(JsonInput const& input, __VA_ARGS__& value); \
  }

SHARDWISE_DECLARE_JSON_CODEC(bool);
SHARDWISE_DECLARE_JSON_CODEC(double);
SHARDWISE_DECLARE_JSON_CODEC(Blocks);
SHARDWISE_DECLARE_JSON_CODEC(Activation);
SHARDWISE_DECLARE_DIRECT_JSON_CODEC(std::int8_t);
SHARDWISE_DECLARE_DIRECT_JSON_CODEC(int);
SHARDWISE_DECLARE_DIRECT_JSON_CODEC(std::int64_t);
SHARDWISE_DECLARE_DIRECT_JSON_CODEC(std::string);
SHARDWISE_DECLARE_DIRECT_JSON_CODEC(Label);
SHARDWISE_DECLARE_DIRECT_JSON_CODEC(Range);
SHARDWISE_DECLARE_DIRECT_JSON_CODEC(Region);
SHARDWISE_DECLARE_DIRECT_JSON_CODEC(Padding);
SHARDWISE_DECLARE_DIRECT_JSON_CODEC(TensorShape);
SHARDWISE_DECLARE_DIRECT_JSON_CODEC(ParallelTensorShape);
SHARDWISE_DECLARE_DIRECT_JSON_CODEC(Problem);
SHARDWISE_DECLARE_DIRECT_JSON_CODEC(ShapeError);
SHARDWISE_DECLARE_DIRECT_JSON_CODEC(HaloPlan);
SHARDWISE_DECLARE_DIRECT_JSON_CODEC(Operator);
SHARDWISE_DECLARE_DIRECT_JSON_CODEC(AnyPoolAttrs);
SHARDWISE_DECLARE_DIRECT_JSON_CODEC(Query);
SHARDWISE_DECLARE_DIRECT_JSON_CODEC(IndexSet);

struct Placement;
SHARDWISE_DECLARE_JSON_CODEC(Placement);

/// Attributes have the JSON of an `Operator` that holds them.
template <Record Attrs>
requires OperatorAttrs<Attrs> && OperatorAlternative<Attrs>
struct JsonCodec<Attrs> {
  static void write(JsonOutput& output, Attrs const& attrs) { write_json(output, Operator{attrs}); }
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
  static void write(JsonOutput& output, E value) { output.add_string(to_string(value)); }
  static Parsed<void> read(JsonInput const& input, E& value) {
    return detail::read_name(input, ENUM_NAMES<E>, &value, [](void* target, std::size_t index) {
      *static_cast<E*>(target) = static_cast<E>(index);
    });
  }
};

template <typename T>
struct JsonCodec<std::optional<T>> {
  static void write(JsonOutput& output, std::optional<T> const& value) {
    value ? write_json(output, *value) : output.add(nullptr);
  }
  static Parsed<void> read(JsonInput const& input, std::optional<T>& value) {
    value.reset();
    return input.json().is_null() ? Parsed<void>{} : read_json(input, value.emplace());
  }
};

template <typename List>
struct JsonListCodec {
  static void write(JsonOutput& output, List const& list) {
    output.open_list();
    for (auto const& element : list) {
      write_json(output, element);
    }
    output.close_list();
  }
  static Parsed<void> read(JsonInput const& input, List& list) {
    list = List{};
    return detail::read_list(input, &list, [](JsonInput const& element, void* target) {
      return read_json(element, static_cast<List*>(target)->emplace_back());
    });
  }
};

template <typename T>
struct JsonCodec<std::vector<T>> : JsonListCodec<std::vector<T>> {};

template <typename T, int Capacity>
struct JsonCodec<InlineVector<T, Capacity>> : JsonListCodec<InlineVector<T, Capacity>> {};

template <typename T>
struct JsonCodec<std::map<std::string, T>> {
  static void write(JsonOutput& output, std::map<std::string, T> const& map) {
    output.open_object();
    for (auto const& [key, value] : map) {
      output.add_key(key);
      write_json(output, value);
    }
    output.close_object();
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
concept JsonValue = Printable<T> && !NamedEnum<T> && (detail::ReturnsJson<T> || detail::WritesJson<T>);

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
