#pragma once

#include <shardwise/op-attrs/mesh_layout.h>

// Layouts as PyTorch's DTensor and JAX spell them in Python. All four functions validate the layout.

namespace shardwise {

/// `[Shard(0), Replicate(), Partial()]`. DTensor cannot say that an axis overtakes another.
Parsed<std::string> to_dtensor_placements(MeshLayout const& layout);

/// Also reads what DTensor prints: `(Shard(dim=0), Partial(sum))`, `(S(0), R, P)`.
Parsed<MeshLayout> parse_dtensor_placements(std::string_view text, TensorShape const& tensor,
                                            Mesh const& mesh);

/// `P('data', None, ('x', 'y'), unreduced={'model'})`, given a distinct name for each mesh axis.
Parsed<std::string> to_partition_spec(MeshLayout const& layout, std::span<std::string const> axis_names);

/// Also reads `PartitionSpec(...)`, and a spec that leaves out the last dimensions.
Parsed<MeshLayout> parse_partition_spec(std::string_view text, TensorShape const& tensor, Mesh const& mesh,
                                        std::span<std::string const> axis_names);

}  // namespace shardwise
