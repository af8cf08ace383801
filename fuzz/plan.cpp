// Reads any text as a cluster, as a recipe and as a plan. Whatever is valid must read back as it is written,
// and a cluster or a recipe must give a plan that passes its check, or a refusal.

#include <cmath>
#include <cstdlib>

#include <shardwise/op-attrs/json.h>
#include <shardwise/planner/files.h>
#include <shardwise/planner/search.h>

namespace shardwise {
namespace {

/// Larger meshes take the search too long for a fuzzer.
constexpr std::int64_t MAX_SEARCHED_DEVICES = 16;
constexpr std::size_t MAX_SEARCHED_AXES = 2;

void require(bool holds) {
  if (!holds) {
    std::abort();
  }
}

void require_round_trip(Plan const& plan) {
  require(std::isfinite(plan.step_seconds()));
  std::string const written = write_plan(plan);
  Parsed<Plan> const again = restore_plan(written);
  require(again && write_plan(*again) == written);
}

void search(Cluster const& cluster, Recipe const& recipe) {
  Graph graph;
  TensorId const x = graph.add_input("x", {{8, 4, 16}}).value();
  graph.add_output(graph.add("y", LinearAttrs{16, true}, {x}).value()).value();
  if (Planned<Plan> const plan = find_plan(graph, cluster, {.recipe = recipe, .finds_baselines = false})) {
    require_round_trip(*plan);
  }
}

void try_cluster(std::string_view text) {
  if (Parsed<Cluster> const cluster = read_cluster(text)) {
    require(read_cluster(dump_json(write_json(*cluster))) == *cluster);
    if (cluster->mesh.size() <= MAX_SEARCHED_AXES &&
        get_device_count(get_mesh(*cluster)) <= MAX_SEARCHED_DEVICES) {
      search(*cluster, {});
    }
  }
}

void try_recipe(std::string_view text) {
  if (Parsed<Recipe> const recipe = read_recipe(text)) {
    require(read_recipe(dump_json(write_json(*recipe))) == *recipe);
    search(make_cluster("h100_80g", 2, 2).value(), *recipe);
  }
}

/// A plan is read in pieces, which must come to what the whole text says.
void try_plan(std::string_view text) {
  Parsed<Planned<Plan>> const plan = read_plan(text);
  Parsed<Json> const json = parse_json(text);
  require(json || !plan);
  if (json) {
    require(read_plan(dump_json(*json)).has_value() == plan.has_value());
  }
  if (plan && *plan) {
    require_round_trip(**plan);
  }
}

}  // namespace
}  // namespace shardwise

extern "C" int LLVMFuzzerTestOneInput(std::uint8_t const* data, std::size_t size) {
  std::string_view const text{reinterpret_cast<char const*>(data), size};
  shardwise::try_cluster(text);
  shardwise::try_recipe(text);
  shardwise::try_plan(text);
  return 0;
}
