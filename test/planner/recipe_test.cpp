#include <set>

#include <shardwise/op-attrs/json.h>
#include <shardwise/planner/files.h>
#include <shardwise/planner/step.h>

#include "planner/networks.h"
#include "search/scopes.h"

namespace shardwise::test {
namespace {

Planned<Plan> follow(Recipe const& recipe, Mesh const& mesh = {2, 4},
                     DecoderSizes const& sizes = {.layers = 2}) {
  return find_plan(make_decoder(sizes), make_gpus(mesh), {.recipe = recipe, .finds_baselines = false});
}

int find_named(Plan const& plan, std::string_view name) {
  std::vector<GraphNode> const& nodes = plan.graph.nodes();
  auto const node =
      std::find_if(nodes.begin(), nodes.end(), [&](GraphNode const& one) { return one.name == name; });
  REQUIRE(node != nodes.end());
  return static_cast<int>(node - nodes.begin());
}

Placements get_made(Plan const& plan, std::string_view name) {
  return plan.nodes[find_named(plan, name)].layout.outputs[0].placements;
}

void check_conflict(Planned<Plan> const& plan, std::string const& message) {
  REQUIRE(!plan);
  CHECK(plan.error().code == ErrorCode::INVALID_ATTRS);
  CHECK_MESSAGE(plan.error().message.find(message) != std::string::npos, plan.error().message);
}

}  // namespace

TEST_CASE("a recipe is read from JSON") {
  Recipe const recipe{.data = 4,
                      .zero_stage = 0,
                      .recompute = Recompute::FULL,
                      .overlap_tensor = true,
                      .pins = {{"a*", "[Shard(0)]"}}};
  CHECK(require_value(read_recipe(dump_json(write_json(recipe)))) == recipe);
  CHECK(require_value(read_recipe("{}")) == Recipe{});
  CHECK(read_recipe(R"({"tensor": 0})").error().message == "tensor: expected a positive number, but got 0");
  CHECK(read_recipe(R"({"zero_stage": 4})").error().message ==
        "zero_stage: expected 0, 1, 2 or 3, but got 4");
  CHECK(read_recipe(R"({"pipeline": 2})").error().message.find("pipeline") != std::string::npos);
}

TEST_CASE("tensor takes the fastest links, then sequence, then data") {
  Plan const plan = require_plan(follow({.data = 2, .sequence = 2, .tensor = 2}));
  REQUIRE(get_mesh(plan.cluster) == Mesh{2, 2, 2});
  CHECK(plan.cluster.mesh[0].bytes_per_second < plan.cluster.mesh[1].bytes_per_second);
  for (std::string const layer : {"layer0.query", "layer1.up", "layer1.down", "head"}) {
    OperatorLayout const& layout = plan.nodes[find_named(plan, layer)].layout;
    CHECK(layout.inputs[0].placements[0] == Placement::shard(0));
    CHECK(layout.inputs[0].placements[1] == Placement::shard(1));
    CHECK(layout.inputs[1].placements[2].kind == PlacementKind::SHARD);
  }
}

TEST_CASE("each ZeRO stage holds less than the one before") {
  double peak = HUGE_VAL;
  for (int stage = 0; stage <= 3; ++stage) {
    CAPTURE(stage);
    Plan const plan = require_plan(follow({.data = 8, .zero_stage = stage, .micro_batch = 1}, {2, 4},
                                          {.batch = 24, .tokens = 16, .layers = 12}));
    CHECK(plan.schedule.micro_batches == 3);
    CHECK(get_made(plan, "layer1.up.weight").contains(Placement::copy()) == (stage == 0));
    NodeSchedule const chosen = plan.schedule.at(find_named(plan, "layer1.up.weight"));
    CHECK(chosen.reduces_once == (stage < 2));
    CHECK(chosen.keeps_gathered == (stage < 3));
    CHECK(plan.cost.memory.total() < peak);
    peak = plan.cost.memory.total();
  }
}

TEST_CASE("with full recomputation, more blocks add only their inputs") {
  auto const get_activations = [](int layers) {
    return require_plan(follow({.data = 2, .zero_stage = 0, .recompute = Recompute::FULL}, {2},
                               {.batch = 2, .tokens = 4096, .width = 64, .layers = layers}))
        .cost.memory.activations;
  };
  CHECK(get_activations(5) - get_activations(3) == 2 * 4096 * 64 * 4);
}

TEST_CASE("an impossible recipe names its conflict") {
  check_conflict(follow({.data = 3}), "recipe: data 3 must divide the cluster's 8 devices");
  check_conflict(follow({.data = 2, .sequence = 1, .tensor = 2}),
                 "data 2 x sequence 1 x tensor 2 must come to");
  check_conflict(follow({.data = 8}, {8}, {.batch = 4}), "data 8 needs as many samples, but the batch has 4");
  check_conflict(follow({.sequence = 8}, {8}, {.tokens = 4}), "sequence 8 needs as many positions");
  check_conflict(follow({.data = 2, .micro_batch = 3}), "data 2 x micro_batch 3 must divide the batch of 8");
  check_conflict(follow({.micro_batch = 0}), "micro_batch: expected a positive number");
  check_conflict(
      find_plan(make_classifier(4, true), make_gpus({2}), {.recipe = {.data = 2, .micro_batch = 1}}),
      "micro_batch 1 takes 2 micro-batches, but ");
}

TEST_CASE("pins fix layouts on the mesh as it is written") {
  Cluster cluster = make_gpus({2, 2});
  std::swap(cluster.mesh[0], cluster.mesh[1]);
  Recipe const recipe{
      .pins = {{"layer1.up.*", "[Shard(0), Replicate()]"}, {"ids", "[Replicate(), Shard(1)]"}}};
  Plan const plan = require_plan(find_plan(make_decoder({.layers = 2}), cluster, {.recipe = recipe}));
  CHECK(plan.cluster.mesh == cluster.mesh);
  CHECK(get_made(plan, "layer1.up.weight") == Placements{Placement::shard(0), Placement::copy()});
  CHECK(get_made(plan, "layer1.up.bias") == Placements{Placement::shard(0), Placement::copy()});
  CHECK(get_made(plan, "ids") == Placements{Placement::copy(), Placement::shard(1)});
}

TEST_CASE("an impossible pin names its conflict") {
  auto const pin = [](std::map<std::string, std::string> pins, Recipe recipe = {}) {
    recipe.pins = std::move(pins);
    return follow(recipe, {4});
  };
  check_conflict(pin({{"layer9*", "[Shard(0)]"}}), "the pin 'layer9*' matches no weight and no input");
  check_conflict(pin({{"layer0.up.*", "[Shard(1)]"}}), "cannot place 'layer0.up.bias', which is f32[1024]");
  check_conflict(pin({{"embedding", "[Shard(0), Shard(1)]"}}), "cannot place 'embedding'");
  check_conflict(pin({{"embedding", "[Partial()]"}}), "partial sums");
  check_conflict(pin({{"emb*", "[Shard(0)]"}, {"embedding", "[Shard(1)]"}}),
                 "the pins 'emb*' and 'embedding' give 'embedding' different layouts");
  check_conflict(
      pin({{"embedding", "[Replicate()]"}}, {.data = 4, .zero_stage = 3}),
      "zero_stage 3 splits weights along the axis 'axis0', but 'embedding' is pinned to copy there");
  check_conflict(pin({{"embedding", "[Shard(0)]"}}, {.tensor = 2}), "would divide an axis");
}

TEST_CASE("another batch is planned with the weights where they are") {
  Plan const plan =
      require_plan(follow({.data = 2, .sequence = 2, .tensor = 2, .zero_stage = 3, .micro_batch = 2}));
  for (bool const forward_only : {false, true}) {
    Plan const again =
        require_plan(replan(plan, make_decoder({.batch = 1, .layers = 2}), {.forward_only = forward_only}));
    CHECK(again.cluster == plan.cluster);
    CHECK(again.given_mesh == plan.given_mesh);
    CHECK((again.cost.time.optimizer == 0) == forward_only);
    for (GraphNode const& node : plan.graph.nodes()) {
      CHECK((!is_weight(node.role) || get_made(again, node.name) == get_made(plan, node.name)));
    }
  }
  CHECK(replan(plan, make_decoder({.width = 128})).error().node == "embedding");
}

TEST_CASE("weights are stored without blocks on request") {
  Plan const plan = require_plan(
      find_plan(make_packed_attention(512, 32, 32, 128), make_gpus({8}), {.stores_boxes = true}));
  for (std::size_t node = 0; node < plan.nodes.size(); ++node) {
    for (Placement const& placement : plan.nodes[node].layout.outputs[0].placements) {
      CHECK((!is_weight(plan.graph.nodes()[node].role) || placement.blocks.count == 1));
    }
  }
}

TEST_CASE("the search's limits") {
  Graph const graph = make_layer("f32[720720, 720720, 2]", LinearAttrs{2, false});
  SUBCASE("too many ways to divide the devices") {
    check_refused(find_plan(graph, make_gpus({720720})), "more than 1024 ways");
  }
  SUBCASE("too many ways to divide the batch") {
    planner::Scope const scope =
        require_value(planner::get_recipe_scope(graph, MicroBatcher{graph}, make_gpus({1}), {}, {}, false));
    std::vector<std::int64_t> const& counts = scope.ladders.at(0).micro_batches;
    CHECK(std::set(counts.begin(), counts.end()).size() == 32);
    CHECK(counts.front() == 1);
    CHECK(counts.back() == 720720);
  }
  SUBCASE("a sequence on six axes") {
    auto const get_most = [&](Recipe const& recipe) {
      planner::Scope const scope = require_value(planner::get_recipe_scope(
          graph, MicroBatcher{graph}, make_cluster(Mesh::filled(6, 2)), recipe, {}, false));
      std::int64_t most = 0;
      for (planner::Ladder const& ladder : scope.ladders) {
        most = std::max(most, ladder.family.count_devices(planner::AxisRole::SEQUENCE));
      }
      return most;
    };
    CHECK(get_most({}) == 1);
    CHECK(get_most({.sequence = 4}) == 4);
    CHECK(get_most({.data = 4, .tensor = 2}) == 8);
  }
  SUBCASE("pins") {
    check_conflict(follow({.pins = {{"ids", std::string(MAX_PIN_LAYOUT_BYTES + 1, ' ')}}}), "past the limit");
    check_conflict(follow({.pins = {{"layer*.up.weight", "[Shard(0), Shard(0)]"}}}), "only at the end");
  }
  SUBCASE("the longest names of axes") {
    Cluster cluster = make_gpus({2, 2, 1});
    cluster.mesh[0].name.assign(MAX_AXIS_NAME_BYTES, 'a');
    CHECK(find_plan(make_layer("f32[4, 4]", LinearAttrs{4, false}), cluster).has_value());
  }
}

TEST_CASE("with a loss, the other outputs get no gradient") {
  Network net;
  TensorId const logits = net.add(LinearAttrs{4096, false}, {net.input(whole("f32[4096, 8]"))});
  require_value(net.graph.add_output(logits, "logits"));
  require_value(net.graph.add_output(net.add(ReduceAttrs{ReduceOp::MEAN, {0, 1}}, {logits}), "loss"));
  auto const count_gradients = [](Plan const& plan, StepOptions const& options = {}) {
    std::vector<Action> const actions = require_value(get_step(plan, options)).actions;
    return std::count_if(actions.begin(), actions.end(),
                         [](Action const& action) { return action.kind == ActionKind::LOAD_GRADIENT; });
  };
  Plan const both = require_plan(find_plan(net.graph, make_gpus({2})));
  Plan const one = require_plan(find_plan(net.graph, make_gpus({2}), {.loss = "loss"}));
  CHECK(count_gradients(both) == 2);
  CHECK(count_gradients(one) == 1);
  CHECK(count_gradients(one, {.differentiated = {find_named(one, "logits"), find_named(one, "loss")}}) == 2);
  CHECK(one.peak_bytes() < both.peak_bytes());
  CHECK(one.lower_bound_seconds < both.lower_bound_seconds);
  CHECK(require_value(restore_plan(write_plan(one))) == one);
  check_conflict(find_plan(net.graph, make_gpus({2}), {.loss = "n1"}), "no output node 'n1'");
}

}  // namespace shardwise::test
