#include <chrono>
#include <random>

#include <shardwise/op-attrs/collective_cost.h>
#include <shardwise/op-attrs/layout_filter.h>
#include <shardwise/op-attrs/operator.h>
#include <shardwise/op-attrs/placement_text.h>

#include "calls.h"

namespace shardwise::bench {
namespace {

Signature get_attention_signature() {
  std::vector const inputs(3, TensorShape{{64, 512, 1024}});
  return get_signature(MultiHeadAttentionAttrs{.embed_dim = 1024, .num_heads = 16, .use_bias = true}, inputs)
      .value();
}

void visit_layouts(Signature const& signature, Mesh const& mesh, Allowances allowances,
                   LayoutVisitor const& visit) {
  if (Status const status = for_each_valid_layout(signature, mesh, allowances, visit); !status) {
    throw std::runtime_error{status.error().message()};
  }
}

void add_listings() {
  for (Mesh const& mesh : {Mesh{8, 8}, Mesh{2, 2, 2, 2}, Mesh{2, 3, 4, 8}}) {
    add_call(fmt::format("mesh/list/{}", fmt::join(mesh, "x")), [mesh]() -> Call {
      return
          [mesh, signature = get_attention_signature()] { get_valid_layouts(signature, mesh, {}).value(); };
    });
  }
  // The yardstick: no listing can be quicker than writing its answer.
  add_call("mesh/copy_of_list/2x2x2x2", []() -> Call {
    return [layouts = get_valid_layouts(get_attention_signature(), {2, 2, 2, 2}, {}).value()] {
      benchmark::DoNotOptimize(std::vector{layouts}.data());
    };
  });
  for (Mesh const& mesh : {Mesh{2, 2, 2, 2}, Mesh{2, 3, 4, 8}, Mesh::filled(5, 2), Mesh::filled(6, 2)}) {
    add_call(fmt::format("mesh/visit/{}", fmt::join(mesh, "x")), [mesh]() -> Call {
      return [mesh, signature = get_attention_signature()] {
        visit_layouts(signature, mesh, {}, [](OperatorLayout const& /*layout*/) { return true; });
      };
    });
  }
}

/// A tensor on a mesh, whose axes have links of as many kinds.
struct Resharding {
  std::string name;
  TensorShape tensor;
  Mesh mesh;
  int link_kinds;

  std::vector<Link> get_links() const {
    std::array const kinds{Link{450e9, 2e-6}, Link{50e9, 1e-5}, Link{25e9, 2e-5}, Link{12e9, 5e-5}};
    std::vector<Link> links(mesh.size());
    for (int axis = 0; axis < mesh.size(); ++axis) {
      links[axis] = kinds[(mesh.size() - 1 - axis) * link_kinds / mesh.size()];
    }
    return links;
  }

  /// Those whose axes cut in the mesh's order, shuffled: all of them, or as many as keep a table's time
  /// short.
  std::vector<MeshLayout> draw_layouts() const {
    std::vector<MeshLayout> layouts;
    auto const keep = [&](OperatorLayout const& layout) {
      layouts.push_back(layout.inputs[0]);
      return true;
    };
    visit_layouts(get_signature(NoopAttrs{}, tensor).value(), mesh, Cuts::ANY, keep);
    std::shuffle(layouts.begin(), layouts.end(), std::mt19937{});
    layouts.resize(
        std::min<std::size_t>(layouts.size(), mesh.size() <= 4 ? 625 : (mesh.size() == 5 ? 125 : 25)));
    return layouts;
  }
};

void fill_table(Resharding const& given, std::span<MeshLayout const> layouts) {
  ReshardTable table = ReshardTable::create(given.tensor, given.mesh, given.get_links()).value();
  for (MeshLayout const& layout : layouts) {
    table.find(layout.placements).value();
  }
  for (int from = 0; from < std::ssize(layouts); ++from) {
    for (int to = 0; to < std::ssize(layouts); ++to) {
      benchmark::DoNotOptimize(table.get_seconds(from, to));
    }
  }
}

/// Reports the median and the worst of some pairs, each by the best of its runs.
void time_plans(benchmark::State& state, Resharding const& given) {
  std::vector const layouts = given.draw_layouts();
  std::vector const links = given.get_links();
  std::vector<double> best(layouts.size() * 8, 1e9);
  for ([[maybe_unused]] auto const iteration : state) {
    std::mt19937 random;
    for (double& microseconds : best) {
      MeshLayout const& from = layouts[random() % layouts.size()];
      MeshLayout const& to = layouts[random() % layouts.size()];
      auto const start = std::chrono::steady_clock::now();
      get_reshard_plan(from, to, links).value();
      std::chrono::duration<double, std::micro> const taken = std::chrono::steady_clock::now() - start;
      microseconds = std::min(microseconds, taken.count());
    }
  }
  std::sort(best.begin(), best.end());
  state.counters["median_us"] = best[best.size() / 2];
  state.counters["worst_us"] = best.back();
}

void add_resharding() {
  TensorShape const even{{256, 512, 4096}};
  TensorShape const uneven{{50, 197, 1001}};
  for (Resharding const& given : {Resharding{"8x8", even, {8, 8}, 2},
                                  {"2x2x2x2", even, {2, 2, 2, 2}, 1},
                                  {"2x2x2x2_two_links", even, {2, 2, 2, 2}, 2},
                                  {"2x4x4x8_four_links", even, {2, 4, 4, 8}, 4},
                                  {"rank_5", {{16, 64, 32, 32, 48}}, {2, 2, 2, 2}, 2},
                                  {"uneven_2x3x2x4_four_links", uneven, {2, 3, 2, 4}, 4},
                                  {"five_axes", even, Mesh::filled(5, 2), 2},
                                  {"six_axes", even, Mesh::filled(6, 2), 2}}) {
    add_call("mesh/table/" + given.name, [given]() -> Call {
      return [given, layouts = given.draw_layouts()] { fill_table(given, layouts); };
    });
    benchmark::RegisterBenchmark(("mesh/plans/" + given.name).c_str(), time_plans, given)
        ->Iterations(5)
        ->Unit(benchmark::kMicrosecond);
  }
}

void add_layout_calls(std::string const& size, MeshLayout const& layout) {
  auto const add = [&](std::string const& name, Call const& call) {
    add_call("mesh/" + name + '/' + size, [call] { return call; });
  };
  std::vector<std::string> names{"a", "b", "c", "d", "e", "f"};
  names.resize(layout.mesh.size());
  add("get_parallel_shape", [=] { get_parallel_shape(layout).value(); });
  add("get_device_piece", [=] { get_device_piece(layout, 1); });
  add("simplify", [=] { simplify(layout); });
  add("get_gradient_layout", [=] { get_gradient_layout(layout); });
  add("find_layout", [=] { find_layout(ElementBinaryAttrs{}, std::array{layout, layout}).value(); });
  add("to_and_from_dtensor", [=] {
    parse_dtensor_placements(to_dtensor_placements(layout).value(), layout.tensor, layout.mesh).value();
  });
  add("to_and_from_jax", [=] {
    parse_partition_spec(to_partition_spec(layout, names).value(), layout.tensor, layout.mesh, names).value();
  });
  add("get_joint_link", [=, links = std::vector<Link>(names.size())] {
    get_joint_link(Collective::ALL_GATHER, get_cut_order(layout.placements, 0), layout.mesh, links);
  });
}

[[maybe_unused]] bool const HAS_MESHES = [] {
  add_listings();
  add_resharding();
  Placement const rows = Placement::shard(0);
  Placement const columns = Placement::shard(1);
  add_layout_calls("small", {{{64, 512}}, {8, 8}, {rows, columns}});
  add_layout_calls("large", {{{65536, 4096, 8, 8, 8}},
                             Mesh::filled(6, 16),
                             {Placement::shard(0, {16}), rows, rows, columns, columns, Placement::sum()}});
  // Only comparing its 2^18 runs shows whether the blocks are an order of cuts.
  add_call("mesh/simplify/uneven_blocks", [=]() -> Call {
    return [=] { simplify(MeshLayout{{{(1 << 20) - 1}}, {64, 64}, {Placement::shard(0, {64}), rows}}); };
  });
  return true;
}();

}  // namespace
}  // namespace shardwise::bench
