#pragma once

#include <shardwise/planner/plan.h>

// Clusters and plans as JSON text.

namespace shardwise {

inline constexpr int PLAN_FORMAT_VERSION = 3;
inline constexpr std::int64_t MAX_CLUSTER_FILE_BYTES = std::int64_t{1} << 20;
inline constexpr std::int64_t MAX_PLAN_FILE_BYTES = std::int64_t{1} << 30;

/// The device may be a built-in one's name, or `{"like": name}` with changes. With one of those, `"machines":
/// 4` may stand for the mesh.
Parsed<Cluster> read_cluster(std::string_view text);

/// Each node, transfer and weight has a line of its own.
std::string write_plan(Plan const& plan);

/// Validates a saved or edited plan, and prices it again. The outer error means that the text is not a plan
/// at all; the inner one names the first invalid node.
Parsed<Planned<Plan>> read_plan(std::string_view text);

/// The plan that was written. As `read_plan`, but it also keeps the search's bound and baselines, unless the
/// step no longer takes the time that the text says.
Parsed<Plan> restore_plan(std::string_view text);

}  // namespace shardwise
