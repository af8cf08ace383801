#pragma once

#include <shardwise/report/answers.h>
#include <shardwise/targets/lowering.h>

// Link shardwise::report-targets. docs/targets.md describes the answers.

namespace shardwise::report {

std::string report_lowering(Query const& query, targets::Target const& target,
                            targets::ParallelLowering const& lowering, Format format);

/// Lowers the query for each target, and compares them.
Parsed<std::string> report_targets(Query const& query, std::span<targets::Target const> targets,
                                   Format format);

}  // namespace shardwise::report
