#include <shardwise/op-attrs/reshard.h>

#include "mesh/path_search.h"
#include "mesh/reshard_graph.h"

namespace shardwise {
namespace {

AxisRoles get_roles_between(Placements const& from, Placements const& to) {
  AxisRoles all;
  for (int axis = 0; axis < from.size(); ++axis) {
    auto& roles = all.emplace_back();
    for (Placement role : {from[axis], to[axis], Placement::copy()}) {
      role.overtakes = 0;
      if (!roles.contains(role)) {
        roles.push_back(role);
      }
    }
  }
  return all;
}

/// A way to a layout. Of equally quick ones the shortest wins, and the layouts' order breaks any other tie.
struct Arrival {
  double seconds = std::numeric_limits<double>::infinity();
  int steps = 0;
  int node = 0;
  int previous = 0;

  bool operator<(Arrival const& other) const {
    return seconds != other.seconds ? seconds < other.seconds
                                    : std::pair{steps, node} < std::pair{other.steps, other.node};
  }
};

ReshardPlan find_quickest_plan(ReshardGraph const& graph, Placements const& from, Placements const& to) {
  std::vector<ReshardGraph::Node> const& nodes = graph.nodes();
  auto const find = [&](Placements const& placements) {
    return static_cast<int>(
        std::find_if(nodes.begin(), nodes.end(),
                     [&](ReshardGraph::Node const& node) { return node.placements == placements; }) -
        nodes.begin());
  };
  int const start = find(from);
  int const goal = find(to);
  PathSearch<Arrival> search{graph.size(), {}};
  // Gathering to copies and cutting again always works, so the goal is reached.
  search.run(start, {0, 0, start}, goal, [&](int node, Arrival const& here, auto const& reach) {
    for (int next = 0; next < graph.size(); ++next) {
      if (std::optional<ReshardStep> const step =
              here < search.cost(next) ? graph.find_step(nodes[node], nodes[next]) : std::nullopt) {
        reach(next, {here.seconds + step->seconds, here.steps + 1, next, node});
      }
    }
  });

  ReshardPlan plan{.steps = std::vector<ReshardStep>(static_cast<std::size_t>(search.cost(goal).steps)),
                   .seconds = search.cost(goal).seconds};
  int node = goal;
  for (auto step = plan.steps.rbegin(); step != plan.steps.rend(); ++step) {
    int const previous = search.cost(node).previous;
    *step = *graph.find_step(nodes[previous], nodes[node]);
    plan.bytes += step->bytes;
    node = previous;
  }
  return plan;
}

}  // namespace

Result<ReshardPlan> get_reshard_plan(MeshLayout const& from, MeshLayout const& to,
                                     std::span<Link const> links) {
  SHARDWISE_TRY(get_parallel_shape(from));
  SHARDWISE_TRY(get_parallel_shape(to));
  if (from.tensor != to.tensor || from.mesh != to.mesh) {
    return refuse(Problem::LAYOUTS_UNRELATED, from.mesh != to.mesh ? Label{"meshes"} : Label{"tensors"});
  }
  SHARDWISE_TRY(ReshardGraph::check_links(links, from.mesh));
  if (from.placements == to.placements) {
    return ReshardPlan{};
  }
  SHARDWISE_TRY(ReshardGraph::check_size(from.tensor));
  Placements const first = without_unit_axes(from).placements;
  Placements const last = without_unit_axes(to).placements;
  return find_quickest_plan({from.tensor, from.mesh, get_roles_between(first, last), links}, first, last);
}

}  // namespace shardwise
