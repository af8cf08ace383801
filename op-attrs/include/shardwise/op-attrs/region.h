#pragma once

#include <vector>

#include <shardwise/op-attrs/range.h>

namespace shardwise {

/// Indices along one dimension, in the order in which a piece stores them.
using Runs = std::vector<Range>;

/// Some elements of a tensor, which a task or a device stores densely. Mostly that is a box. Along a *broken*
/// dimension it is several runs laid end to end: one for each block, or for each side of a halo that wraps.
/// `region[dim]` then has the right size and first index, and only `runs` says where the others lie.
class Region : public Box {
 public:
  Region() = default;
  Region(Box const& box) : Box(box) {}
  Region(std::initializer_list<Range> ranges) : Box(ranges) {}

  bool is_box() const { return broken_.empty(); }
  bool is_broken(int dim) const { return !is_box() && !broken_[dim].empty(); }

  /// One range, which may be empty, unless the dimension is broken.
  Runs runs(int dim) const { return is_broken(dim) ? broken_[dim] : Runs{(*this)[dim]}; }
  /// Joins runs that touch, and drops empty ones. If all are empty, the last stays.
  void set_runs(int dim, Runs const& runs);

  /// The index in the whole tensor of what is stored at index `local`.
  std::int64_t get_position(int dim, std::int64_t local) const;
  Dims get_position(Dims const& local) const;

  bool operator==(Region const&) const = default;
  bool operator==(Box const& box) const { return is_box() && static_cast<Box const&>(*this) == box; }
  auto operator<=>(Region const&) const = default;

 private:
  std::vector<Runs> broken_;  ///< Empty, or an entry for each possible dimension.
};

template <>
inline constexpr bool IS_PRINTABLE<Region> = true;

/// As a box, with `0:4+8:12` for a broken dimension.
std::string to_string(Region const& region);

/// The runs that a range covers when it is taken modulo `size`, in its order.
Runs wrap_around(Range range, std::int64_t size);

/// The part of `outer` that is stored at the indices `inner`.
Region select(Region const& outer, Region const& inner);

/// `count` elements in a row that two lists of runs share, by where each stores the first.
struct SharedRun {
  std::int64_t first = 0;
  std::int64_t second = 0;
  std::int64_t count = 0;

  auto operator<=>(SharedRun const&) const = default;
  static constexpr auto fields() {
    using A = SharedRun;
    return std::tuple{required("first", &A::first), required("second", &A::second),
                      required("count", &A::count)};
  }
};

/// In the order of `first`. What a list holds twice is found twice.
std::vector<SharedRun> find_shared_runs(Runs const& first, Runs const& second);

}  // namespace shardwise

template <>
struct std::hash<shardwise::Region> {
  std::size_t operator()(shardwise::Region const& region) const;
};
