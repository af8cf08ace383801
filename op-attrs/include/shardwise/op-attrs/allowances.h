#pragma once

#include <shardwise/op-attrs/printing.h>

namespace shardwise {

/// Whether a window may read from other pieces.
enum class Halos : std::uint8_t { FORBID, ALLOW };
/// Whether tasks may combine a small statistic in the middle of the operator.
enum class Exchanges : std::uint8_t { FORBID, ALLOW };
/// Whether pieces may be empty, and outputs be cut in blocks.
enum class Cuts : std::uint8_t { PLAIN, ANY };

constexpr auto enum_names(Halos) {
  return make_names("forbid", "allow");
}
constexpr auto enum_names(Exchanges) {
  return make_names("forbid", "allow");
}
constexpr auto enum_names(Cuts) {
  return make_names("plain", "any");
}

/// What a split may cost: by default nothing, or as in `Halos::ALLOW | Cuts::ANY`.
/// Aligned, so that it is passed in a register without being pieced together in memory.
struct alignas(4) Allowances {
  bool halo = false;
  bool exchange = false;
  bool any_cut = false;

  constexpr Allowances() = default;
  constexpr Allowances(Halos halos) : halo(halos == Halos::ALLOW) {}
  constexpr Allowances(Exchanges exchanges) : exchange(exchanges == Exchanges::ALLOW) {}
  constexpr Allowances(Cuts cuts) : any_cut(cuts == Cuts::ANY) {}
  constexpr Allowances(bool with_halo, bool with_exchange, bool with_any_cut)
      : halo(with_halo), exchange(with_exchange), any_cut(with_any_cut) {}

  static constexpr Allowances all() { return {true, true, true}; }

  auto operator<=>(Allowances const&) const = default;
  static constexpr auto fields() {
    using A = Allowances;
    return std::tuple{defaulted("halo", &A::halo), defaulted("exchange", &A::exchange),
                      defaulted("any_cut", &A::any_cut)};
  }
};

template <std::convertible_to<Allowances> Left, std::convertible_to<Allowances> Right>
constexpr Allowances operator|(Left left, Right right) {
  Allowances const a = left;
  Allowances const b = right;
  return {a.halo || b.halo, a.exchange || b.exchange, a.any_cut || b.any_cut};
}

}  // namespace shardwise
