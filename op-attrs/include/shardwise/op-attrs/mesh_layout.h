#pragma once

#include <shardwise/op-attrs/tasks.h>

namespace shardwise {

inline constexpr int MAX_MESH_AXES = 6;
inline constexpr std::int64_t MAX_DEVICES = std::int64_t{1} << 31;

/// The size of each axis of a device mesh. Devices are numbered through it in row-major order.
using Mesh = InlineVector<std::int64_t, MAX_MESH_AXES>;
using MeshAxes = InlineVector<int, MAX_MESH_AXES>;

Status validate(Mesh const& mesh);
std::int64_t get_device_count(Mesh const& mesh);

enum class PlacementKind : std::uint8_t { COPY, SUM, SHARD };

constexpr auto enum_names(PlacementKind) {
  return make_names("copy", "sum", "shard");
}

/// The role of one mesh axis for a tensor.
struct Placement {
  PlacementKind kind = PlacementKind::COPY;
  int dim = 0;  ///< Of a shard only, as are the fields below.
  /// Axes that shard one dimension cut it in the mesh's order, as in DTensor. This axis instead cuts before
  /// this many of the earlier ones.
  int overtakes = 0;
  /// What the earlier cuts left is divided into these, and a device gets its slice of each.
  Blocks blocks{};

  static constexpr Placement copy() { return {PlacementKind::COPY}; }
  static constexpr Placement sum() { return {PlacementKind::SUM}; }
  static constexpr Placement shard(int dim, Blocks blocks = {}) {
    return {PlacementKind::SHARD, dim, 0, blocks};
  }

  constexpr bool shards(int some_dim) const { return kind == PlacementKind::SHARD && dim == some_dim; }

  auto operator<=>(Placement const&) const = default;
  static constexpr auto fields() {
    return std::tuple{required("kind", &Placement::kind), defaulted("dim", &Placement::dim),
                      defaulted("overtakes", &Placement::overtakes), defaulted("blocks", &Placement::blocks)};
  }
};

using Placements = InlineVector<Placement, MAX_MESH_AXES>;

/// A tensor on a mesh. Beyond the degrees, it fixes which device holds which piece.
struct MeshLayout {
  TensorShape tensor{};
  Mesh mesh{};
  Placements placements{};

  auto operator<=>(MeshLayout const&) const = default;
  static constexpr auto fields() {
    return std::tuple{required("tensor", &MeshLayout::tensor), required("mesh", &MeshLayout::mesh),
                      required("placements", &MeshLayout::placements)};
  }
};

/// Validates the layout and gives its degrees and cuts, simplified. Each axis is one level of its dimension's
/// cut, and pieces may be empty.
Result<ParallelTensorShape> get_parallel_shape(MeshLayout const& layout);

// The functions below take a layout that `get_parallel_shape` accepted.

/// The axes that shard `dim`, the first to cut first.
MeshAxes get_cut_order(Placements const& placements, int dim);

/// The same pieces on the same devices. Axes of size 1, which cut nothing, hold copies, and blocks that only
/// stand for another order of cuts, as FSDP's do over a tensor-parallel weight, become that order.
MeshLayout simplify(MeshLayout layout);

/// Makes `order` shard `dim`, the first to cut first. The axes keep their blocks.
void set_cut_order(Placements& placements, int dim, MeshAxes const& order);

Piece get_device_piece(MeshLayout const& layout, std::int64_t device);

/// The same shards, with sums and copies swapped. Only floating-point tensors have a gradient; any other
/// layout stays as it is.
MeshLayout get_gradient_layout(MeshLayout layout);

/// `shard(0)`, or `shard(0, blocks 3, overtakes 1)`
std::string to_string(Placement const& placement);

/// `shard(0), sum`
std::string to_string(Placements const& placements);

/// `f32[64, 512] on 2x4: [shard(0), sum]`
std::string to_string(MeshLayout const& layout);

}  // namespace shardwise
