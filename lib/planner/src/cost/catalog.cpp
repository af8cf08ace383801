#include "cost/catalog.h"

#include <shardwise/op-attrs/collective_cost.h>

#include "step/traits.h"
#include "validation.h"

namespace shardwise::planner {
namespace {

/// Whether `axes` cut a piece of `whole` into equal runs of its memory, in the order of their devices.
bool cuts_in_order(MeshLayout const& whole, MeshLayout const& parts, MeshAxes const& axes) {
  int const dim = parts.placements[axes[0]].dim;
  std::int64_t devices = 1;
  for (int axis = 0; axis < parts.mesh.size(); ++axis) {
    Placement const& placement = parts.placements[axis];
    bool const is_plain = placement.blocks.count == 1 && (!axes.contains(axis) || placement.shards(dim));
    if (!is_plain) {
      return false;
    }
    devices *= placement.shards(dim) ? parts.mesh[axis] : 1;
  }
  MeshAxes const order = get_cut_order(parts.placements, dim);
  Dims const sizes = get_dims(get_device_piece(whole, 0).box);
  return whole.tensor.dims[dim] % devices == 0 &&
         std::equal(axes.begin(), axes.end(), order.end() - axes.size()) &&
         std::all_of(sizes.begin(), sizes.begin() + dim, [](std::int64_t size) { return size == 1; });
}

}  // namespace

Catalog::Catalog(Graph const& graph, Cluster const& cluster, Schedule const& schedule,
                 StepOptions const& options)
    : graph_(graph),
      mesh_(get_mesh(cluster)),
      model_(cluster, schedule),
      roots_(graph.tensors().size(), NO_NODE) {
  std::unordered_map<Workload, Kind*> known;
  for (Workload& workload : get_workloads(graph, options)) {
    int const index = static_cast<int>(kind_of_.size());
    if (GraphNode const& node = graph.nodes()[index]; workload.outputs[0].is_weight) {
      roots_[node.outputs[0]] = is_weight(node.role) ? index : roots_[node.inputs[0]];
    }
    auto const [entry, is_new] = known.try_emplace(std::move(workload));
    if (is_new) {
      Signature const signature = get_signature(entry->first.op, entry->first.operands).value();
      IndexSet const differentiated = get_differentiated_inputs(entry->first, signature);
      entry->second = &kinds_.emplace_back(
          Kind{{entry->first, signature,
                signature.is_view ? BackwardReads{} : get_backward_reads(signature, differentiated),
                !differentiated.empty(), is_transposing(signature), is_reshaping(signature)}});
    }
    kind_of_.push_back(entry->second);
  }
}

Planned<PricedNode const*> Catalog::find_node(int node, std::vector<Placements> const& placements) {
  Kind& kind = *kind_of_[node];
  if (auto const known = kind.nodes.find(placements); known != kind.nodes.end()) {
    return &known->second;
  }
  GraphNode const& source = graph_.nodes()[node];
  NodeFacts const& facts = kind.facts;
  SHARDWISE_ASSIGN(OperatorLayout layout, find_node_layout(graph_, source, mesh_, placements));
  SHARDWISE_ASSIGN(NodePrice price,
                   blame_node(source.name, model_.price_node(facts.workload, facts.signature, layout)));
  PricedNode priced{&facts, std::move(layout), std::move(price)};
  for (MeshLayout const& input : priced.layout.inputs) {
    priced.inputs.push_back(find_layout(input));
  }
  for (MeshLayout const& output : priced.layout.outputs) {
    priced.outputs.push_back(find_layout(output));
  }
  priced.windowed = find_windowed_inputs(facts.signature, priced.layout.grid);
  return &kind.nodes.emplace(placements, std::move(priced)).first->second;
}

int Catalog::find_layout(MeshLayout const& layout) {
  auto const [known, is_new] =
      layout_numbers_.try_emplace(simplify(layout), static_cast<int>(layouts_.size()));
  if (is_new) {
    layouts_.push_back({known->first, get_piece_bytes(known->first)});
  }
  return known->second;
}

int Catalog::find_gradient_layout(int layout) {
  KnownLayout& known = layouts_[layout];
  if (known.gradient < 0) {
    known.gradient = find_layout(get_gradient_layout(known.layout));
  }
  return known.gradient;
}

int Catalog::find_layout_as(int layout, DataType dtype) {
  MeshLayout retyped = layouts_[layout].layout;
  return std::exchange(retyped.tensor.dtype, dtype) == dtype ? layout : find_layout(retyped);
}

Result<int> Catalog::find_move(int from, int to) {
  if (from == to) {
    return NO_MOVE;
  }
  if (auto const known = move_numbers_.find({from, to}); known != move_numbers_.end()) {
    return known->second;
  }
  MeshLayout before = layout(from);
  SHARDWISE_ASSIGN(ReshardPlan const plan, get_reshard_plan(before, layout(to), model_.links()));
  if (plan.steps.empty()) {
    return move_numbers_[{from, to}] = NO_MOVE;
  }
  PricedMove& move = moves_.emplace_back(PricedMove{from, to, plan, find_route(before.tensor.dtype, plan)});
  for (ReshardStep const& step : plan.steps) {
    MeshLayout const after{before.tensor, mesh_, step.after};
    bool const is_in_order =
        (step.collective == Collective::ALL_GATHER && cuts_in_order(after, before, step.axes)) ||
        (step.collective == Collective::REDUCE_SCATTER && cuts_in_order(before, after, step.axes));
    move.legs.push_back(
        {static_cast<double>(step.bytes), get_piece_bytes(before), get_piece_bytes(after), is_in_order});
    before = after;
  }
  return move_numbers_[{from, to}] = static_cast<int>(moves_.size()) - 1;
}

int Catalog::find_route(DataType dtype, ReshardPlan const& plan) {
  std::vector<std::pair<Collective, MeshAxes>> steps;
  steps.reserve(plan.steps.size());
  for (ReshardStep const& step : plan.steps) {
    steps.emplace_back(step.collective, step.axes);
  }
  auto const [known, is_new] = route_numbers_.try_emplace({dtype, steps}, static_cast<int>(routes_.size()));
  if (!is_new) {
    return known->second;
  }
  Route& route = routes_.emplace_back();
  for (auto const& [collective, axes] : steps) {
    double devices = 1;
    for (int const axis : axes) {
      double const rate = model_.links()[axis].bytes_per_second;
      devices *= static_cast<double>(mesh_[axis]);
      if (!is_local(collective) && (route.slowest_rate == 0 || rate < route.slowest_rate)) {
        route.slowest_rate = rate;
      }
    }
    route.hops.push_back({collective, devices, get_joint_link(collective, axes, mesh_, model_.links())});
  }
  return known->second;
}

void Catalog::copy_tables(Step& step) const {
  for (KnownLayout const& known : layouts_) {
    step.layouts.push_back(known.layout);
  }
  for (PricedMove const& move : moves_) {
    step.moves.push_back({layout(move.from), layout(move.to), move.plan});
  }
}

}  // namespace shardwise::planner
