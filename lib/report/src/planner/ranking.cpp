// The tables that add up equal things, and list the largest first.

#include <fmt/format.h>

#include <map>

#include <shardwise/op-attrs/exchange.h>

#include "planner/summary.h"

namespace shardwise::report::plans {
namespace {

struct RankedGroup {
  std::string first{};  ///< The name of its first member.
  int size = 0;
  double amount = 0;

  void add(std::string const& name, double own) {
    if (size++ == 0) {
      first = name;
    }
    amount += own;
  }
};

/// By the cells that their members have in common.
using RankedGroups = std::map<std::vector<std::string>, RankedGroup>;

/// A row has a group's amount, its size, its common cells and its first member.
Rows rank(std::vector<std::string> heading, RankedGroups const& groups, std::string (*format)(double),
          std::size_t count) {
  std::multimap<double, RankedGroups::value_type const*, std::greater<>> ranked;
  for (auto const& entry : groups) {
    ranked.emplace(entry.second.amount, &entry);
  }
  Rows rows{std::move(heading)};
  for (auto entry = ranked.begin(); entry != ranked.end() && rows.size() <= count; ++entry) {
    auto const& [cells, group] = *entry->second;
    std::vector<std::string>& row = rows.emplace_back(cells);
    row.insert(row.begin(), {format(group.amount), std::to_string(group.size)});
    row.push_back(group.first);
  }
  return rows;
}

bool has_no_rule(GraphNode const& node) {
  auto const* const opaque = std::get_if<OpaqueAttrs>(&node.op);
  return opaque != nullptr && opaque->rule.empty();
}

}  // namespace

TitledTable list_opaque_operators(AnnotatedPlan const& annotated) {
  Plan const& plan = annotated.plan;
  RankedGroups groups;
  for (std::size_t node = 0; node < plan.nodes.size(); ++node) {
    if (has_no_rule(plan.graph.nodes()[node])) {
      groups[{annotated.nodes[node].type}].add(annotated.nodes[node].module,
                                               plan.nodes[node].cost.time.total());
    }
  }
  for (Transfer const& transfer : plan.transfers) {
    if (has_no_rule(plan.graph.nodes()[transfer.consumer])) {
      groups[{annotated.nodes[transfer.consumer].type}].amount += transfer.cost.time.total();
    }
  }
  return {
      "Operators without a rule, which run whole on each device",
      rank({"time with gathering", "count", "operator", "first in"}, groups, format_seconds, groups.size())};
}

TitledTable list_transfers(AnnotatedPlan const& annotated, std::size_t count) {
  Plan const& plan = annotated.plan;
  RankedGroups groups;
  for (Transfer const& transfer : plan.transfers) {
    if (communicates(transfer) && transfer.cost.time.total() > 0) {
      groups[{fmt::format("{} {}", moves_weight(annotated, transfer) ? "weight" : "input",
                          to_string(get_moved_tensor(plan.graph, transfer).shape)),
              list_collectives(transfer.forward, plan.cluster),
              list_collectives(transfer.backward, plan.cluster)}]
          .add(name_place(annotated, transfer.consumer), transfer.cost.time.total());
    }
  }
  for (int node = 0; node < std::ssize(plan.nodes); ++node) {
    PlannedNode const& planned = plan.nodes[node];
    if (planned.gradient_reduction.bytes > 0 && planned.cost.time.gradient_reduction > 0) {
      groups[{"weight " + to_string(planned.layout.outputs[0].tensor), "-",
              list_collectives(planned.gradient_reduction, plan.cluster)}]
          .add(name_place(annotated, node), planned.cost.time.gradient_reduction);
    }
  }
  return {"Costliest transfers", rank({"time", "count", "tensor", "forward", "backward", "first in"}, groups,
                                      format_seconds, count)};
}

TitledTable list_exchanges(AnnotatedPlan const& annotated, std::size_t count) {
  Plan const& plan = annotated.plan;
  RankedGroups groups;
  for (std::size_t node = 0; node < plan.nodes.size(); ++node) {
    TaskGrid const& grid = plan.nodes[node].layout.grid;
    if (!grid.needs_exchange()) {
      continue;
    }
    ExchangeList const exchanges =
        get_exchanges(plan.graph.get_signature(plan.graph.nodes()[node]).value(), grid).value();
    for (Exchange const& exchange : exchanges) {
      auto const forward = static_cast<double>(exchange.bytes);
      auto const backward = static_cast<double>(exchange.backward_bytes);
      groups[{annotated.nodes[node].type, to_string(exchange.name),
              format_count(exchange.group_size, "device"), format_bytes(forward), format_bytes(backward)}]
          .add(annotated.nodes[node].module, forward + backward);
    }
  }
  return {"Largest exchanges",
          rank({"in all", "count", "operator", "statistic", "among", "forward", "backward", "first in"},
               groups, format_bytes, count)};
}

}  // namespace shardwise::report::plans
