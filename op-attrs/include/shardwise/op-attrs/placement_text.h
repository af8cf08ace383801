#pragma once

#include <shardwise/op-attrs/mesh_layout.h>

// Layouts as PyTorch's DTensor and JAX spell them in Python. All four functions validate the layout.

namespace shardwise {

/// `[Shard(0), _StridedShard(1, split_factor=3), Replicate(), Partial()]`. DTensor cuts in the mesh's order,
/// so an axis can overtake another only where blocks give the same pieces. It has no unequal blocks.
Parsed<std::string> to_dtensor_placements(MeshLayout const& layout);

/// Also reads what DTensor prints: `(Shard(dim=0), Partial(sum))`, `(_S(0, 2), S(0), R, P)`.
Parsed<MeshLayout> parse_dtensor_placements(std::string_view text, TensorShape const& tensor,
                                            Mesh const& mesh);

/// `P('data', None, ('x', 'y'), unreduced={'model'})`, given a distinct name for each mesh axis. JAX has no
/// blocks, and takes only pieces of one size.
Parsed<std::string> to_partition_spec(MeshLayout const& layout, std::span<std::string const> axis_names);

/// Also reads `PartitionSpec(...)`, and a spec that leaves out the last dimensions. Pieces may be uneven, as
/// in a sharding constraint, where one cut for all axes gives the same ones.
Parsed<MeshLayout> parse_partition_spec(std::string_view text, TensorShape const& tensor, Mesh const& mesh,
                                        std::span<std::string const> axis_names);

}  // namespace shardwise
