#pragma once

#include <shardwise/op-attrs/parallelizations.h>

namespace shardwise {

/// One way to run an operator on a mesh, with one task on every device.
struct OperatorLayout {
  std::vector<MeshLayout> inputs;  ///< Weights included.
  std::vector<MeshLayout> outputs;
  TaskGrid grid;
  MeshAxes grid_axes;  ///< The axis of the task grid that each mesh axis splits.
};

/// The number of the task that runs on `device`.
std::int64_t get_device_task(OperatorLayout const& layout, std::int64_t device);

Result<std::vector<OperatorLayout>> get_valid_layouts(Signature const& signature, Mesh const& mesh,
                                                      Allowances allowances);

/// Every valid layout in which mesh axes cut in the mesh's order. An axis of size 1 always holds copies.
template <Described Attrs>
Result<std::vector<OperatorLayout>> get_valid_layouts(Attrs const& attrs, std::span<TensorShape const> inputs,
                                                      Mesh const& mesh, Allowances allowances = {}) {
  SHARDWISE_ASSIGN(Signature const signature, get_signature(attrs, inputs));
  return get_valid_layouts(signature, mesh, allowances);
}

/// The degrees of layouts that share one mesh.
Result<std::vector<ParallelTensorShape>> get_parallel_shapes(std::span<MeshLayout const> layouts);

Result<OperatorLayout> find_layout(Inference const& inference, std::span<MeshLayout const> inputs,
                                   Allowances allowances);

/// `get_output_shape` on a mesh: the valid layout that has these inputs, or why there is none.
template <Described Attrs>
Result<OperatorLayout> find_layout(Attrs const& attrs, std::span<MeshLayout const> inputs,
                                   Allowances allowances = {}) {
  SHARDWISE_ASSIGN(std::vector<ParallelTensorShape> const shapes, get_parallel_shapes(inputs));
  Inference inference;
  SHARDWISE_TRY(infer(attrs, shapes, allowances, inference));
  return find_layout(inference, inputs, allowances);
}

}  // namespace shardwise
