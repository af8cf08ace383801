#pragma once

#include <string>
#include <vector>

#include <shardwise/op-attrs/reshard.h>

namespace shardwise {

inline constexpr int MAX_CLUSTER_AXES = MAX_MESH_AXES;
inline constexpr std::int64_t MAX_CLUSTER_DEVICES = std::int64_t{1} << 20;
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

struct ClusterDevice {
  double flops_per_second = 0;
  double memory_bytes_per_second = 0;
  std::int64_t memory_bytes = 0;

  auto operator<=>(ClusterDevice const&) const = default;
  static constexpr auto fields() {
    using D = ClusterDevice;
    return std::tuple{required("flops_per_second", &D::flops_per_second),
                      required("memory_bytes_per_second", &D::memory_bytes_per_second),
                      required("memory_bytes", &D::memory_bytes)};
  }
};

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

Mesh get_mesh(Cluster const& cluster);
std::vector<std::string> get_axis_names(Cluster const& cluster);
std::vector<Link> get_links(Cluster const& cluster);

}  // namespace shardwise
