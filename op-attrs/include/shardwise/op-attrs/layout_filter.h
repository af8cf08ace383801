#pragma once

#include <functional>

#include <shardwise/op-attrs/operator_layouts.h>

namespace shardwise {

/// Gets the start of an `OperatorLayout::grid_axes`, one more mesh axis at a time, and says whether to go on.
using GridAxesFilter = std::function<bool(MeshAxes const&)>;

/// Says whether to go on. The layout lasts only for the call.
using LayoutVisitor = std::function<bool(OperatorLayout const&)>;

/// Visits the layouts of `get_valid_layouts` in their order, or those that a filter accepts. It keeps none,
/// so there may be any number.
Status for_each_valid_layout(Signature const& signature, Mesh const& mesh, Allowances allowances,
                             LayoutVisitor const& visit, std::span<BlockChoice const> blocks = {},
                             GridAxesFilter const& filter = {});

/// Those of `get_valid_layouts` that the filter accepts. The rest take no time.
Result<std::vector<OperatorLayout>> get_filtered_layouts(Signature const& signature, Mesh const& mesh,
                                                         Allowances allowances,
                                                         std::span<BlockChoice const> blocks,
                                                         GridAxesFilter const& filter);

}  // namespace shardwise
