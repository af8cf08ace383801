#pragma once

#include <shardwise/report/plan.h>

// What people are told of a plan, on a terminal and on its page. A table's first row is its heading.

namespace shardwise::report {

/// `64 devices (node 8 x gpu 8)`
std::string describe_cluster(Cluster const& cluster);

/// `conv_2d`, `relu`, `weight`
std::string get_node_type(GraphNode const& node);

/// `batch/4 height/2 +halo`
std::string describe_split(PlannedNode const& node);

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

/// The statistics that nodes exchange, the largest first, with equal ones counted.
Rows get_exchange_rows(Plan const& plan, std::size_t count);

}  // namespace shardwise::report
