#include <shardwise/reference/pieces.h>

namespace shardwise::reference {
namespace {

/// The devices that differ from `device` only along `axes`.
std::vector<std::int64_t> get_group(Mesh const& mesh, MeshAxes const& axes, std::int64_t device) {
  Mesh const position = unravel(device, mesh);
  Box varying;
  for (int axis = 0; axis < mesh.size(); ++axis) {
    varying.push_back(axes.contains(axis) ? Range{0, mesh[axis]} : Range{position[axis], position[axis] + 1});
  }
  std::vector<std::int64_t> group;
  for_each_position(varying, [&](Dims const& at) {
    group.push_back(ravel(Mesh{at.begin(), at.end()}, mesh));
  });
  return group;
}

/// The members of the group whose data a device adds up to get `wanted`.
std::vector<std::int64_t> find_sources(Collective collective, std::vector<std::int64_t> group,
                                       std::int64_t device, Piece const& wanted, Spread const& pieces) {
  switch (collective) {
    case Collective::SLICE:
    case Collective::ZERO_FILL:
      return {device};
    case Collective::MAKE_PARTIAL:
      return device == group[0] ? std::vector{device} : std::vector<std::int64_t>{};
    case Collective::PERMUTE:
      std::erase_if(group, [&](std::int64_t member) { return pieces[member].piece != wanted; });
      return group;
    default:
      // Slices do not overlap, so joining them is adding them too.
      return group;
  }
}

}  // namespace

Checked<Spread> run_reshard(ReshardPlan const& plan, MeshLayout const& from, Spread pieces) {
  MeshLayout layout = from;
  for (ReshardStep const& step : plan.steps) {
    layout.placements = step.after;
    if (Result<ParallelTensorShape> const shape = get_parallel_shape(layout); !shape) {
      return tl::unexpected<Error>{shape.error()};
    }
    if (std::ssize(pieces) != get_device_count(layout.mesh)) {
      return failure(ErrorCode::FAILED, "there is not one piece for each device");
    }
    Spread moved;
    for (std::int64_t device = 0; device < std::ssize(pieces); ++device) {
      Piece const wanted = get_device_piece(layout, device);
      Tensor tensor = Tensor::filled({get_dims(wanted.box), layout.tensor.dtype});
      for (std::int64_t const source :
           find_sources(step.collective, get_group(layout.mesh, step.axes, device), device, wanted, pieces)) {
        add_overlap(pieces[source].tensor, pieces[source].piece.box, tensor, wanted.box);
      }
      moved.push_back({wanted, std::move(tensor)});
    }
    pieces = std::move(moved);
  }
  return pieces;
}

}  // namespace shardwise::reference
