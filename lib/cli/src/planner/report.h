#pragma once

#include <shardwise/planner/plan.h>

// What people are told of a plan, on a terminal and on its page.

namespace shardwise::cli {

/// The first row is the heading.
using Rows = std::vector<std::vector<std::string>>;

/// `12.3 ms`
std::string format_seconds(double seconds);

/// `64 devices (node 8 x gpu 8)`
std::string describe_cluster(Cluster const& cluster);

/// `conv_2d`, `relu`, `weight`
std::string get_node_type(GraphNode const& node);

struct Share {
  std::string name;
  double amount;
};

/// The parts that are not zero.
std::vector<Share> list_shares(StepTime const& time);
std::vector<Share> list_shares(DeviceMemory const& memory);

/// The step's time and memory, beside data parallelism's and the bound.
Rows get_summary_rows(Plan const& plan);
/// The layers that have weights, windows or products, with repeats folded.
Rows get_layer_rows(Plan const& plan);
/// The costliest transfers and gradient reductions, with equal ones added up.
Rows get_transfer_rows(Plan const& plan, std::size_t count);

std::string format_report(Plan const& plan);

/// One self-contained HTML page.
std::string make_page(Plan const& plan, std::string const& title);

}  // namespace shardwise::cli
