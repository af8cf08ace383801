#include <shardwise/op-attrs/collective_cost.h>

#include <cmath>

#include "mesh/axis_cuts.h"

namespace shardwise {

Link get_joint_link(Collective collective, MeshAxes const& axes, Mesh const& mesh,
                    std::span<Link const> links) {
  using enum Collective;
  MeshAxes fastest_first;
  double devices = 1;
  for (int const axis : axes) {
    if (mesh[axis] > 1) {
      fastest_first.push_back(axis);
      devices *= static_cast<double>(mesh[axis]);
    }
  }
  if (fastest_first.empty() || is_local(collective)) {
    return {};
  }
  sort_axes(fastest_first, [&](int axis) { return -links[axis].bytes_per_second; });

  double longest_latency = 0;
  double tree_latency = 0;
  double direct_rate = std::numeric_limits<double>::infinity();
  double ring_rate = direct_rate;
  double staged_seconds = 0;  // For each byte of the whole tensor.
  double nearer = 1;          // The devices that faster links join.
  for (int const axis : fastest_first) {
    auto const size = static_cast<double>(mesh[axis]);
    auto const [rate, latency] = links[axis];
    longest_latency = std::max(longest_latency, latency);
    tree_latency += std::log2(size) * latency;
    direct_rate = std::min(direct_rate, rate * ((devices - 1) / (devices - nearer)));
    ring_rate = std::min(ring_rate, rate * nearer);
    staged_seconds += (size - 1) / size / nearer / rate;
    nearer *= size;
  }
  if (collective == PERMUTE) {
    return {links[fastest_first.back()].bytes_per_second, longest_latency};
  }
  if (collective == ALL_TO_ALL) {
    return {direct_rate, longest_latency};
  }
  // With one rate the two are equal, and the ring's has no rounding error.
  bool const has_one_rate =
      links[fastest_first[0]].bytes_per_second == links[fastest_first.back()].bytes_per_second;
  return {has_one_rate ? ring_rate : std::max(ring_rate, (devices - 1) / devices / staged_seconds),
          collective == ALL_REDUCE ? 2 * tree_latency : tree_latency};
}

}  // namespace shardwise
