#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <span>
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

}  // namespace shardwise
