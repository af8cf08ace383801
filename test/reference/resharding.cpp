#include <shardwise/reference/pieces.h>

#include "support/answers.h"
#include "support/property.h"
#include "support/random_operators.h"

namespace shardwise::test {
namespace {

using namespace reference;

MeshLayout draw_layout(TensorShape const& tensor, Mesh const& mesh) {
  for (int attempt = 0; attempt < 20; ++attempt) {
    MeshLayout layout{tensor, mesh};
    for (int axis = 0; axis < mesh.size(); ++axis) {
      int const role = draw_int(-2, tensor.rank() - 1);
      Placement placement =
          role == -2 ? Placement::copy() : (role == -1 ? Placement::sum() : Placement::shard(role));
      placement.overtakes =
          role >= 0 && draw_chance(4) ? draw_int(0, get_cut_order(layout.placements, role).size()) : 0;
      layout.placements.push_back(placement);
    }
    if (get_parallel_shape(layout)) {
      note(to_string(layout));
      return layout;
    }
  }
  discard_case();
}

TEST_CASE("a reshard plan leaves every device with the piece that the target names") {
  check_property("resharding", 1500, [] {
    TensorShape tensor;
    for (int rank = draw_int(0, 3); rank > 0; --rank) {
      tensor.dims.push_back(draw_from({4, 6, 7, 8, 11, 12}));
    }
    Mesh mesh;
    for (int axes = draw_int(1, draw_chance(8) ? 4 : 3); axes > 0; --axes) {
      mesh.push_back(draw_from({1, 2, 2, 2, 3}));
    }
    MeshLayout const from = draw_layout(tensor, mesh);
    MeshLayout const to = draw_layout(tensor, mesh);
    Random random{1};
    Tensor const value = make_random_tensor(tensor, random);

    Spread const moved =
        run_reshard(get_reshard_plan(from, to).value(), from, spread(value, from, random)).value();
    for (std::int64_t device = 0; device < get_device_count(mesh); ++device) {
      PROPERTY_REQUIRE(moved[device].piece == get_device_piece(to, device));
    }
    PROPERTY_REQUIRE(get_difference(assemble(moved, tensor).value(), value) < TOLERANCE);
  });
}

TEST_CASE("a plan with the wrong collective is caught") {
  MeshLayout const from{whole("f32[4]"), {2}, {Placement::sum()}};
  ReshardPlan plan = get_reshard_plan(from, {from.tensor, {2}, {Placement::shard(0)}}).value();
  plan.steps[0].collective = Collective::SLICE;
  Random random{1};
  Tensor const value = make_random_tensor(from.tensor, random);
  Spread const moved = run_reshard(plan, from, spread(value, from, random)).value();
  CHECK(get_difference(assemble(moved, from.tensor).value(), value) > 0.1);
}

}  // namespace
}  // namespace shardwise::test
