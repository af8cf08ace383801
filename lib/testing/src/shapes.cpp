#include <shardwise/testing/values.h>

#include "prime_factors.h"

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

ParallelTensorShape draw_parallel_shape(Draws& draws, Allowances allowances) {
  auto const draw_degree = [&] { return draws.among({1, 1, 1, 1, 1, 2, 2, 3, 4, 4, 6}); };
  ParallelTensorShape shape = lift_to_parallel(draw_tensor_shape(draws));
  auto const change_if_valid = [&](auto const& change) {
    ParallelTensorShape changed = shape;
    change(changed);
    shape = validate(changed, allowances) ? changed : shape;
  };
  for (int dim = 0; dim < shape.rank(); ++dim) {
    change_if_valid(
        [&](auto& changed) { set_cut(changed, dim, draw_cut(draws, draw_degree(), allowances)); });
  }
  change_if_valid([&](auto& changed) { changed.sum_degree.value = draw_degree(); });
  change_if_valid([&](auto& changed) { changed.discard_copy_degree.value = draw_degree(); });
  return simplify(shape);
}

Blocks draw_blocks(Draws& draws) {
  std::vector<std::int64_t> sizes(draws.between(2, 4), 1);
  if (draws.chance(4)) {
    std::generate(sizes.begin(), sizes.end(), [&] { return draws.between(1, 3); });
  }
  return make_blocks(sizes).value();
}

Cut draw_cut(Draws& draws, std::int64_t degree, Allowances allowances) {
  Cut cut;
  for (std::int64_t const prime : list_prime_factors(degree)) {
    if (cut.empty() || (cut.size() < 3 && draws.chance())) {
      cut.push_back({prime, allowances.any_cut && draws.chance(3) ? draw_blocks(draws) : Blocks{}});
      std::swap(cut.back(), cut[draws.int_between(0, cut.size() - 1)]);
    } else {
      cut.back().degree *= prime;
    }
  }
  return cut;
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
  for (int const axes = draws.among({1, 1, 2, 2, 2, 3, 3, 4, MAX_MESH_AXES}); mesh.size() < axes;) {
    mesh.push_back(axes > 3 ? draws.between(1, 2) : draws.among({1, 2, 2, 2, 3, 4}));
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
    placement.blocks = draws.chance(4) && role >= 0 ? draw_blocks(draws) : Blocks{};
    if (!get_parallel_shape(layout)) {
      placement = Placement::copy();
    }
  }
  return layout;
}

}  // namespace shardwise::testing
