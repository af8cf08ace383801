#include <shardwise/op-attrs/json.h>

#include "json/success.h"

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
  return success();
}

template <typename T>
Parsed<void> read_axes(JsonInput const& input, std::span<T> values, bool is_one_for_all, char const* kind) {
  if (!is_one_for_all && !(input.json().is_array() && input.json().size() == values.size())) {
    return input.expected("one number, or a list of " + std::to_string(values.size()) + kind);
  }
  for (std::size_t axis = 0; axis < values.size(); ++axis) {
    SHARDWISE_TRY(read_axis(is_one_for_all ? input : input.element(axis), values[axis]));
  }
  return success();
}

/// `check_keys` for the members of a record.
Parsed<void> check_member_names(JsonInput const& input, std::initializer_list<MemberToRead> members,
                                std::string_view ignored) {
  std::vector<std::string_view> known;
  known.reserve(members.size() + 1);
  for (MemberToRead const& member : members) {
    known.push_back(member.name);
  }
  if (!ignored.empty()) {
    known.push_back(ignored);
  }
  return input.check_keys(known);
}

}  // namespace

Parsed<void> read_members(JsonInput const& input, std::initializer_list<MemberToRead> members,
                          std::string_view ignored) {
  if (!input.json().is_object()) {
    return input.expected("an object");
  }
  // An unknown key is reported before any other fault, which it often explains.
  auto const fail = [&](Parsed<void> const& fault) {
    Parsed<void> const known = check_member_names(input, members, ignored);
    return known ? fault : known;
  };
  std::size_t unread = input.json().size() - (!ignored.empty() && input.field(ignored) ? 1 : 0);
  for (MemberToRead const& member : members) {
    if (std::optional<JsonInput> const given = unread > 0 ? input.field(member.name) : std::nullopt) {
      --unread;
      if (Parsed<void> const read = member.read(*given, member.value); !read) {
        return fail(read);
      }
    } else if (member.is_required) {
      return fail(input.missing(member.name));
    }
  }
  return unread == 0 ? success() : check_member_names(input, members, ignored);
}

Parsed<void> read_list(JsonInput const& input, void* list, ErasedReader append) {
  if (!input.json().is_array()) {
    return input.expected("a list");
  }
  for (std::size_t index = 0, size = input.json().size(); index < size; ++index) {
    SHARDWISE_TRY(append(input.element(index), list));
  }
  return success();
}

Parsed<void> read_name(JsonInput const& input, std::span<std::string_view const> names, void* value,
                       void (*assign)(void*, std::size_t)) {
  auto const* const text = input.json().get_ptr<std::string const*>();
  std::optional<std::size_t> const index = text != nullptr ? find_name(names, *text) : std::nullopt;
  if (!index) {
    return input.expected_one_of(names);
  }
  assign(value, *index);
  return success();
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
