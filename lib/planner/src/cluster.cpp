#include <shardwise/planner/cluster.h>

#include <fmt/format.h>

#include <set>

namespace shardwise {
namespace {

constexpr double LEAST_EFFICIENCY = 1e-3;

template <typename Number>
Parsed<void> check_range(std::string const& field, Number value, std::type_identity_t<Number> lowest,
                         Number highest) {
  if (!(value >= lowest && value <= highest)) {
    return failure(ErrorCode::INVALID_ATTRS, fmt::format("{}: expected a number from {} to {}, but got {}",
                                                         field, lowest, highest, value));
  }
  return {};
}

}  // namespace

Parsed<void> validate(Cluster const& cluster) {
  if (cluster.mesh.empty() || cluster.mesh.size() > MAX_CLUSTER_AXES) {
    return failure(ErrorCode::INVALID_ATTRS, fmt::format("mesh: expected 1 to {} axes, but got {}",
                                                         MAX_CLUSTER_AXES, cluster.mesh.size()));
  }
  std::set<std::string_view> names;
  std::int64_t devices = 1;
  for (ClusterAxis const& axis : cluster.mesh) {
    std::string const place = fmt::format("mesh[{}].", names.size());
    if (axis.name.empty() || !names.insert(axis.name).second) {
      return failure(ErrorCode::INVALID_ATTRS, place + "name: each axis needs a name of its own");
    }
    SHARDWISE_TRY(check_range(place + "name's length", axis.name.size(), 1, MAX_AXIS_NAME_BYTES));
    SHARDWISE_TRY(check_range(place + "size", axis.size, 1, MAX_CLUSTER_DEVICES));
    SHARDWISE_TRY(check_range(place + "bytes_per_second", axis.bytes_per_second, 1, MAX_RATE_PER_SECOND));
    SHARDWISE_TRY(check_range(place + "latency_seconds", axis.latency_seconds, 0, MAX_LATENCY_SECONDS));
    devices *= axis.size;
  }
  SHARDWISE_TRY(check_range("the product of the mesh's sizes", devices, 1, MAX_CLUSTER_DEVICES));
  ClusterDevice const& device = cluster.device;
  SHARDWISE_TRY(check_range("device.flops_per_second", device.flops_per_second, 1, MAX_RATE_PER_SECOND));
  SHARDWISE_TRY(
      check_range("device.memory_bytes_per_second", device.memory_bytes_per_second, 1, MAX_RATE_PER_SECOND));
  SHARDWISE_TRY(check_range("device.memory_bytes", device.memory_bytes, 1, MAX_DEVICE_BYTES));
  for (auto const& [type, rate] : {std::pair{"f64", device.f64_flops_per_second},
                                   {"f16", device.f16_flops_per_second},
                                   {"f8", device.f8_flops_per_second}}) {
    SHARDWISE_TRY(check_range(fmt::format("device.{}_flops_per_second", type), rate.value_or(1), 1,
                              MAX_RATE_PER_SECOND));
  }
  SHARDWISE_TRY(check_range("device.reserved_bytes", device.reserved_bytes, 0, device.memory_bytes - 1));
  SHARDWISE_TRY(check_range("device.launch_seconds", device.launch_seconds, 0, MAX_LATENCY_SECONDS));
  for (auto const& [name, share] : {std::pair{"product", device.product_efficiency},
                                    {"attention", device.attention_efficiency},
                                    {"convolution", device.convolution_efficiency},
                                    {"memory", device.memory_efficiency},
                                    {"unfused", device.unfused_efficiency},
                                    {"link", device.link_efficiency}}) {
    SHARDWISE_TRY(check_range(fmt::format("device.{}_efficiency", name), share, LEAST_EFFICIENCY, 1.0));
  }
  SHARDWISE_TRY(check_range("device.stall_share", device.stall_share, 0, 1.0));
  SHARDWISE_TRY(check_range("device.rereads_per_operation", device.rereads_per_operation, 0, 1.0));
  return check_range("device.overlap", device.overlap, 0, 1.0);
}

double get_flops_per_second(ClusterDevice const& device, DataType dtype) {
  int const bits = get_format(dtype).bits;
  std::optional<double> const own =
      bits <= 8 ? (device.f8_flops_per_second ? device.f8_flops_per_second : device.f16_flops_per_second)
      : !is_floating(dtype) ? std::nullopt
      : bits == 16          ? device.f16_flops_per_second
      : bits == 64          ? device.f64_flops_per_second
                            : std::nullopt;
  return own.value_or(device.flops_per_second);
}

Mesh get_mesh(Cluster const& cluster) {
  Mesh mesh;
  for (ClusterAxis const& axis : cluster.mesh) {
    mesh.push_back(axis.size);
  }
  return mesh;
}

std::vector<std::string> get_axis_names(Cluster const& cluster) {
  std::vector<std::string> names;
  names.reserve(cluster.mesh.size());
  for (ClusterAxis const& axis : cluster.mesh) {
    names.push_back(axis.name);
  }
  return names;
}

std::vector<Link> get_links(Cluster const& cluster) {
  std::vector<Link> links;
  links.reserve(cluster.mesh.size());
  for (ClusterAxis const& axis : cluster.mesh) {
    links.push_back(
        {std::max(1.0, axis.bytes_per_second * cluster.device.link_efficiency), axis.latency_seconds});
  }
  return links;
}

}  // namespace shardwise
