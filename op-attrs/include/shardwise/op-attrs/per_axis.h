#pragma once

#include <array>

#include <shardwise/op-attrs/printing.h>

// Attributes with a value for each spatial axis. They are not plain arrays, which would fill a list that is
// too short with zeros: one number stands for every axis, and any other wrong count does not compile.

namespace shardwise {

struct Padding {
  std::int64_t before = 0;
  std::int64_t after = 0;

  constexpr Padding() = default;
  constexpr Padding(std::int64_t both_sides) : before(both_sides), after(both_sides) {}
  constexpr Padding(std::int64_t at_start, std::int64_t at_end) : before(at_start), after(at_end) {}

  auto operator<=>(Padding const&) const = default;
  static constexpr auto fields() {
    return std::tuple{required("before", &Padding::before), required("after", &Padding::after)};
  }
};

/// `[1,2]`
std::string to_string(Padding padding);

template <int Rank>
struct PerAxis : std::array<std::int64_t, Rank> {
  using Array = std::array<std::int64_t, Rank>;

  constexpr PerAxis(std::int64_t every_axis = 0) : Array{} { this->fill(every_axis); }
  constexpr PerAxis(std::int64_t a, std::int64_t b) requires(Rank == 2) : Array{a, b} {}
  constexpr PerAxis(std::int64_t a, std::int64_t b, std::int64_t c) requires(Rank == 3) : Array{a, b, c} {}
  template <std::same_as<Array> Given>
  constexpr PerAxis(Given const& values) : Array{values} {}
};

template <int Rank>
constexpr PerAxis<Rank> on_every_axis(std::int64_t value) {
  return value;
}

/// `1` pads every side, and so does `{1, 1}` beside a kernel of `{3, 3}`: a number stands for both sides of
/// its axis. `{{{0, 1}, {2, 3}}}` gives each axis its own before and after, as does `{0, 1}` the only axis.
template <int Rank>
struct Paddings : std::array<Padding, Rank> {
  using Array = std::array<Padding, Rank>;

  constexpr Paddings(std::int64_t every_side = 0) : Array{} { this->fill(every_side); }
  constexpr Paddings(std::int64_t before, std::int64_t after) requires(Rank == 1)
      : Array{Padding{before, after}} {}
  constexpr Paddings(Padding only) requires(Rank == 1) : Array{only} {}
  constexpr Paddings(Padding a, Padding b) requires(Rank == 2) : Array{a, b} {}
  constexpr Paddings(Padding a, Padding b, Padding c) requires(Rank == 3) : Array{a, b, c} {}
  template <std::same_as<Array> Given>
  constexpr Paddings(Given const& values) : Array{values} {}

  template <std::size_t Count>
  constexpr Paddings(Padding const (&axes)[Count]) requires(Count == Rank) : Array{} {
    std::copy_n(axes, Count, this->begin());
  }
};

template <int Rank>
inline constexpr bool IS_PRINTABLE<PerAxis<Rank>> = true;
template <int Rank>
inline constexpr bool IS_PRINTABLE<Paddings<Rank>> = true;

template <int Rank>
std::string to_string(PerAxis<Rank> const& values) {
  return detail::print_list(values);
}

template <int Rank>
std::string to_string(Paddings<Rank> const& values) {
  return detail::print_list(values);
}

}  // namespace shardwise

template <int Rank>
struct std::hash<shardwise::PerAxis<Rank>> : shardwise::ValueHash {};
template <int Rank>
struct std::hash<shardwise::Paddings<Rank>> : shardwise::ValueHash {};
