#include "search/tied_axes.h"

namespace shardwise::planner {
namespace {

/// The least goes first: alike links, and then few devices.
std::pair<double, std::int64_t> get_loss_of_tying(ClusterAxis const& a, ClusterAxis const& b) {
  return {std::max(a.bytes_per_second, b.bytes_per_second) / std::min(a.bytes_per_second, b.bytes_per_second),
          a.size * b.size};
}

}  // namespace

TiedAxes::TiedAxes(Cluster const& cluster) : mesh_(get_mesh(cluster)), searched_{.device = cluster.device} {
  std::vector<ClusterAxis>& axes = searched_.mesh;
  for (int axis = 0; axis < mesh_.size(); ++axis) {
    if (mesh_[axis] > 1) {
      axes.push_back(cluster.mesh[axis]);
      groups_.push_back({axis});
    }
  }
  if (axes.empty()) {
    axes.push_back(cluster.mesh[0]);
    groups_.emplace_back();
  }
  while (axes.size() > MAX_SEARCHED_AXES) {
    int first = 0;
    for (int axis = 1; axis + 1 < std::ssize(axes); ++axis) {
      if (get_loss_of_tying(axes[axis], axes[axis + 1]) < get_loss_of_tying(axes[first], axes[first + 1])) {
        first = axis;
      }
    }
    ClusterAxis& kept = axes[first];
    ClusterAxis const& next = axes[first + 1];
    kept.size *= next.size;
    kept.bytes_per_second = std::min(kept.bytes_per_second, next.bytes_per_second);
    kept.latency_seconds = std::max(kept.latency_seconds, next.latency_seconds);
    for (int const axis : groups_[first + 1]) {
      groups_[first].push_back(axis);
    }
    axes.erase(axes.begin() + first + 1);
    groups_.erase(groups_.begin() + first + 1);
    is_exact_ = false;
  }
}

Placements TiedAxes::untie(Placements const& placements) const {
  Placements untied = Placements::filled(mesh_.size(), Placement::copy());
  for (int group = 0; group < placements.size(); ++group) {
    for (int const axis : groups_[group]) {
      untied[axis] = placements[group];
      untied[axis].overtakes = 0;
    }
  }
  for (Placement const& placement : placements) {
    if (placement.overtakes > 0) {
      MeshAxes order;
      for (int const group : get_cut_order(placements, placement.dim)) {
        for (int const axis : groups_[group]) {
          order.push_back(axis);
        }
      }
      set_cut_order(untied, placement.dim, order);
    }
  }
  return untied;
}

bool TiedAxes::stays_valid(Signature const& signature, OperatorLayout const& layout) const {
  if (is_exact_) {
    return true;
  }
  auto const untie_layout = [&](MeshLayout const& operand) {
    return MeshLayout{operand.tensor, mesh_, untie(operand.placements)};
  };
  std::vector<MeshLayout> inputs(layout.inputs.size());
  std::transform(layout.inputs.begin(), layout.inputs.end(), inputs.begin(), untie_layout);
  Result<OperatorLayout> const real = find_layout(signature, inputs, Allowances::all());
  return real && std::equal(layout.outputs.begin(), layout.outputs.end(), real->outputs.begin(),
                            [&](MeshLayout const& searched, MeshLayout const& made) {
                              return simplify(untie_layout(searched)) == simplify(made);
                            });
}

}  // namespace shardwise::planner
