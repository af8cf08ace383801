#pragma once

#include <memory>

#include <shardwise/op-attrs/mesh_layout.h>

namespace shardwise {

/// What a step does along its mesh axis. The first three are local and move nothing.
enum class Collective : std::uint8_t {
  SLICE,           ///< Copy to shard: each device keeps its slice.
  MAKE_PARTIAL,    ///< Copy to sum: the first device keeps the value, and the rest hold zeros.
  ZERO_FILL,       ///< Shard to sum: each device surrounds its slice with zeros.
  ALL_GATHER,      ///< Shard to copy.
  ALL_REDUCE,      ///< Sum to copy.
  REDUCE_SCATTER,  ///< Sum to shard.
  ALL_TO_ALL,      ///< Shard to a shard of another dimension, or in other blocks.
  PERMUTE,         ///< The pieces stay as they are, and change devices.
};

constexpr auto enum_names(Collective) {
  return make_names("slice", "make_partial", "zero_fill", "all_gather", "all_reduce", "reduce_scatter",
                    "all_to_all", "permute");
}

/// What connects the devices along one mesh axis. The defaults make a plan move the fewest bytes.
struct Link {
  double bytes_per_second = 1;  ///< For one device in one direction.
  double latency_seconds = 0;

  auto operator<=>(Link const&) const = default;
  static constexpr auto fields() {
    return std::tuple{defaulted("bytes_per_second", &Link::bytes_per_second),
                      defaulted("latency_seconds", &Link::latency_seconds)};
  }
};

struct ReshardStep {
  Collective collective = Collective::SLICE;
  MeshAxes axes{};         ///< A collective along several is one, in the group of all their devices.
  Placements after{};      ///< The layout that the step leaves, simplified.
  std::int64_t bytes = 0;  ///< What the device with the first piece sends, by the ring algorithms.
  double seconds = 0;      ///< As docs/meshes.md prices collectives.

  auto operator<=>(ReshardStep const&) const = default;
  static constexpr auto fields() {
    using S = ReshardStep;
    return std::tuple{required("collective", &S::collective), required("axes", &S::axes),
                      required("after", &S::after), required("bytes", &S::bytes),
                      required("seconds", &S::seconds)};
  }
};

struct ReshardPlan {
  std::vector<ReshardStep> steps{};
  std::int64_t bytes = 0;
  double seconds = 0;

  auto operator<=>(ReshardPlan const&) const = default;
  static constexpr auto fields() {
    return std::tuple{required("steps", &ReshardPlan::steps), required("bytes", &ReshardPlan::bytes),
                      required("seconds", &ReshardPlan::seconds)};
  }
};

/// The quickest sequence of steps between two layouts of one tensor on one mesh, among those in which each
/// axis only ever has its first role, its last, or copies, and in which axes share a collective only to go
/// straight from the first to the last. `links` has one entry for each axis, or none.
Result<ReshardPlan> get_reshard_plan(MeshLayout const& from, MeshLayout const& to,
                                     std::span<Link const> links = {});

/// The times of `get_reshard_plan` between many layouts of one tensor, for a planner that prices every pair.
/// The table works out each step once, and remembers each answer. It is quickest if every `find` comes first.
class ReshardTable {
 public:
  static Result<ReshardTable> create(TensorShape const& tensor, Mesh const& mesh,
                                     std::span<Link const> links = {});

  ReshardTable(ReshardTable&&) noexcept;
  ReshardTable& operator=(ReshardTable&&) noexcept;
  ~ReshardTable();

  /// The number of a valid layout. Layouts that put the same pieces on the same devices share it.
  Result<int> find(Placements const& placements);

  // These take numbers that `find` gave.
  double get_seconds(int from, int to);
  std::int64_t get_piece_bytes(int layout) const;

 private:
  class Paths;
  explicit ReshardTable(std::unique_ptr<Paths> paths);

  std::unique_ptr<Paths> paths_;
};

}  // namespace shardwise
