#pragma once

#include <array>
#include <cstddef>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace shardwise {

/// An enumeration counted from 0, with a function `enum_names(E)` that lists its values' names in order.
template <typename E>
concept NamedEnum = std::is_enum_v<E> && requires(E value) {
  enum_names(value);
};

template <typename... Names>
constexpr auto make_names(Names... names) {
  return std::array<std::string_view, sizeof...(Names)>{names...};
}

template <NamedEnum E>
inline constexpr auto ENUM_NAMES = enum_names(E{});

template <NamedEnum E>
constexpr bool is_known(E value) {
  return static_cast<std::size_t>(value) < ENUM_NAMES<E>.size();
}

template <NamedEnum E>
constexpr std::string_view to_string(E value) {
  return is_known(value) ? ENUM_NAMES<E>[static_cast<std::size_t>(value)] : "unknown";
}

/// The position of `text` among lower-case `names`, whatever its letter case.
std::optional<std::size_t> find_name(std::span<std::string_view const> names, std::string_view text);

template <NamedEnum E>
std::optional<E> parse_enum(std::string_view text) {
  std::optional<std::size_t> const index = find_name(ENUM_NAMES<E>, text);
  return index ? std::optional{static_cast<E>(*index)} : std::nullopt;
}

/// `max, min, avg, sum`
std::string join_names(std::span<std::string_view const> names);

}  // namespace shardwise

/// Here and not in json.h, since nlohmann_json would write a number wherever that header was left out.
/// Numbers are read as well.
template <shardwise::NamedEnum E>
struct nlohmann::adl_serializer<E> {
  template <typename Json>
  static void to_json(Json& json, E value) {
    json = shardwise::to_string(value);
  }

  template <typename Json>
  static void from_json(Json const& json, E& value) {
    auto const& names = shardwise::ENUM_NAMES<E>;
    std::optional<std::size_t> const index =
        json.is_number_integer() ? json.template get<std::size_t>()
                                 : shardwise::find_name(names, json.template get<std::string>());
    if (!index || *index >= names.size()) {
      throw Json::type_error::create(
          302, "expected one of " + shardwise::join_names(names) + ", but got " + json.dump(), &json);
    }
    value = static_cast<E>(*index);
  }
};
