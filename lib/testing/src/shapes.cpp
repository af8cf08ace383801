#include <shardwise/testing/values.h>

namespace shardwise::testing {

TensorShape draw_tensor_shape(Draws& draws) {
  // Counted from f32, so that a shape shrinks to the usual type.
  auto const type =
      static_cast<std::size_t>(draws.enumerator<DataType>()) + static_cast<std::size_t>(DataType::F32);
  TensorShape shape{{}, static_cast<DataType>(type % ENUM_NAMES<DataType>.size())};
  for (std::int64_t rank = draws.between(0, 5); rank > 0; --rank) {
    shape.dims.push_back(draws.between(1, 16));
  }
  return shape;
}

ParallelTensorShape draw_parallel_shape(Draws& draws) {
  auto const draw_degree = [&] { return draws.among({1, 1, 1, 1, 2, 2, 3, 4}); };
  ParallelTensorShape shape = lift_to_parallel(draw_tensor_shape(draws));
  auto const change = [&](std::int64_t& degree) {
    degree = draw_degree();
    degree = validate(shape) ? degree : 1;
  };
  for (ShardParallelDim& dim : shape.dims) {
    change(dim.degree);
  }
  change(shape.sum_degree.value);
  change(shape.discard_copy_degree.value);
  return shape;
}

Activation draw_activation(Draws& draws) {
  auto const kind = draws.enumerator<ActivationKind>();
  return kind == ActivationKind::CLIP ? draws.among({Activation::clip(-1, 1), Activation::clip(0, 6)})
                                      : Activation{kind};
}

Window draw_window(Draws& draws, std::int64_t largest) {
  std::int64_t const kernel = draws.between(1, largest);
  std::int64_t const stride = draws.between(1, largest);
  auto const now_and_then = [&](std::int64_t low, std::int64_t high) {
    return std::max(low, draws.between(low - (high - low), high));
  };
  return {.kernel = kernel,
          .stride = draws.chance(3) ? kernel : stride,
          .dilation = now_and_then(1, largest),
          .padding = {now_and_then(0, largest - 1), now_and_then(0, largest - 1)}};
}

Mesh draw_mesh(Draws& draws) {
  Mesh mesh;
  for (int axes = draws.among({1, 1, 2, 2, 2, 3, 3, MAX_MESH_AXES}); axes > 0; --axes) {
    mesh.push_back(draws.among({1, 2, 2, 2, 3, 4}));
  }
  return mesh;
}

MeshLayout draw_layout(Draws& draws, TensorShape const& tensor, Mesh const& mesh) {
  MeshLayout layout{tensor, mesh, Placements::filled(mesh.size(), Placement::copy())};
  if (auto const shape = get_parallel_shape(layout); !shape) {
    throw Draws::Rejected{shape.error().message()};
  }
  for (Placement& placement : layout.placements) {
    int const role = draws.int_between(-2, tensor.rank() - 1);
    int const earlier_cuts = role >= 0 ? get_cut_order(layout.placements, role).size() : 0;
    placement = role == -2 ? Placement::copy() : (role == -1 ? Placement::sum() : Placement::shard(role));
    placement.overtakes = draws.int_between(0, earlier_cuts);
    if (!get_parallel_shape(layout)) {
      placement = Placement::copy();
    }
  }
  return layout;
}

}  // namespace shardwise::testing
