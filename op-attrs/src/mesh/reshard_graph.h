#pragma once

#include <shardwise/op-attrs/reshard.h>

namespace shardwise {

/// The roles that each mesh axis may take.
using AxisRoles = InlineVector<InlineVector<Placement, MAX_RANK + 2>, MAX_MESH_AXES>;

/// The layouts of a tensor in which each axis has one of its roles, and the single steps between them.
class ReshardGraph {
 public:
  struct Node {
    Placements placements;
    ParallelTensorShape shape;
    std::int64_t piece_bytes = 0;
    /// For each sharding axis, how many axes cut its dimension before it, and whether none does after it.
    std::array<int, MAX_MESH_AXES> level{};
    std::array<bool, MAX_MESH_AXES> cuts_last{};
  };

  static Status check_links(std::span<Link const> links, Mesh const& mesh);
  static Status check_size(TensorShape const& tensor);

  /// Takes a tensor and links that passed those checks.
  ReshardGraph(TensorShape const& tensor, Mesh const& mesh, AxisRoles const& roles,
               std::span<Link const> links);

  /// In the order of the roles.
  std::vector<Node> const& nodes() const { return nodes_; }
  int size() const { return static_cast<int>(nodes_.size()); }

  std::optional<ReshardStep> find_step(Node const& from, Node const& to) const;

 private:
  void add_nodes(MeshLayout& layout, AxisRoles const& roles);
  void add_node(MeshLayout const& layout);
  std::optional<ReshardStep> find_collective(Node const& from, Node const& to, int axis) const;
  std::int64_t get_place_value(Node const& node, int axis) const;
  double get_seconds(int axis, std::int64_t rounds, std::int64_t bytes) const;

  Mesh mesh_;
  std::array<Link, MAX_MESH_AXES> links_{};
  std::vector<Node> nodes_;
};

}  // namespace shardwise
