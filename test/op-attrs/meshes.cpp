#include <shardwise/op-attrs/json.h>
#include <shardwise/op-attrs/operator_layouts.h>
#include <shardwise/op-attrs/placement_text.h>
#include <shardwise/op-attrs/reshard.h>

#include "support/answers.h"

namespace shardwise::test {
namespace {

constexpr Placement COPY = Placement::copy();
constexpr Placement SUM = Placement::sum();
constexpr Placement ROWS = Placement::shard(0);
constexpr Placement COLUMNS = Placement::shard(1);

MeshLayout on_mesh(Placements const& placements) {
  return {whole("f32[64, 32]"), {2, 4}, placements};
}

std::string steps(Placements const& from, Placements const& to, std::span<Link const> links = {}) {
  std::string text;
  ReshardPlan const plan = get_reshard_plan(on_mesh(from), on_mesh(to), links).value();
  for (ReshardStep const& step : plan.steps) {
    text += (text.empty() ? "" : ", ") + std::string{to_string(step.collective)} + " on " +
            dump_json(write_json(step.axes)) + ' ' + std::to_string(step.bytes);
  }
  return text;
}

TEST_CASE("MeshLayout") {
  SUBCASE("reduces to degrees") {
    CHECK(get_parallel_shape(on_mesh({SUM, COLUMNS})) == parallel("f32[64, 32/4] sum=2"));
  }
  SUBCASE("fixes which device holds which piece") {
    CHECK(get_device_piece(on_mesh({ROWS, ROWS}), 5).box[0] == Range{40, 48});
    CHECK(get_device_piece(on_mesh({ROWS, {PlacementKind::SHARD, 0, 1}}), 5).box[0] == Range{24, 32});
  }
  SUBCASE("refuses axes that would cut otherwise than one cut does") {
    CHECK(code_of(get_parallel_shape({whole("f32[10]"), {2, 2}, {ROWS, ROWS}})) == "cannot_shard");
    CHECK(get_parallel_shape({whole("f32[11]"), {2, 2}, {ROWS, ROWS}}) == parallel("f32[11/4]"));
  }
  SUBCASE("refuses what does not fit the mesh or the tensor") {
    CHECK(code_of(get_parallel_shape(on_mesh({ROWS}))) == "degree_mismatch");
    CHECK(code_of(get_parallel_shape(on_mesh({ROWS, Placement::shard(2)}))) == "invalid_shape");
    CHECK(code_of(get_parallel_shape({whole("f32[8]"), {65536, 65536}, {COPY, COPY}})) == "too_large");
  }
  SUBCASE("has a gradient with sums and copies swapped") {
    CHECK(get_gradient_layout(on_mesh({COPY, ROWS})) == on_mesh({SUM, ROWS}));
  }
}

/// As DTensor does it: each axis cuts each piece so far on its own.
std::vector<Range> cut_once_for_each_axis(std::int64_t size, Mesh const& mesh) {
  std::vector<Range> pieces{{0, size}};
  for (std::int64_t const ways : mesh) {
    std::vector<Range> finer;
    for (Range const piece : pieces) {
      std::int64_t const step = (piece.size() + ways - 1) / ways;
      for (std::int64_t index = 0; index < ways; ++index) {
        finer.push_back({std::min(piece.begin + index * step, piece.end),
                         std::min(piece.begin + (index + 1) * step, piece.end)});
      }
    }
    pieces = finer;
  }
  return pieces;
}

TEST_CASE("several axes shard one dimension exactly where DTensor's pieces are the same") {
  for (Mesh const& mesh : {Mesh{2, 2}, Mesh{3, 2}, Mesh{4, 2}, Mesh{2, 4}, Mesh{4, 1}, Mesh{1, 3, 3},
                           Mesh{2, 3, 2}, Mesh{3, 2, 2}}) {
    std::int64_t const devices = get_device_count(mesh);
    for (std::int64_t size = 1; size <= 100; ++size) {
      std::vector<Range> const nested = cut_once_for_each_axis(size, mesh);
      bool agrees = splits_into(size, devices);
      for (std::int64_t device = 0; agrees && device < devices; ++device) {
        agrees = nested[device] == get_piece_range(size, devices, device);
      }
      MeshLayout const layout{{{size}}, mesh, Placements::filled(mesh.size(), ROWS)};
      CHECK_MESSAGE(get_parallel_shape(layout).has_value() == agrees, to_string(layout));
    }
  }
}

TEST_CASE("get_reshard_plan") {
  SUBCASE("nothing") {
    CHECK(steps({ROWS, SUM}, {ROWS, SUM}).empty());
  }
  SUBCASE("all-gather") {
    CHECK(steps({COPY, ROWS}, {COPY, COPY}) == "all_gather on [1] 6144");
  }
  SUBCASE("all-reduce") {
    CHECK(steps({COPY, SUM}, {COPY, COPY}) == "all_reduce on [1] 12288");
  }
  SUBCASE("reduce-scatter") {
    CHECK(steps({COPY, SUM}, {COPY, COLUMNS}) == "reduce_scatter on [1] 6144");
  }
  SUBCASE("all-to-all") {
    CHECK(steps({COPY, ROWS}, {COPY, COLUMNS}) == "all_to_all on [1] 1536");
  }
  SUBCASE("the free steps") {
    CHECK(steps({COPY, COPY}, {COPY, ROWS}) == "slice on [1] 0");
    CHECK(steps({COPY, COPY}, {SUM, COPY}) == "make_partial on [0] 0");
    CHECK(steps({ROWS, COPY}, {SUM, COPY}) == "zero_fill on [0] 0");
  }
  SUBCASE("it shrinks a piece before it communicates") {
    CHECK(steps({SUM, COPY}, {COPY, ROWS}) == "slice on [1] 0, all_reduce on [0] 2048");
  }
  SUBCASE("a slice inside another axis's cut needs a permutation") {
    CHECK(steps({COPY, ROWS}, {ROWS, ROWS}) == "slice on [0] 0, permute on [0,1] 1024");
  }
  SUBCASE("the slow link carries the smaller pieces") {
    std::array const first_is_slow{Link{1e9, 0}, Link{1e11, 0}};
    std::array const second_is_slow{Link{1e11, 0}, Link{1e9, 0}};
    CHECK(steps({ROWS, COLUMNS}, {COPY, COPY}, first_is_slow) ==
          "all_gather on [0] 1024, all_gather on [1] 6144");
    CHECK(steps({ROWS, COLUMNS}, {COPY, COPY}, second_is_slow) ==
          "all_gather on [1] 3072, all_gather on [0] 4096");
  }
  SUBCASE("time is rounds times latency plus bytes over rate") {
    std::array const links{Link{1, 1}, Link{1024, 0.5}};
    CHECK(get_reshard_plan(on_mesh({COPY, SUM}), on_mesh({COPY, COPY}), links)->seconds == 6 * 0.5 + 12);
  }
  SUBCASE("refuses layouts of different tensors") {
    CHECK(code_of(get_reshard_plan(on_mesh({COPY, COPY}), {whole("f32[64]"), {2, 4}, {COPY, COPY}})) ==
          "degree_mismatch");
  }
}

TEST_CASE("an operator's layouts on a mesh") {
  std::vector const operands{whole("f32[64, 32]"), whole("f32[32, 32]")};
  SUBCASE("each axis splits rows, the contraction, columns, either operand's terms, or nothing") {
    CHECK(get_valid_layouts(BatchMatmulAttrs{}, operands, {2, 4})->size() == 36);
    CHECK(get_valid_layouts(BatchMatmulAttrs{}, operands, {1, 4})->size() == 6);
  }
  SUBCASE("inputs determine the output") {
    std::vector const inputs{on_mesh({ROWS, COLUMNS}), MeshLayout{operands[1], {2, 4}, {COPY, ROWS}}};
    CHECK(find_layout(BatchMatmulAttrs{}, inputs)->outputs[0] == on_mesh({ROWS, SUM}));
  }
  SUBCASE("cuts out of the mesh's order must be resharded first") {
    std::vector const inputs{on_mesh({ROWS, {PlacementKind::SHARD, 0, 1}})};
    CHECK(find_layout(NoopAttrs{}, inputs).error().problem == Problem::OUT_OF_MESH_ORDER);
  }
  SUBCASE("equal degrees on different axes do not belong together") {
    std::vector<MeshLayout> const inputs{{operands[0], {2, 2}, {ROWS, COPY}},
                                         {operands[0], {2, 2}, {COPY, ROWS}}};
    CHECK(find_layout(ElementBinaryAttrs{}, inputs).error().problem == Problem::MESH_AXES_DISAGREE);
  }
}

TEST_CASE("layouts as text") {
  TensorShape const tensor = whole("f32[64, 32]");
  std::vector<std::string> const names{"data", "it's"};
  SUBCASE("DTensor") {
    CHECK(to_dtensor_placements(on_mesh({SUM, COLUMNS})) == "[Partial(), Shard(1)]");
    for (char const* const text : {"[Partial(), Shard(-1)]", "(Partial(sum), Shard(dim=1))", "(P, S(1),)",
                                   "[Partial(reduce_op='sum'), Shard(1)]"}) {
      CHECK_MESSAGE(parse_dtensor_placements(text, tensor, {2, 4}) == on_mesh({SUM, COLUMNS}), text);
    }
    for (char const* const text : {"[Partial(max), Shard(1)]", "[Shard(0)]", "[Shard(2), Replicate()]",
                                   "[Replicate(), Replicate()] x"}) {
      CHECK_MESSAGE(!parse_dtensor_placements(text, tensor, {2, 4}), text);
    }
    CHECK(!to_dtensor_placements(on_mesh({ROWS, {PlacementKind::SHARD, 0, 1}})));
  }
  SUBCASE("JAX") {
    CHECK(to_partition_spec(on_mesh({COLUMNS, SUM}), names) == R"(P(None, 'data', unreduced={'it\'s'}))");
    CHECK(parse_partition_spec(R"(PartitionSpec(("it's", 'data'),))", tensor, {2, 4}, names) ==
          on_mesh({ROWS, {PlacementKind::SHARD, 0, 1}}));
    for (char const* const text : {"P('model')", "P('data', 'data')", "P(None, None, None)", "P('data"}) {
      CHECK_MESSAGE(!parse_partition_spec(text, tensor, {2, 4}, names), text);
    }
  }
  SUBCASE("every layout round-trips") {
    std::vector const layouts = get_valid_layouts(NoopAttrs{}, std::vector{tensor}, {2, 4}).value();
    for (OperatorLayout const& each : layouts) {
      MeshLayout const& layout = each.inputs[0];
      CHECK(parse_dtensor_placements(to_dtensor_placements(layout).value(), tensor, {2, 4}) == layout);
      CHECK(parse_partition_spec(to_partition_spec(layout, names).value(), tensor, {2, 4}, names) == layout);
      CHECK(read_json<MeshLayout>(write_json(layout)) == layout);
    }
  }
}

}  // namespace
}  // namespace shardwise::test
