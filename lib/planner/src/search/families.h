#pragma once

#include <shardwise/planner/cluster.h>

// The meshes that the search makes of a cluster, and what it lets each axis do.

namespace shardwise::planner {

enum class AxisRole : std::uint8_t {
  DATA,  ///< As in a recipe, like the next two.
  SEQUENCE,
  TENSOR,
  FREE,  ///< Each node splits what it likes.
  TIED,  ///< Each node splits what it does along the axis before.
};

using AxisRoles = InlineVector<AxisRole, MAX_MESH_AXES>;

/// Whether a recipe's `zero_stage` speaks of such an axis.
constexpr bool holds_replicas(AxisRole role) {
  return role == AxisRole::DATA || role == AxisRole::SEQUENCE;
}

/// Some of the layouts on one mesh.
struct Family {
  std::vector<ClusterAxis> mesh{};
  AxisRoles roles{};
  bool obeys_pins = false;

  std::int64_t count_devices(AxisRole role) const;

  auto operator<=>(Family const&) const = default;
};

struct Degrees {
  std::int64_t data = 1;
  std::int64_t sequence = 1;
  std::int64_t tensor = 1;
};

/// The places of the axes, the slowest first. Those with equal links keep their order.
std::vector<std::size_t> order_by_speed(std::vector<ClusterAxis> const& mesh);

/// One axis for each kind of link, the slowest first.
std::vector<ClusterAxis> merge_equal_links(std::vector<ClusterAxis> const& mesh);

/// Every three degrees whose product is `devices`.
std::vector<Degrees> list_degrees(std::int64_t devices);

/// Gives the fastest links to `tensor`, and the next to `sequence`. Empty if that takes more axes than a mesh
/// can have, or divides an axis of a mesh that `is_pinned`.
std::optional<Family> make_recipe_family(std::vector<ClusterAxis> const& mesh, Degrees degrees,
                                         bool is_pinned);

/// Those in which two axes, or two runs of axes, are free, and any others split the batch.
std::vector<Family> list_free_families(std::vector<ClusterAxis> const& mesh, bool is_pinned);

}  // namespace shardwise::planner
