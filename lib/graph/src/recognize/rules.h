#pragma once

#include "match.h"

// Each rule looks back from the last node of its pattern. Where a shorter pattern lies inside a longer one,
// both are built, and the shorter is then dead.

namespace shardwise::graphs {

MaybeReplacement fuse_activation(Site const& site);
MaybeReplacement fuse_norm(Site const& site);
MaybeReplacement fuse_group_norm(Site const& site);
MaybeReplacement fuse_loss(Site const& site);
MaybeReplacement fuse_attention(Site const& site);

/// Takes repeated key heads, and the parts of a mask that attributes can say, out of attention's inputs.
Parsed<Graph> trim_attention_inputs(Graph graph, ConstantSources const& sources);

}  // namespace shardwise::graphs
