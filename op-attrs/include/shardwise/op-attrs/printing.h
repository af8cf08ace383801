#pragma once

// nvcc cannot compile fmt 9.
#ifndef __CUDACC__
#include <fmt/format.h>
#include <fmt/ranges.h>
#endif

#include <iosfwd>
#include <string>
#include <tl/expected.hpp>
#include <variant>
#include <vector>

#include <shardwise/op-attrs/enum_names.h>
#include <shardwise/op-attrs/fields.h>

// Every value has one text, which `to_string`, `operator<<` and fmt all give. A record's follows from its
// fields, unless it overloads `to_string`.

namespace shardwise {

/// Specialise this for a type that has a `to_string`, but is neither a record nor a named enumeration.
template <typename T>
inline constexpr bool IS_PRINTABLE = Record<T> || NamedEnum<T>;
template <>
inline constexpr bool IS_PRINTABLE<Label> = true;
template <typename T, typename E>
inline constexpr bool IS_PRINTABLE<tl::expected<T, E>> = Record<E>;

template <typename T>
concept Printable = IS_PRINTABLE<T>;

inline std::string to_string(Label const& label) {
  return std::string{label.view()};
}

template <Record T>
std::string to_string(T const& record);

template <typename T, Record E>
std::string to_string(tl::expected<T, E> const& result);

namespace detail {

std::string print_number(double number);

template <typename T>
std::string print(T const& value);

template <typename List>
std::string print_list(List const& list) {
  std::string text;
  for (auto const& item : list) {
    text += text.empty() ? '[' : ',';
    if constexpr (requires { item.second; }) {
      text += print(item.first) + '=' + print(item.second);
    } else {
      text += print(item);
    }
  }
  return text.empty() ? "[]" : text + ']';
}

template <typename T>
std::string print(T const& value) {
  if constexpr (Printable<T>) {
    return std::string{to_string(value)};
  } else if constexpr (std::is_same_v<T, bool>) {
    return value ? "true" : "false";
  } else if constexpr (std::is_integral_v<T>) {
    return std::to_string(value);
  } else if constexpr (std::is_floating_point_v<T>) {
    return print_number(value);
  } else if constexpr (std::is_convertible_v<T, std::string_view>) {
    return std::string{value};
  } else if constexpr (IS_OPTIONAL<T>) {
    return value ? print(*value) : "null";
  } else if constexpr (requires { value.valueless_by_exception(); }) {
    return std::visit([](auto const& held) { return print(held); }, value);
  } else {
    return print_list(value);
  }
}

template <typename T>
inline constexpr bool HOLDS_PRINTABLE = Printable<T>;
template <typename T>
inline constexpr bool HOLDS_PRINTABLE<std::optional<T>> = HOLDS_PRINTABLE<T>;
template <typename T>
inline constexpr bool HOLDS_PRINTABLE<std::vector<T>> = HOLDS_PRINTABLE<T>;

template <typename T>
concept HasTypeName = requires {
  T::TYPE;
};

template <Record T>
std::string print_fields(T const& record) {
  std::string text;
  for_each_field<T>([&](auto const& field) {
    if constexpr (HasTypeName<T>) {
      if (T const defaults{}; !field.is_required && record.*field.member == defaults.*field.member) {
        return;
      }
    }
    text.append(text.empty() ? "" : ", ").append(field.name).append("=").append(print(record.*field.member));
  });
  return text;
}

}  // namespace detail

/// `{owns=[0, 56), needs=[0, 57)}`. An operator has its type, and only the attributes that are required or
/// differ from their defaults: `softmax(dim=1)`.
template <Record T>
std::string to_string(T const& record) {
  if constexpr (detail::HasTypeName<T>) {
    return to_string(T::TYPE) + '(' + detail::print_fields(record) + ')';
  } else {
    return '{' + detail::print_fields(record) + '}';
  }
}

template <typename T, Record E>
std::string to_string(tl::expected<T, E> const& result) {
  if (!result) {
    return "error: " + to_string(result.error());
  }
  if constexpr (std::is_arithmetic_v<T> || std::is_same_v<T, std::string> || detail::HOLDS_PRINTABLE<T>) {
    return detail::print(*result);
  } else {
    return "ok";
  }
}

/// A namespace inside this one says `using shardwise::operator<<` to give it to its own values.
template <typename T>
requires detail::HOLDS_PRINTABLE<T> std::ostream& operator<<(std::ostream& stream, T const& value) {
  return stream << detail::print(value);
}

}  // namespace shardwise

#ifndef __CUDACC__
/// Takes a string's format, as in `{:>20}`.
template <shardwise::Printable T>
struct fmt::formatter<T, char> : fmt::formatter<std::string_view> {
  template <typename Context>
  auto format(T const& value, Context& context) const {
    return fmt::formatter<std::string_view>::format(shardwise::detail::print(value), context);
  }
};

/// Keeps fmt's own formatter for lists away from ours.
template <shardwise::Printable T>
struct fmt::is_range<T, char> : std::false_type {};
#endif
