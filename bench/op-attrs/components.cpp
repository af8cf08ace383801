// The reference, the generators and the targets.

#include <shardwise/reference/verify.h>
#include <shardwise/targets/mlir.h>
#include <shardwise/testing/values.h>

#include "calls.h"

namespace shardwise::bench {
namespace {

Query make_query(Operator const& op, char const* input) {
  return {.op = op, .inputs = {parse_shape(input).value()}, .halo = true, .exchange = true, .any_cut = true};
}

Pool2DAttrs make_same_pool(PoolOp pool_type, std::int64_t kernel, std::int64_t stride) {
  Padding const padding{kernel / 2, kernel / 2};
  return {.pool_type = pool_type,
          .kernel = kernel,
          .stride = stride,
          .padding = {padding, padding},
          .layout = Layout::CHANNELS_LAST};
}

void add_reference_calls() {
  auto const add_verify = [](std::string const& name, Operator const& op, char const* input,
                             bool gradients = false) {
    add_call("reference/verify/" + name, [=]() -> Call {
      return [gradients, query = make_query(op, input)] {
        reference::verify(query, {.gradients = gradients}).value();
      };
    });
  };
  Pool2DAttrs const stem = make_same_pool(PoolOp::MAX, 3, 2);
  add_verify("small_pool", stem, "f32[1, 8/2, 8, 2]");
  add_verify("large_pool", stem, "f32[1, 112/4, 112, 64]");
  add_verify("linear", LinearAttrs{.out_channels = 256}, "f32[64/2, 256/4]");
  add_verify("many_tasks", SoftmaxAttrs{}, "f32[64/64, 128/64]");
  add_verify("gradients", LayerNormAttrs{.dims = {-1}, .affine = true}, "f32[16/2, 64/4]", true);

  for (std::int64_t const size : {8, 512}) {
    add_call(fmt::format("reference/reshard/{}", size), [size]() -> Call {
      MeshLayout const from{{{size, size}}, {2, 4}, {Placement::shard(0), Placement::sum()}};
      ReshardPlan const plan =
          get_reshard_plan(from, {from.tensor, from.mesh, Placements::filled(2, Placement::shard(1))})
              .value();
      return [=] {
        reference::Random random;
        reference::Spread pieces = spread(reference::make_random_tensor(from.tensor, random), from, random);
        assemble(run_reshard(plan, from, std::move(pieces)).value(), from.tensor).value();
      };
    });
  }
}

void add_testing_calls() {
  auto const add = [](std::string const& name, std::function<void(testing::Draws&)> const& draw) {
    add_call("testing/" + name, [draw]() -> Call {
      return [draw, random = std::mt19937_64{}]() mutable {
        testing::Draws draws{std::ref(random)};
        draw(draws);
      };
    });
  };
  add("shape", [](testing::Draws& draws) { draw_parallel_shape(draws, Cuts::ANY); });
  add("layout", [](testing::Draws& draws) { draw_layout(draws, {{8, 8, 8}}, draw_mesh(draws)); });
  add("application", [](testing::Draws& draws) { draw_application(draws); });
  add("query", [](testing::Draws& draws) { draw_query(draws); });
  add("query_of_4096_tasks", [](testing::Draws& draws) { draw_query(draws, {Allowances::all(), 4096}); });
  add("query_by_trial", [](testing::Draws& draws) { draw_query_of(draws, Operator{BatchMatmulAttrs{}}); });
}

void add_target_calls() {
  auto const add = [](std::string const& name, char const* target_name, Pool2DAttrs const& pool,
                      char const* input) {
    add_call("targets/lower/" + name, [=]() -> Call {
      return [target = targets::get_built_in_target(target_name).value(), query = make_query(pool, input)] {
        lower(target, query).value();
      };
    });
    add_call("targets/emit_mlir/" + name, [=]() -> Call {
      targets::Target const target = targets::get_built_in_target(target_name).value();
      return
          [dialect = target.mlir_dialect.value(), lowering = lower(target, make_query(pool, input)).value()] {
            emit_mlir(dialect, lowering).value();
          };
    });
  };
  add("supported", "tosa", make_same_pool(PoolOp::MAX, 3, 1), "f32[1, 56, 56, 64]");
  add("rewritten", "tosa", make_same_pool(PoolOp::MAX, 3, 2), "f32[1, 112, 112, 64]");
  add("weighted", "linalg", make_same_pool(PoolOp::AVG, 7, 1), "f32[1, 56, 56, 64]");
  add("million_tasks", "linalg", make_same_pool(PoolOp::MAX, 3, 1), "f32[1, 4096/1024, 4096/1024, 8]");
  add("3969_pieces", "linalg", make_same_pool(PoolOp::MAX, 63, 1), "f32[1, 128/128, 128/128, 8]");

  add_call("targets/get_violations", []() -> Call {
    return [target = targets::get_built_in_target("vela").value()] {
      get_violations(target, make_same_pool(PoolOp::MAX, 3, 2), {{1, 112, 112, 64}}).value();
    };
  });
  for (std::size_t const count : {std::size_t{1}, targets::MAX_TARGET_RULES}) {
    add_call(fmt::format("targets/parse_target/{}", count), [count]() -> Call {
      std::vector<std::string_view> const rules(
          count, R"({"when": {"pool_types": ["max"]}, "max_padding": [0, 0], "allows": ["dilation"]})");
      return [text = fmt::format(R"({{"name": "npu", "rules": [{}]}})", fmt::join(rules, ", "))] {
        targets::parse_target(text).value();
      };
    });
  }
}

[[maybe_unused]] bool const HAS_COMPONENTS = [] {
  add_reference_calls();
  add_testing_calls();
  add_target_calls();
  return true;
}();

}  // namespace
}  // namespace shardwise::bench
