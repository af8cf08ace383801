#pragma once

#include <shardwise/op-attrs/parallelizations.h>

namespace shardwise {

/// One way to run an operator on a mesh, with one task on every device. Its query is
/// `get_input_shapes(signature, grid)`: the inputs' own shapes are simplified, and may imply other outputs.
struct OperatorLayout {
  std::vector<MeshLayout> inputs;  ///< Weights included.
  std::vector<MeshLayout> outputs;
  TaskGrid grid;
  MeshAxes grid_axes;  ///< The axis of the task grid that each mesh axis splits.
  MeshAxes cut_order;  ///< The mesh axes by their grid axis, and on one grid axis the first to cut first.

  auto operator<=>(OperatorLayout const&) const = default;
  static constexpr auto fields() {
    using A = OperatorLayout;
    return std::tuple{required("inputs", &A::inputs), required("outputs", &A::outputs),
                      required("grid", &A::grid), required("grid_axes", &A::grid_axes),
                      required("cut_order", &A::cut_order)};
  }
};

/// The number of the task that runs on `device`.
std::int64_t get_device_task(OperatorLayout const& layout, std::int64_t device);

/// Says that a factor is made of these blocks, as a packed layer's output channels are. Mesh axes may then
/// cut inside the blocks, after any others have cut between them.
struct BlockChoice {
  int factor = 0;
  Blocks blocks{};

  auto operator<=>(BlockChoice const&) const = default;
  static constexpr auto fields() {
    return std::tuple{required("factor", &BlockChoice::factor), required("blocks", &BlockChoice::blocks)};
  }
};

Result<std::vector<OperatorLayout>> get_valid_layouts(Signature const& signature, Mesh const& mesh,
                                                      Allowances allowances,
                                                      std::span<BlockChoice const> blocks = {});

/// Every valid layout in which mesh axes cut in the mesh's order. An axis of size 1 always holds copies.
/// `Cuts::ANY` adds empty pieces, nested cuts, and the blocks of `get_block_choices` and of `blocks`.
template <Described Attrs>
Result<std::vector<OperatorLayout>> get_valid_layouts(Attrs const& attrs, std::span<TensorShape const> inputs,
                                                      Mesh const& mesh, Allowances allowances = {},
                                                      std::span<BlockChoice const> blocks = {}) {
  SHARDWISE_ASSIGN(Signature const signature, get_signature(attrs, inputs));
  return get_valid_layouts(signature, mesh, allowances, blocks);
}

/// The degrees of layouts that share one mesh.
Result<std::vector<ParallelTensorShape>> get_parallel_shapes(std::span<MeshLayout const> layouts);

Result<OperatorLayout> find_layout(Signature const& signature, std::span<MeshLayout const> inputs,
                                   Allowances allowances);

/// `get_output_shape` on a mesh: the valid layout that has these inputs, simplified, or why there is none.
/// Axes may cut in any order and in any blocks.
template <Described Attrs>
Result<OperatorLayout> find_layout(Attrs const& attrs, std::span<MeshLayout const> inputs,
                                   Allowances allowances = {}) {
  std::vector<TensorShape> tensors;
  tensors.reserve(inputs.size());
  for (MeshLayout const& input : inputs) {
    tensors.push_back(input.tensor);
  }
  SHARDWISE_ASSIGN(Signature const signature, get_signature(attrs, std::span<TensorShape const>{tensors}));
  return find_layout(signature, inputs, allowances);
}

}  // namespace shardwise
