#pragma once

#include <optional>
#include <string>
#include <vector>

#include <shardwise/op-attrs/reshard.h>

namespace shardwise {

inline constexpr int MAX_CLUSTER_AXES = MAX_MESH_AXES;
inline constexpr std::int64_t MAX_CLUSTER_DEVICES = std::int64_t{1} << 20;
inline constexpr std::size_t MAX_AXIS_NAME_BYTES = 1 << 8;
inline constexpr double MAX_RATE_PER_SECOND = 1e24;
inline constexpr double MAX_LATENCY_SECONDS = 1e3;
/// Sums of bytes are exact up to here.
inline constexpr std::int64_t MAX_DEVICE_BYTES = std::int64_t{1} << 53;

struct ClusterAxis {
  std::string name{};
  std::int64_t size = 1;
  double bytes_per_second = 0;  ///< For one device in one direction.
  double latency_seconds = 0;

  auto operator<=>(ClusterAxis const&) const = default;
  static constexpr auto fields() {
    using A = ClusterAxis;
    return std::tuple{required("name", &A::name), required("size", &A::size),
                      required("bytes_per_second", &A::bytes_per_second),
                      required("latency_seconds", &A::latency_seconds)};
  }
};

/// The first three figures are enough. The others' defaults describe a device that always reaches its rates.
struct ClusterDevice {
  double flops_per_second = 0;  ///< For f32, and for each type that has no rate of its own.
  double memory_bytes_per_second = 0;
  std::int64_t memory_bytes = 0;

  std::optional<double> f64_flops_per_second{};
  std::optional<double> f16_flops_per_second{};  ///< For bf16 too.
  std::optional<double> f8_flops_per_second{};   ///< For every type of 8 bits or fewer.
  /// What the driver, the communication library and the allocator's slack take of `memory_bytes`.
  std::int64_t reserved_bytes = 0;
  double launch_seconds = 0;  ///< For each kernel and each transfer.

  // The shares of the rates that kernels and collectives reach at best.
  double product_efficiency = 1;
  double attention_efficiency = 1;
  double convolution_efficiency = 1;  ///< A further share of `product_efficiency`.
  double memory_efficiency = 1;
  /// A further share of `memory_efficiency`, for operators other than products that the executor does not
  /// fuse.
  double unfused_efficiency = 1;
  double link_efficiency = 1;
  /// A kernel takes the longer of its arithmetic and its memory traffic, and this share of the shorter. So
  /// small products are less efficient.
  double stall_share = 0;
  /// The elements that a product reads from memory again for each operation, as it works in tiles.
  double rereads_per_operation = 0;
  /// The share of a transfer's time that costs nothing while the device computes. It is near 0 where the same
  /// cores compute and send.
  double overlap = 1;
  /// A piece is copied to join it with its halo, as PyTorch's kernels need. Otherwise halos arrive in place.
  bool copies_for_halos = false;

  auto operator<=>(ClusterDevice const&) const = default;
  static constexpr auto fields() {
    using D = ClusterDevice;
    return std::tuple{required("flops_per_second", &D::flops_per_second),
                      required("memory_bytes_per_second", &D::memory_bytes_per_second),
                      required("memory_bytes", &D::memory_bytes),
                      defaulted("f64_flops_per_second", &D::f64_flops_per_second),
                      defaulted("f16_flops_per_second", &D::f16_flops_per_second),
                      defaulted("f8_flops_per_second", &D::f8_flops_per_second),
                      defaulted("reserved_bytes", &D::reserved_bytes),
                      defaulted("launch_seconds", &D::launch_seconds),
                      defaulted("product_efficiency", &D::product_efficiency),
                      defaulted("attention_efficiency", &D::attention_efficiency),
                      defaulted("convolution_efficiency", &D::convolution_efficiency),
                      defaulted("memory_efficiency", &D::memory_efficiency),
                      defaulted("unfused_efficiency", &D::unfused_efficiency),
                      defaulted("link_efficiency", &D::link_efficiency),
                      defaulted("stall_share", &D::stall_share),
                      defaulted("rereads_per_operation", &D::rereads_per_operation),
                      defaulted("overlap", &D::overlap),
                      defaulted("copies_for_halos", &D::copies_for_halos)};
  }
};

double get_flops_per_second(ClusterDevice const& device, DataType dtype);

/// What tensors may take.
inline std::int64_t get_usable_bytes(ClusterDevice const& device) {
  return device.memory_bytes - device.reserved_bytes;
}

/// A mesh of equal devices.
struct Cluster {
  std::vector<ClusterAxis> mesh{};
  ClusterDevice device{};

  auto operator<=>(Cluster const&) const = default;
  static constexpr auto fields() {
    return std::tuple{required("mesh", &Cluster::mesh), required("device", &Cluster::device)};
  }
};

/// The error names the field.
Parsed<void> validate(Cluster const& cluster);

/// `a100_40g`, `a100_80g` and `h100_80g`.
std::vector<std::string> get_device_names();
Parsed<ClusterDevice> get_device(std::string_view name);

/// Machines with built-in devices, on the links of their maker's own servers: `make_cluster("h100_80g", 4)`.
Parsed<Cluster> make_cluster(std::string_view device, std::int64_t machines,
                             std::int64_t devices_per_machine = 8);

Mesh get_mesh(Cluster const& cluster);
std::vector<std::string> get_axis_names(Cluster const& cluster);
/// With the rates that collectives reach, by `link_efficiency`.
std::vector<Link> get_links(Cluster const& cluster);

}  // namespace shardwise
