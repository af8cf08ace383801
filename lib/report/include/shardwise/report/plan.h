#pragma once

#include <shardwise/planner/plan.h>
#include <shardwise/report/text.h>

// Link shardwise::report-planner. Each function takes a plan as the planner found, priced or read it.

namespace shardwise::report {

/// `FSDP over 8 machines, tensor parallel over 4, 2 micro-batches, attention recomputed`
std::string describe_strategy(Plan const& plan);

/// A summary for people, or the whole plan as `write_plan` gives it.
std::string report_plan(Plan const& plan, Format format = Format::TEXT);

/// One self-contained HTML page, without scripts. An empty title is left out.
std::string make_page(Plan const& plan, std::string const& title);

/// An element that shows a page inside another, such as a notebook. Neither gets the other's styles.
std::string frame_page(std::string_view page);

}  // namespace shardwise::report
