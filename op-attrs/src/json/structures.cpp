#include <shardwise/op-attrs/json.h>

namespace shardwise::detail {
namespace {

Parsed<void> read_axis(JsonInput const& input, std::int64_t& value) {
  return read_json(input, value);
}

Parsed<void> read_axis(JsonInput const& input, Padding& value) {
  if (!input.json().is_number()) {
    return read_json(input, value);
  }
  SHARDWISE_TRY(read_json(input, value.before));
  value.after = value.before;
  return {};
}

template <typename T>
Parsed<void> read_axes(JsonInput const& input, std::span<T> values, bool is_one_for_all, char const* kind) {
  if (!is_one_for_all && !(input.json().is_array() && input.json().size() == values.size())) {
    return input.expected("one number, or a list of " + std::to_string(values.size()) + kind);
  }
  for (std::size_t axis = 0; axis < values.size(); ++axis) {
    SHARDWISE_TRY(read_axis(is_one_for_all ? input : input.element(axis), values[axis]));
  }
  return {};
}

}  // namespace

Json write_members(std::initializer_list<MemberToWrite> members) {
  Json object = Json::object();
  for (MemberToWrite const& member : members) {
    object[member.name] = member.write(member.value);
  }
  return object;
}

Parsed<void> read_members(JsonInput const& input, std::initializer_list<MemberToRead> members,
                          std::string_view ignored) {
  std::vector<std::string_view> known;
  known.reserve(members.size() + 1);
  for (MemberToRead const& member : members) {
    known.push_back(member.name);
  }
  if (!ignored.empty()) {
    known.push_back(ignored);
  }
  SHARDWISE_TRY(input.check_keys(known));
  for (MemberToRead const& member : members) {
    if (std::optional<JsonInput> const given = input.field(member.name)) {
      SHARDWISE_TRY(member.read(*given, member.value));
    } else if (member.is_required) {
      return input.missing(member.name);
    }
  }
  return {};
}

Json write_list(std::size_t size, std::function<Json(std::size_t)> const& write_element) {
  Json::array_t array;
  array.reserve(size);
  for (std::size_t index = 0; index < size; ++index) {
    array.push_back(write_element(index));
  }
  return array;
}

Parsed<void> read_list(JsonInput const& input,
                       std::function<Parsed<void>(JsonInput const&)> const& read_element) {
  if (!input.json().is_array()) {
    return input.expected("a list");
  }
  for (std::size_t index = 0; index < input.json().size(); ++index) {
    SHARDWISE_TRY(read_element(input.element(index)));
  }
  return {};
}

Parsed<void> read_per_axis(JsonInput const& input, std::span<std::int64_t> values) {
  return read_axes(input, values, input.json().is_number(), "");
}

Parsed<void> read_per_axis(JsonInput const& input, std::span<Padding> values) {
  Json const& json = input.json();
  bool const is_flat_pair = json.is_array() && json.size() == 2 && json[0].is_number() && json[1].is_number();
  if (is_flat_pair && values.size() == 2 && json[0] != json[1]) {
    return input.fail(
        dump_json(json) +
        " could be one [before, after] or a number for each axis; write a [before, after] for each axis");
  }
  return read_axes(input, values, json.is_number() || (is_flat_pair && values.size() == 1),
                   " [before, after] pairs");
}

void throw_if_failed(Parsed<void> const& status) {
  constexpr int WRONG_TYPE = 302;
  if (!status) {
    throw Json::type_error::create(WRONG_TYPE, status.error().message, nullptr);
  }
}

}  // namespace shardwise::detail
