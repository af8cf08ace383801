#include <shardwise/op-attrs/json.h>
#include <shardwise/op-attrs/layout_filter.h>
#include <shardwise/op-attrs/placement_text.h>
#include <shardwise/op-attrs/reshard.h>

#include "support/answers.h"

namespace shardwise::test {
namespace {

constexpr Placement COPY = Placement::copy();
constexpr Placement SUM = Placement::sum();
constexpr Placement ROWS = Placement::shard(0);
constexpr Placement COLUMNS = Placement::shard(1);
constexpr Placement ROWS_FIRST{PlacementKind::SHARD, 0, 1};

constexpr Placement rows_in(int blocks) {
  return Placement::shard(0, {blocks});
}

Blocks unequal_blocks() {
  return make_blocks(std::array<std::int64_t, 3>{32, 16, 16}).value();
}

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
    CHECK(get_device_piece(on_mesh({ROWS, ROWS_FIRST}), 5).box[0] == Range{24, 32});
  }
  SUBCASE("cuts once for each axis") {
    CHECK(get_parallel_shape({whole("f32[10]"), {2, 2}, {ROWS, ROWS}}) == parallel("f32[10/2/2]"));
    CHECK(get_parallel_shape({whole("f32[11]"), {2, 2}, {ROWS, ROWS}}) == parallel("f32[11/4]"));
  }
  SUBCASE("may leave a device nothing") {
    CHECK(get_device_piece({whole("f32[9]"), {4}, {ROWS}}, 3).box[0] == Range{9, 9});
  }
  SUBCASE("cuts in blocks") {
    MeshLayout const packed{whole("f32[24]"), {2, 2}, {rows_in(3), rows_in(3)}};
    CHECK(get_parallel_shape(packed) == parallel("f32[3*8/4]"));
    CHECK(get_device_piece(packed, 1).box.runs(0) == Runs{{2, 4}, {10, 12}, {18, 20}});
    CHECK(get_device_piece(on_mesh({COPY, Placement::shard(0, unequal_blocks())}), 1).box.runs(0) ==
          Runs{{8, 16}, {36, 40}, {52, 56}});
  }
  SUBCASE("takes six axes") {
    CHECK(get_parallel_shape({whole("f32[64]"), Mesh::filled(6, 2), Placements::filled(6, ROWS)}) ==
          parallel("f32[64/64]"));
    CHECK(code_of(validate(Mesh::filled(7, 2))) == "too_large");
  }
  SUBCASE("is simplified only where the pieces stay") {
    CHECK(simplify(on_mesh({rows_in(4), ROWS})) == on_mesh({ROWS, ROWS_FIRST}));
    CHECK(simplify(on_mesh({rows_in(2), ROWS})) == on_mesh({rows_in(2), ROWS}));
    CHECK(simplify({whole("f32[50257]"), {2, 4}, {rows_in(4), ROWS}}).placements ==
          Placements{ROWS, ROWS_FIRST});
    CHECK(simplify({whole("f32[9]"), {4, 2}, {rows_in(2), ROWS}}).placements == Placements{rows_in(2), ROWS});
    CHECK(simplify({whole("f32[8]"), {1, 2}, {rows_in(2), ROWS}}).placements == Placements{COPY, ROWS});
  }
  SUBCASE("refuses what does not fit the mesh or the tensor") {
    CHECK(code_of(get_parallel_shape(on_mesh({ROWS}))) == "degree_mismatch");
    CHECK(code_of(get_parallel_shape(on_mesh({ROWS, Placement::shard(2)}))) == "invalid_shape");
    CHECK(code_of(get_parallel_shape({whole("f32[8]"), {65536, 65536}, {COPY, COPY}})) == "too_large");
  }
  SUBCASE("refuses blocks that mean nothing") {
    CHECK(!get_parallel_shape(on_mesh({ROWS, rows_in(0)})));
    CHECK(!get_parallel_shape(on_mesh({ROWS, {PlacementKind::SUM, 0, 0, {2}}})));
    CHECK(code_of(get_parallel_shape(on_mesh({ROWS, rows_in(1 << 30)}))) == "too_large");
  }
  SUBCASE("has a gradient with sums and copies swapped, if it is floating") {
    CHECK(get_gradient_layout(on_mesh({COPY, ROWS})) == on_mesh({SUM, ROWS}));
    MeshLayout const mask{whole("bool[8]"), {2}, {COPY}};
    CHECK(get_gradient_layout(mask) == mask);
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

TEST_CASE("several axes on one dimension keep a plain shape wherever one cut gives the same pieces") {
  for (Mesh const& mesh : {Mesh{2, 2}, Mesh{3, 2}, Mesh{4, 2}, Mesh{2, 4}, Mesh{4, 1}, Mesh{1, 3, 3},
                           Mesh{2, 3, 2}, Mesh{3, 2, 2}}) {
    std::int64_t const devices = get_device_count(mesh);
    for (std::int64_t size = 1; size <= 100; ++size) {
      std::vector<Range> const nested = cut_once_for_each_axis(size, mesh);
      MeshLayout const layout{{{size}}, mesh, Placements::filled(mesh.size(), ROWS)};
      bool agrees = splits_into(size, devices);
      for (std::int64_t device = 0; device < devices; ++device) {
        CHECK_MESSAGE(get_device_piece(layout, device).box[0] == nested[device], to_string(layout));
        agrees = agrees && nested[device] == get_piece_range(size, devices, device);
      }
      CHECK_MESSAGE((!agrees || get_parallel_shape(layout)->levels.empty()), to_string(layout));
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
  SUBCASE("another spelling of the same pieces needs no step") {
    CHECK(steps({rows_in(4), ROWS}, {ROWS, ROWS_FIRST}).empty());
  }
  SUBCASE("FSDP over a tensor-parallel weight gathers along its own axis alone") {
    CHECK(steps({rows_in(4), ROWS}, {COPY, ROWS}) == "all_gather on [0] 1024");
    CHECK(steps({SUM, ROWS}, {rows_in(4), ROWS}) == "reduce_scatter on [0] 1024");
  }
  SUBCASE("gathering the first cut leaves blocks") {
    CHECK(steps({ROWS, ROWS}, {COPY, rows_in(2)}) == "all_gather on [0] 1024");
  }
  SUBCASE("other blocks take an all-to-all, in which a device may keep nothing") {
    CHECK(steps({COPY, ROWS}, {COPY, rows_in(4)}) == "all_to_all on [1] 1536");
    CHECK(steps({COLUMNS, ROWS}, {COLUMNS, rows_in(2)}) == "all_to_all on [1] 1024");
  }
  SUBCASE("six axes change dimension with one all-to-all") {
    MeshLayout const by_rows{whole("f32[64, 64]"), Mesh::filled(6, 2), Placements::filled(6, ROWS)};
    ReshardPlan const plan =
        get_reshard_plan(by_rows, {by_rows.tensor, by_rows.mesh, Placements::filled(6, COLUMNS)}).value();
    CHECK(plan.steps.size() == 1);
    CHECK(plan.bytes == 252);
  }
  SUBCASE("two elements of i4 share a byte") {
    CHECK(get_reshard_plan({whole("i4[64]"), {2}, {ROWS}}, {whole("i4[64]"), {2}, {COPY}})->bytes == 16);
  }
  SUBCASE("axes with equal links cost what one axis would") {
    std::array const links{Link{1024, 0.5}, Link{1024, 0.5}, Link{1024, 0.5}};
    auto const plan = [&](Mesh const& mesh, Placement const& from, Placement const& to) {
      TensorShape const tensor = whole("f32[48, 24]");
      return get_reshard_plan({tensor, mesh, Placements::filled(mesh.size(), from)},
                              {tensor, mesh, Placements::filled(mesh.size(), to)},
                              std::span{links}.first(mesh.size()))
          .value();
    };
    for (auto const& [from, to] : {std::pair{ROWS, COPY}, {SUM, COPY}, {SUM, ROWS}, {ROWS, COLUMNS}}) {
      ReshardPlan const one = plan({12}, from, to);
      for (Mesh const& mesh : {Mesh{3, 4}, Mesh{6, 2}, Mesh{2, 3, 2}}) {
        ReshardPlan const several = plan(mesh, from, to);
        CHECK(several.steps.size() == 1);
        CHECK(several.bytes == one.bytes);
        CHECK(several.seconds == doctest::Approx(one.seconds));
      }
    }
  }
  SUBCASE("an all-reduce across machines sends only a share over the slow link") {
    auto const seconds = [](double slow_rate) {
      std::array const links{Link{slow_rate, 0}, Link{1024, 0}};
      return get_reshard_plan(on_mesh({SUM, SUM}), on_mesh({COPY, COPY}), links)->seconds;
    };
    // Inside each machine, across them with a quarter of the 8,192 bytes, and inside again.
    CHECK(seconds(1) == doctest::Approx(6 + 2048 + 6));
    // One ring, which crosses on four links at once.
    CHECK(seconds(256) == doctest::Approx(14));
  }
  SUBCASE("latency is a tree's, and an all-to-all takes one round") {
    std::array const links{Link{1, 1}, Link{1024, 0.5}};
    CHECK(get_reshard_plan(on_mesh({COPY, SUM}), on_mesh({COPY, COPY}), links)->seconds == 4 * 0.5 + 12);
    CHECK(get_reshard_plan(on_mesh({COPY, ROWS}), on_mesh({COPY, COPY}), links)->seconds == 2 * 0.5 + 6);
    CHECK(get_reshard_plan(on_mesh({COPY, ROWS}), on_mesh({COPY, COLUMNS}), links)->seconds == 0.5 + 1.5);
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
  SUBCASE("axes may cut in any order, if the operands agree") {
    std::vector inputs{on_mesh({ROWS, ROWS_FIRST}), on_mesh({rows_in(4), ROWS})};
    OperatorLayout const layout = find_layout(ElementBinaryAttrs{}, inputs).value();
    CHECK(layout.outputs[0] == inputs[0]);
    CHECK(get_device_task(layout, 1) == 2);
    inputs[1] = on_mesh({ROWS, ROWS});
    CHECK(find_layout(ElementBinaryAttrs{}, inputs).error().problem == Problem::MESH_AXES_DISAGREE);
  }
  SUBCASE("derived weights are cut once for each axis") {
    std::vector const inputs{on_mesh({COPY, COPY})};
    CHECK(find_layout(LinearAttrs{.out_channels = 18}, inputs, Cuts::ANY)->outputs[0].placements ==
          Placements{COLUMNS, COLUMNS});
  }
  SUBCASE("equal degrees on different axes do not belong together") {
    std::vector<MeshLayout> const inputs{{operands[0], {2, 2}, {ROWS, COPY}},
                                         {operands[0], {2, 2}, {COPY, ROWS}}};
    CHECK(find_layout(ElementBinaryAttrs{}, inputs).error().problem == Problem::MESH_AXES_DISAGREE);
  }
}

/// The first output's placements in each listed layout whose first input has these.
std::vector<Placements> list_outputs(Operator const& op, std::vector<TensorShape> const& inputs,
                                     Mesh const& mesh, Placements const& first,
                                     Allowances allowances = Cuts::ANY,
                                     std::vector<BlockChoice> const& blocks = {}) {
  std::vector<Placements> outputs;
  std::vector const layouts = get_valid_layouts(op, inputs, mesh, allowances, blocks).value();
  for (OperatorLayout const& layout : layouts) {
    CHECK(find_layout(op, layout.inputs, allowances) == layout);
    CHECK(std::count(layouts.begin(), layouts.end(), layout) == 1);
    if (layout.inputs[0].placements == first) {
      outputs.push_back(layout.outputs[0].placements);
    }
  }
  return outputs;
}

TEST_CASE("an operator's layouts with more allowed") {
  using Listed = std::vector<Placements>;
  SUBCASE("empty pieces and nested cuts") {
    for (char const* const shape : {"f32[3]", "f32[10]"}) {
      CHECK(list_outputs(NoopAttrs{}, {whole(shape)}, {2, 2}, {ROWS, ROWS}) == Listed{{ROWS, ROWS}});
      CHECK(list_outputs(NoopAttrs{}, {whole(shape)}, {2, 2}, {ROWS, ROWS}, {}).empty());
    }
  }
  SUBCASE("a pool's output is nested although its input need not be") {
    Pool1DAttrs const pool{.pool_type = PoolOp::MAX, .kernel = {3}, .stride = {1}};
    Placement const length = Placement::shard(2);
    std::vector<MeshLayout> const inputs{{whole("f32[1, 1, 12]"), {2, 2}, {length, length}}};
    OperatorLayout const layout = find_layout(pool, inputs, Allowances::all()).value();
    CHECK(get_parallel_shape(layout.outputs[0]) == parallel("f32[1, 1, 10/2/2]"));
    CHECK(layout.grid.get_cut(layout.grid_axes[0]) == Cut{{2}, {2}});
  }
  SUBCASE("a batch and a sequence become tokens, whichever axis cuts which") {
    std::vector const inputs{whole("f32[6, 8]")};
    ReshapeAttrs const to_tokens{{48}};
    CHECK(list_outputs(to_tokens, inputs, {2, 4}, {ROWS, COLUMNS}) == Listed{{ROWS, rows_in(3)}});
    CHECK(list_outputs(to_tokens, inputs, {4, 2}, {COLUMNS, ROWS}) == Listed{{rows_in(3), ROWS_FIRST}});
    CHECK(list_outputs(ReshapeAttrs{{6, 8}}, {whole("f32[48]")}, {2, 4}, {ROWS, rows_in(3)}) ==
          Listed{{ROWS, COLUMNS}});
  }
  SUBCASE("packed parts, equal or not") {
    Placement const packed = Placement::shard(0, unequal_blocks());
    CHECK(list_outputs(SplitAttrs{0, {32, 16, 16}}, {whole("f32[64]")}, {2, 2}, {packed, packed}) ==
          Listed{{ROWS, ROWS}});
    CHECK(list_outputs(ConcatAttrs{0}, {whole("f32[8]"), whole("f32[8]")}, {2, 2}, {ROWS, ROWS}) ==
          Listed{{rows_in(2), rows_in(2)}});
  }
  SUBCASE("a layer is packed on request") {
    LinearAttrs const layer{.out_channels = 64, .use_bias = false};
    std::vector const inputs{whole("f32[8, 4]")};
    int const channels = get_signature(layer, inputs)->outputs[0].axes[1].factor;
    Listed const outputs =
        list_outputs(layer, inputs, {2}, {COPY}, Cuts::ANY, {{channels, unequal_blocks()}});
    CHECK(std::count(outputs.begin(), outputs.end(), Placements{Placement::shard(1, unequal_blocks())}) == 1);
    CHECK(!get_valid_layouts(layer, inputs, {2}, Cuts::ANY, std::vector<BlockChoice>{{9, {2}}}));
  }
  SUBCASE("causal attention's queries in blocks") {
    std::vector const inputs(3, whole("f32[1, 2, 64, 4]"));
    std::vector const layouts =
        get_valid_layouts(AttentionAttrs{.causal = true}, inputs, {2}, Cuts::ANY).value();
    CHECK(std::any_of(layouts.begin(), layouts.end(), [](OperatorLayout const& layout) {
      return layout.outputs[0].placements[0].shards(2) && layout.outputs[0].placements[0].blocks.count > 1;
    }));
  }
  SUBCASE("more tasks than key heads") {
    std::vector const inputs{whole("f32[1, 8, 5, 3]"), whole("f32[1, 2, 5, 3]"), whole("f32[1, 2, 5, 3]")};
    CHECK(list_outputs(AttentionAttrs{}, inputs, {2, 4}, {COLUMNS, COLUMNS}, {}) ==
          Listed{{COLUMNS, COLUMNS}});
    MeshLayout const keys{inputs[1], {4, 2}, {COPY, COLUMNS}};
    MeshLayout const queries{inputs[0], {4, 2}, {COLUMNS, {PlacementKind::SHARD, 1, 1}}};
    CHECK(find_layout(AttentionAttrs{}, std::vector{queries, keys, keys})->outputs[0] == queries);
    CHECK(!find_layout(AttentionAttrs{},
                       std::vector{MeshLayout{inputs[0], {4, 2}, {COLUMNS, COLUMNS}}, keys, keys}));
  }
  SUBCASE("exchanges") {
    std::vector const inputs{whole("f32[4, 8]")};
    CHECK(list_outputs(SoftmaxAttrs{.dim = 1}, inputs, {2, 2}, {ROWS, COLUMNS}, Exchanges::ALLOW) ==
          Listed{{ROWS, COLUMNS}});
    CHECK(list_outputs(SoftmaxAttrs{.dim = 1}, inputs, {2, 2}, {ROWS, COLUMNS}).empty());
  }
}

TEST_CASE("a table gives the plans' times") {
  TensorShape const tensor = whole("f32[12, 5]");
  Mesh const mesh{2, 3, 2};
  std::array const links{Link{10, 1}, Link{100, 0.5}, Link{1000, 0}};
  ReshardTable table = ReshardTable::create(tensor, mesh, links).value();
  std::vector<MeshLayout> layouts;
  // Each layout is priced as soon as it is found, so that new roles meet a table that is in use.
  for (Placement const& first : {COPY, ROWS, SUM, rows_in(3)}) {
    for (Placement const& second : {ROWS, COLUMNS, rows_in(2)}) {
      for (Placement const& third : {COPY, ROWS, COLUMNS}) {
        MeshLayout const to = layouts.emplace_back(MeshLayout{tensor, mesh, {first, second, third}});
        int const number = table.find(to.placements).value();
        CHECK(table.find(simplify(to).placements) == number);
        for (MeshLayout const& from : layouts) {
          CHECK(table.get_seconds(table.find(from.placements).value(), number) ==
                doctest::Approx(get_reshard_plan(from, to, links)->seconds));
        }
      }
    }
  }
}

/// Every layout whose axes cut in the mesh's order.
std::vector<MeshLayout> list_layouts(TensorShape const& tensor, Mesh const& mesh) {
  std::vector<MeshLayout> layouts;
  std::vector const all = get_valid_layouts(NoopAttrs{}, std::vector{tensor}, mesh, Cuts::ANY).value();
  layouts.reserve(all.size());
  for (OperatorLayout const& layout : all) {
    layouts.push_back(layout.inputs[0]);
  }
  return layouts;
}

TEST_CASE("a table shares an answer only between pairs that take one time") {
  // Two dimensions can trade places, and so can the first two axes; the rest only look as if they could.
  std::array const links{Link{10, 1}, Link{10, 1}, Link{100, 1}};
  std::vector const layouts = list_layouts(whole("f32[8, 16, 6]"), {2, 2, 2});
  ReshardTable table = ReshardTable::create(layouts[0].tensor, layouts[0].mesh, links).value();
  std::size_t count = 0;
  for (MeshLayout const& from : layouts) {
    for (MeshLayout const& to : layouts) {
      double const seconds = table.get_seconds(*table.find(from.placements), *table.find(to.placements));
      if (++count % 7 == 0) {
        REQUIRE(seconds == doctest::Approx(get_reshard_plan(from, to, links)->seconds));
      }
    }
  }
  CHECK(count == 15625);
}

TEST_CASE("no plan is made quicker by a stop on the way") {
  std::array const links{Link{1, 30}, Link{40, 0}, Link{6, 2}};
  std::vector const layouts = list_layouts(whole("f32[24, 10]"), {2, 3, 2});
  auto const find_seconds = [&](MeshLayout const& from, MeshLayout const& to) {
    ReshardPlan const plan = get_reshard_plan(from, to, links).value();
    // Which axes may take a step together depends on both ends.
    bool const has_joint_step =
        std::any_of(plan.steps.begin(), plan.steps.end(), [](ReshardStep const& step) {
          return step.axes.size() > 1 && step.collective != Collective::PERMUTE;
        });
    return has_joint_step ? std::nullopt : std::optional{plan.seconds};
  };
  for (std::size_t pair = 0; pair < layouts.size() * layouts.size(); pair += 23) {
    MeshLayout const& from = layouts[pair / layouts.size()];
    MeshLayout const& to = layouts[pair % layouts.size()];
    double const direct = get_reshard_plan(from, to, links)->seconds;
    for (MeshLayout const& stop : layouts) {
      bool is_allowed = true;
      for (int axis = 0; axis < stop.mesh.size(); ++axis) {
        is_allowed &=
            Placements{from.placements[axis], to.placements[axis], COPY}.contains(stop.placements[axis]);
      }
      if (is_allowed) {
        REQUIRE(direct <=
                (find_seconds(from, stop).value_or(direct) + find_seconds(stop, to).value_or(direct)) *
                    (1 + 1e-9));
      }
    }
  }
}

TEST_CASE("for_each_valid_layout") {
  std::vector const inputs(3, whole("f32[64, 64, 256]"));
  Signature const signature =
      get_signature(MultiHeadAttentionAttrs{.embed_dim = 256, .num_heads = 4}, inputs).value();
  std::vector<OperatorLayout> visited;
  auto const keep = [&](std::size_t most) {
    return [&visited, most](OperatorLayout const& layout) {
      visited.push_back(layout);
      return visited.size() < most;
    };
  };
  SUBCASE("visits the list, and equal axes change nothing in a layout that is found alone") {
    REQUIRE(for_each_valid_layout(signature, {2, 3, 2}, Allowances::all(), keep(9999)));
    CHECK(visited == get_valid_layouts(signature, {2, 3, 2}, Allowances::all()).value());
    for (OperatorLayout const& layout : visited) {
      REQUIRE(find_layout(signature, layout.inputs, Allowances::all()) == layout);
    }
  }
  SUBCASE("stops when it is told to, on a mesh with more layouts than a list may have") {
    REQUIRE(for_each_valid_layout(signature, Mesh::filled(6, 2), {}, keep(5)));
    CHECK(visited.size() == 5);
  }
  SUBCASE("takes a filter") {
    auto const splits_batch_first = [](MeshAxes const& grid_axes) { return grid_axes[0] == 0; };
    REQUIRE(for_each_valid_layout(signature, {2, 2}, {}, keep(9999), {}, splits_batch_first));
    CHECK(visited.size() == 10);
  }
}

TEST_CASE("mesh values print, hash and have JSON") {
  MeshLayout const packed = on_mesh({Placement::shard(0, unequal_blocks()), ROWS_FIRST});
  CHECK(fmt::format("{}", packed) == "f32[64, 32] on 2x4: [shard(0, blocks 2+1+1), shard(0, overtakes 1)]");
  CHECK(fmt::format("{} {}", packed.mesh, Link{8, 0.5}) ==
        "[2,4] {bytes_per_second=8.0, latency_seconds=0.5}");
  CHECK(read_json<Link>(write_json(Link{8, 0.5})) == Link{8, 0.5});

  OperatorLayout const layout = find_layout(NoopAttrs{}, std::vector{packed}, Cuts::ANY).value();
  OperatorLayout const plain = find_layout(NoopAttrs{}, std::vector{on_mesh({ROWS, SUM})}).value();
  CHECK(read_json<OperatorLayout>(write_json(layout)) == layout);
  CHECK(std::hash<OperatorLayout>{}(layout) != std::hash<OperatorLayout>{}(plain));

  std::string const of_first_release =
      R"([{"dim":0,"kind":"shard","overtakes":0},{"dim":0,"kind":"sum","overtakes":0}])";
  CHECK(dump_json(write_json(Placements{ROWS, SUM})) == of_first_release);
  CHECK(read_json<Placements>(parse_json(of_first_release).value()) == Placements{ROWS, SUM});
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
  }
  SUBCASE("DTensor's blocks") {
    CHECK(to_dtensor_placements(on_mesh({ROWS, ROWS_FIRST})) ==
          "[_StridedShard(0, split_factor=4), Shard(0)]");
    for (char const* const text : {"[_StridedShard(0, split_factor=4), Shard(0)]",
                                   "(_StridedShard(dim=0, sf=4), Shard(dim=0))", "[_S(0, 4), S(0)]"}) {
      CHECK_MESSAGE(parse_dtensor_placements(text, tensor, {2, 4}) == on_mesh({rows_in(4), ROWS}), text);
    }
    for (char const* const text : {"[_S(0, 0), R]", "[_S(0, 4294967298), R]", "[S(0, 2), R]"}) {
      CHECK_MESSAGE(!parse_dtensor_placements(text, tensor, {2, 4}), text);
    }
    CHECK(!to_dtensor_placements({whole("f32[9]"), {4, 2}, {ROWS, ROWS_FIRST}}));
    CHECK(!to_dtensor_placements(on_mesh({COPY, Placement::shard(0, unequal_blocks())})));
  }
  SUBCASE("JAX takes only equal pieces in one block") {
    CHECK(to_partition_spec(on_mesh({rows_in(4), ROWS}), names) == R"(P(('it\'s', 'data'), None))");
    CHECK(!to_partition_spec(on_mesh({rows_in(2), COPY}), names));
    CHECK(!to_partition_spec({whole("f32[11]"), {2, 4}, {ROWS, COPY}}, names));
  }
  SUBCASE("an uneven spec is read only where one cut gives the same pieces") {
    CHECK(parse_partition_spec(R"(P(('data', "it's")))", whole("f32[11]"), {2, 2}, names)->placements ==
          Placements{ROWS, ROWS});
    CHECK(!parse_partition_spec(R"(P(('data', "it's")))", whole("f32[10]"), {2, 2}, names));
  }
  SUBCASE("JAX") {
    CHECK(to_partition_spec(on_mesh({COLUMNS, SUM}), names) == R"(P(None, 'data', unreduced={'it\'s'}))");
    CHECK(parse_partition_spec(R"(PartitionSpec(("it's", 'data'),))", tensor, {2, 4}, names) ==
          on_mesh({ROWS, ROWS_FIRST}));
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
