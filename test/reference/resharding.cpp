#include <shardwise/reference/pieces.h>

#include "support/answers.h"
#include "support/property.h"
#include "support/random_operators.h"

namespace shardwise::test {
namespace {

using namespace reference;

Mesh draw_small_mesh() {
  return draw_from<Mesh>({{2},
                          {3},
                          {4},
                          {5},
                          {8},
                          {2, 2},
                          {2, 3},
                          {3, 2},
                          {2, 4},
                          {4, 2},
                          {2, 1, 2},
                          {2, 2, 2},
                          {1, 2, 1, 2, 2, 1}});
}

MeshLayout draw_layout_in_blocks(TensorShape const& tensor, Mesh const& mesh) {
  MeshLayout layout = draw_mesh_layout(tensor, mesh);
  for (Placement& placement : layout.placements) {
    if (placement.kind == PlacementKind::SHARD && draw_chance(3)) {
      placement.blocks = draw_from<Blocks>({{2}, {2}, {3}, {4}, {3, {2, 1, 1}}});
    }
  }
  note(to_string(layout));
  return layout;
}

/// Empty pieces are the same wherever they lie.
bool is_same_piece(Piece const& a, Piece const& b) {
  return a == b || (get_num_elements(a.box) == 0 && get_dims(a.box) == get_dims(b.box));
}

void check_resharding(Mesh const& mesh) {
  TensorShape tensor;
  for (int rank = draw_int(0, 3); rank > 0; --rank) {
    tensor.dims.push_back(tensor.dims.empty() ? draw_from({3, 8, 10, 13, 16, 24}) : draw_from({1, 4, 6, 7}));
  }
  MeshLayout const from = draw_layout_in_blocks(tensor, mesh);
  MeshLayout const to = draw_layout_in_blocks(tensor, mesh);
  std::vector<Link> links(mesh.size());
  for (Link& link : links) {
    link = {draw_from({1.0, 8.0}), draw_from({0.0, 16.0})};
  }
  Random random{1};
  Tensor const value = make_random_tensor(tensor, random);

  ReshardPlan const plan = get_reshard_plan(from, to, links).value();
  Spread const moved = run_reshard(plan, from, spread(value, from, random)).value();
  for (std::int64_t device = 0; device < get_device_count(mesh); ++device) {
    PROPERTY_REQUIRE(is_same_piece(moved[device].piece, get_device_piece(to, device)));
  }
  PROPERTY_REQUIRE(get_difference(assemble(moved, tensor).value(), value) < TOLERANCE);
}

TEST_CASE("a reshard plan leaves every device with the piece that the target names") {
  check_property("resharding", 1500, [] {
    check_resharding(draw_chance(16) ? draw_from<Mesh>({{3, 2, 3}, {2, 2, 3, 2}, {2, 2, 2, 2, 2, 2}})
                                     : draw_small_mesh());
  });
}

/// The same layout on a mesh whose axes come in the opposite order.
MeshLayout reverse_axes(MeshLayout const& layout) {
  MeshLayout reversed = layout;
  std::reverse(reversed.mesh.begin(), reversed.mesh.end());
  std::reverse(reversed.placements.begin(), reversed.placements.end());
  for (int dim = 0; dim < layout.tensor.rank(); ++dim) {
    set_cut_order(reversed.placements, dim, get_cut_order(layout.placements, dim).map([&](int axis) {
      return layout.mesh.size() - 1 - axis;
    }));
  }
  return reversed;
}

TEST_CASE("each device holds its task's pieces, whatever the order of the cuts") {
  check_property("tasks on a mesh", 600, [] {
    Application const application = draw_application();
    Signature const signature = get_signature(application.op, application.inputs).value();
    Mesh const mesh = draw_small_mesh();
    std::vector<BlockChoice> blocks;
    if (!signature.factors.empty()) {
      blocks.push_back({draw_int(0, signature.factors.size() - 1), {draw_int(1, 4)}});
    }
    std::vector const layouts = get_valid_layouts(signature, mesh, Allowances::all(), blocks).value();
    OperatorLayout const& listed = layouts[draw(0, std::ssize(layouts) - 1)];
    note(to_string(listed));
    PROPERTY_REQUIRE(find_layout(signature, listed.inputs, Allowances::all()).value() == listed);

    std::vector<MeshLayout> inputs(listed.inputs.size());
    std::transform(listed.inputs.begin(), listed.inputs.end(), inputs.begin(), reverse_axes);
    for (OperatorLayout const& layout : {listed, find_layout(signature, inputs, Allowances::all()).value()}) {
      for (std::int64_t device = 0; device < get_device_count(mesh); ++device) {
        TaskPieces const task =
            get_task_pieces(signature, layout.grid, get_device_task(layout, device)).value();
        auto const holds = [&](MeshLayout const& operand, Piece const& piece) {
          return is_same_piece({get_device_piece(operand, device).box}, {piece.box});
        };
        PROPERTY_REQUIRE(std::equal(layout.inputs.begin(), layout.inputs.end(), task.inputs.begin(), holds));
        PROPERTY_REQUIRE(
            std::equal(layout.outputs.begin(), layout.outputs.end(), task.outputs.begin(), holds));
      }
    }
  });
}

TEST_CASE("allowing any cut loses no layout") {
  check_property("more layouts", 200, [] {
    Application const application = draw_application();
    Mesh const mesh = draw_small_mesh();
    std::vector const plain =
        get_valid_layouts(application.op, application.inputs, mesh, Halos::ALLOW).value();
    std::vector const more =
        get_valid_layouts(application.op, application.inputs, mesh, Halos::ALLOW | Cuts::ANY).value();
    for (OperatorLayout const& layout : plain) {
      note(to_string(layout.inputs[0]));
      PROPERTY_REQUIRE(std::any_of(more.begin(), more.end(), [&](OperatorLayout const& other) {
        return other.inputs == layout.inputs && other.outputs == layout.outputs;
      }));
    }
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
