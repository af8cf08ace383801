#pragma once

#include <map>
#include <unordered_map>

#include "mesh/reshard/graph.h"

namespace shardwise {

/// Finds pairs of layouts that take the same time because they differ only in names. Dimensions can trade
/// places if they are equally long, or if every axis cuts them evenly. So can neighbouring mesh axes of one
/// size and one link.
class Symmetries {
 public:
  using Key = std::pair<int, int>;

  Symmetries(TensorShape const& tensor, Mesh const& mesh, std::span<Link const> links);

  /// Layouts are numbered in the order in which they are added.
  void add(ReshardGraph::Node const& node) { layouts_.push_back({node.spelling, node.has_blocks}); }

  /// Pairs with one key take one time. Both of its numbers are below `count_keys()`.
  Key get_key(int from, int to);
  int count_keys() const { return static_cast<int>(keys_.size()); }

 private:
  /// Trying more renamings of one pair takes longer than the searches that they save.
  static constexpr int MAX_RENAMINGS = 12;
  static constexpr std::uint8_t FREE = 0xff;

  struct Names {
    std::array<std::uint8_t, MAX_MESH_AXES> old_axes;  ///< By new axis.
    std::array<std::uint8_t, MAX_RANK> old_dims;       ///< By new dimension, or `FREE`.

    auto operator<=>(Names const&) const = default;
  };

  /// Names, and by layout the key of what they make of it, or -1 until that is needed.
  using Renaming = std::pair<Names const, std::vector<int>>;

  struct Layout {
    ReshardGraph::Spelling spelling;
    bool has_blocks;
    int least_key = 0;                                   ///< Of the least code that it can be given.
    InlineVector<Renaming*, MAX_RENAMINGS> renamings{};  ///< Some of those that do so.
  };

  std::uint64_t encode(ReshardGraph::Spelling const& spelling, Names& names) const;
  bool step_axes(Names& names) const;
  int find_key(std::uint64_t code) { return keys_.try_emplace(code, count_keys()).first->second; }
  void find_renamings(Layout& layout);

  Dims dim_kinds_;     ///< Equal for dimensions that can trade places.
  MeshAxes run_ends_;  ///< Of each run of axes that can.
  int axis_count_;
  std::vector<Layout> layouts_;
  std::map<Names, std::vector<int>> renamings_;
  std::unordered_map<std::uint64_t, int> keys_;  ///< By code.
};

}  // namespace shardwise
