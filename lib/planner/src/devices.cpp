#include <fmt/format.h>

#include <shardwise/planner/cluster.h>

// Rates and sizes are from NVIDIA's data sheets for the SXM parts: "NVIDIA A100 Tensor Core GPU" and "NVIDIA
// H100 Tensor Core GPU", without sparsity, and with TF32's rate for f32. Links are those of the DGX A100 and
// the DGX H100: NVLink, and an InfiniBand port for each GPU. The rest is assumed or fitted: see
// docs/cost-model.md.

namespace shardwise {
namespace {

constexpr std::int64_t GIB = std::int64_t{1} << 30;

/// Round figures, for a hop of NCCL's.
constexpr double NVLINK_LATENCY_SECONDS = 3e-6;
constexpr double NETWORK_LATENCY_SECONDS = 1e-5;

struct BuiltInDevice {
  std::string_view name;
  ClusterDevice device;
  double nvlink_bytes_per_second;
  double network_bytes_per_second;
};

/// What does not depend on the chip.
constexpr ClusterDevice with_software(ClusterDevice device) {
  device.reserved_bytes = 3 * GIB;
  device.launch_seconds = 5e-6;
  device.memory_efficiency = 0.85;
  device.unfused_efficiency = 0.42;
  device.product_efficiency = 0.98;
  device.rereads_per_operation = 0.0013;
  device.link_efficiency = 0.6;
  device.stall_share = 0.47;
  device.overlap = 0.64;
  device.copies_for_halos = true;
  return device;
}

constexpr ClusterDevice make_a100(double memory_bytes_per_second, std::int64_t memory_bytes) {
  return with_software({.flops_per_second = 156e12,
                        .memory_bytes_per_second = memory_bytes_per_second,
                        .memory_bytes = memory_bytes,
                        .f64_flops_per_second = 19.5e12,
                        .f16_flops_per_second = 312e12,
                        .attention_efficiency = 0.45});
}

constexpr ClusterDevice H100 = with_software({.flops_per_second = 494.7e12,
                                              .memory_bytes_per_second = 3.35e12,
                                              .memory_bytes = 80 * GIB,
                                              .f64_flops_per_second = 66.9e12,
                                              .f16_flops_per_second = 989.4e12,
                                              .f8_flops_per_second = 1978.9e12,
                                              .attention_efficiency = 0.6});

constexpr std::array BUILT_IN_DEVICES{
    BuiltInDevice{"a100_40g", make_a100(1.555e12, 40 * GIB), 300e9, 25e9},
    BuiltInDevice{"a100_80g", make_a100(2.039e12, 80 * GIB), 300e9, 25e9},
    BuiltInDevice{"h100_80g", H100, 450e9, 50e9},
};

Parsed<BuiltInDevice> find_built_in_device(std::string_view name) {
  for (BuiltInDevice const& device : BUILT_IN_DEVICES) {
    if (device.name == name) {
      return device;
    }
  }
  return failure(ErrorCode::INVALID_ATTRS, fmt::format("there is no built-in device '{:.60}'; there are {}",
                                                       name, fmt::join(get_device_names(), ", ")));
}

}  // namespace

std::vector<std::string> get_device_names() {
  std::vector<std::string> names;
  names.reserve(BUILT_IN_DEVICES.size());
  for (BuiltInDevice const& device : BUILT_IN_DEVICES) {
    names.emplace_back(device.name);
  }
  return names;
}

Parsed<ClusterDevice> get_device(std::string_view name) {
  return find_built_in_device(name).map([](BuiltInDevice const& found) { return found.device; });
}

Parsed<Cluster> make_cluster(std::string_view device, std::int64_t machines,
                             std::int64_t devices_per_machine) {
  SHARDWISE_ASSIGN(BuiltInDevice const found, find_built_in_device(device));
  if (machines < 1 || devices_per_machine < 1 || machines > MAX_CLUSTER_DEVICES / devices_per_machine) {
    return failure(ErrorCode::INVALID_ATTRS,
                   fmt::format("expected 1 to {} devices, but got {} machines of {}", MAX_CLUSTER_DEVICES,
                               machines, devices_per_machine));
  }
  Cluster cluster{.device = found.device};
  if (machines > 1) {
    cluster.mesh.push_back({"node", machines, found.network_bytes_per_second, NETWORK_LATENCY_SECONDS});
  }
  cluster.mesh.push_back({"gpu", devices_per_machine, found.nvlink_bytes_per_second, NVLINK_LATENCY_SECONDS});
  return cluster;
}

}  // namespace shardwise
