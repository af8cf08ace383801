#pragma once

#include <algorithm>
#include <cmath>
#include <compare>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string_view>
#include <tuple>
#include <type_traits>

#include <shardwise/op-attrs/label.h>

namespace shardwise {

/// One member of a record. A record lists its members once, in `fields()`; hashing, printing and JSON
/// all follow from that list.
template <typename Owner, typename Value>
struct Field {
  std::string_view name;
  Value Owner::*member;
  bool is_required;
};

/// A field that JSON must spell out.
template <typename Owner, typename Value>
constexpr Field<Owner, Value> required(std::string_view name, Value Owner::*member) {
  return {name, member, true};
}

/// A field that keeps the member's default when JSON leaves it out.
template <typename Owner, typename Value>
constexpr Field<Owner, Value> defaulted(std::string_view name, Value Owner::*member) {
  return {name, member, false};
}

namespace detail {
template <typename... Owners, typename... Values>
void is_field_list(std::tuple<Field<Owners, Values>...> const& fields);
}  // namespace detail

template <typename T>
concept Record = requires {
  detail::is_field_list(T::fields());
};

template <Record T, typename Visitor>
constexpr void for_each_field(Visitor&& visit) {
  std::apply([&](auto const&... field) { (visit(field), ...); }, T::fields());
}

template <typename T>
inline constexpr bool IS_OPTIONAL = false;
template <typename T>
inline constexpr bool IS_OPTIONAL<std::optional<T>> = true;

constexpr std::uint64_t hash_combine(std::uint64_t seed, std::uint64_t value) {
  std::uint64_t const mixed = (seed ^ value) * 0x9e3779b97f4a7c15U + 0x632be59bd9b4e019U;
  return mixed ^ (mixed >> 29U);
}

/// Folds a record, a list, an optional or a number into `seed`.
template <typename T>
std::uint64_t hash_value(T const& value, std::uint64_t seed = 0) {
  if constexpr (Record<T>) {
    for_each_field<T>([&](auto const& field) { seed = hash_value(value.*field.member, seed); });
    return seed;
  } else if constexpr (IS_OPTIONAL<T>) {
    return value ? hash_value(*value, hash_combine(seed, 1)) : hash_combine(seed, 0);
  } else if constexpr (std::is_same_v<T, Label>) {
    return hash_value(value.view(), seed);
  } else if constexpr (std::is_same_v<T, double>) {
    double const without_negative_zero = value + 0.0;
    std::uint64_t bits = 0;
    std::memcpy(&bits, &without_negative_zero, sizeof bits);
    return hash_combine(seed, bits);
  } else if constexpr (std::is_scalar_v<T>) {
    return hash_combine(seed, static_cast<std::uint64_t>(value));
  } else if constexpr (requires { value.second; }) {
    return hash_value(value.second, hash_value(value.first, seed));
  } else if constexpr (
      !requires { value.size(); } || requires { value.is_broken(0); }) {
    return hash_combine(seed, std::hash<T>{}(value));
  } else {
    for (auto const& item : value) {
      seed = hash_value(item, seed);
    }
    return hash_combine(seed, static_cast<std::uint64_t>(value.size()));
  }
}

struct ValueHash {
  template <typename T>
  std::size_t operator()(T const& value) const noexcept {
    return hash_value(value);
  }
};

/// Orders records field by field. Unlike `<=>` it orders NaN too, last, so that a map keeps such keys apart.
template <typename T>
std::weak_ordering compare_values(T const& a, T const& b) {
  if constexpr (Record<T>) {
    std::weak_ordering order = std::weak_ordering::equivalent;
    for_each_field<T>([&](auto const& field) {
      if (std::is_eq(order)) {
        order = compare_values(a.*field.member, b.*field.member);
      }
    });
    return order;
  } else if constexpr (IS_OPTIONAL<T>) {
    return a && b ? compare_values(*a, *b) : a.has_value() <=> b.has_value();
  } else if constexpr (std::is_floating_point_v<T>) {
    return std::isnan(a) || std::isnan(b) ? std::isnan(a) <=> std::isnan(b) : (a > b) <=> (a < b);
  } else if constexpr (std::three_way_comparable<T, std::weak_ordering>) {
    return a <=> b;
  } else {
    return std::lexicographical_compare_three_way(
        a.begin(), a.end(), b.begin(), b.end(),
        [](auto const& left, auto const& right) { return compare_values(left, right); });
  }
}

}  // namespace shardwise

template <shardwise::Record T>
struct std::hash<T> : shardwise::ValueHash {};

template <>
struct std::hash<shardwise::Label> : shardwise::ValueHash {};
