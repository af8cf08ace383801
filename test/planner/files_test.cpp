#include <unordered_set>

#include <shardwise/planner/files.h>
#include <shardwise/planner/json.h>

#include "planner/random_plans.h"

namespace shardwise::test {
namespace {

/// As the first release wrote it. It must stay readable, so it is never regenerated.
Json read_sample(std::string const& name = "plan_version_1") {
  return require_value(parse_json(read_source_file("test/planner/" + name + ".json")));
}

Json& find_node(Json& plan, std::string const& name) {
  auto const found = std::find_if(plan["nodes"].begin(), plan["nodes"].end(),
                                  [&](Json const& node) { return node["name"] == name; });
  REQUIRE(found != plan["nodes"].end());
  return *found;
}

void check_invalid(Json const& plan, std::string const& node, std::string const& cause) {
  Planned<Plan> const result = require_value(read_plan(plan.dump()));
  REQUIRE(!result);
  CHECK(result.error().node.value_or("") == node);
  check_refused(result, cause);
}

}  // namespace

TEST_CASE("a stored plan of version 1 or 2 opens with its layouts") {
  for (Json const& stored :
       {read_sample(), read_sample("plan_version_1_uneven"), read_sample("plan_version_2")}) {
    Plan const plan = require_plan(require_value(read_plan(stored.dump())));
    Json const again = plan;
    for (auto const& field : stored.items()) {
      CHECK_MESSAGE(again.contains(field.key()), field.key());
    }
    CHECK(again["constants"] == stored["constants"]);
    CHECK(again["transfers"].size() == stored["transfers"].size());
    REQUIRE(again["nodes"].size() == stored["nodes"].size());
    for (std::size_t node = 0; node < plan.nodes.size(); ++node) {
      for (char const* const field : {"name", "inputs", "halo", "outputs", "input_placements", "covers"}) {
        CHECK(again["nodes"][node][field] == stored["nodes"][node][field]);
      }
    }
  }
}

TEST_CASE("a node's query asks for what it needs, and no more") {
  Placements const columns{Placement::shard(1)};
  Json plan = require_plan(
      price_plan(make_layer("f32[2, 9]", SoftmaxAttrs{1}), make_cluster({4}), Strategy(3, {columns})));
  CHECK(!find_node(plan, "x").contains("exchange"));
  CHECK(require_value(read_plan(plan.dump())).has_value());
  SUBCASE("an exchange") {
    find_node(plan, "y").erase("exchange");
    check_invalid(plan, "y", "exchange");
  }
  SUBCASE("any cut") {
    find_node(plan, "y").erase("any_cut");
    check_invalid(plan, "y", "empty");
  }
}

TEST_CASE("an input is spelt nested where the outputs depend on it") {
  Placements const length = Placements::filled(2, Placement::shard(2));
  Json plan = require_plan(price_plan(make_layer("f32[1, 1, 12]", Pool1DAttrs{.kernel = {3}, .stride = {1}}),
                                      make_cluster({2, 2}), Strategy(3, {length})));
  Json& pool = find_node(plan, "y");
  CHECK(pool["inputs"][0].get<ParallelTensorShape>() == parallel("f32[1, 1, 12/2/2]"));
  CHECK(pool["outputs"][0].get<ParallelTensorShape>() == parallel("f32[1, 1, 10/2/2]"));
  REQUIRE(plan["transfers"].size() == 1);
  Json const transfer = plan["transfers"][0];
  CHECK(transfer["from"] == find_node(plan, "x")["outputs"][0]);
  CHECK(transfer["to"] == pool["inputs"][0]);
  CHECK(transfer["collectives"].empty());
  CHECK(transfer["seconds"] == 0);
  CHECK(require_value(read_plan(plan.dump())).has_value());

  pool["inputs"][0] = "f32[1, 1, 12/4]";
  check_invalid(plan, "y", "but the mesh makes f32[1, 1, 10/2/2]");
}

TEST_CASE("a plan is read back as it was written") {
  Graph const graph =
      require_value(read_onnx(read_source_file("test/onnx/models/encoder_20.onnx"), {{{"batch", 2}}})).graph;
  Plan plan = require_plan(find_plan(graph, make_cluster({2, 1, 3})));
  Plan const again = require_plan(require_value(read_plan(write_plan(plan))));
  plan.lower_bound_seconds.reset();
  plan.data_parallel.reset();
  plan.baselines = {};
  CHECK(write_plan(again) == write_plan(plan));
}

TEST_CASE("a plan keeps how its constants are made") {
  Graph graph;
  TensorId const x = require_value(graph.add_input("x", whole("f32[2, 4096]")));
  StepId const range =
      require_value(graph.add_constant_step({ConstantKind::RANGE, whole("f32[4096]"), {1, 2}}));
  TensorId const odd = require_value(graph.add_constant_from("odd", range));
  require_value(graph.add_output(require_value(graph.add("y", ElementBinaryAttrs{}, {x, odd}))));
  Json stored = require_plan(find_plan(graph, make_cluster({2})));

  Plan const plan = require_plan(require_value(read_plan(stored.dump())));
  CHECK(require_value(evaluate_constant(plan.graph, odd)).values.at(4095) == 8191);

  stored["constant_recipes"]["steps"][0]["values"] = Json::array();
  check_invalid(stored, "", "constant_recipes.steps[0]");
}

TEST_CASE("a plan's file keeps its schedule and its whole graph") {
  Graph const graph = make_tangled_network();
  check_property("files", 10, [&] {
    Plan plan = draw_plan(graph);
    plan.given_mesh = plan.cluster.mesh;
    Plan const again = read_plan(write_plan(plan)).value().value();
    PROPERTY_REQUIRE(again.schedule == plan.schedule && again.cost == plan.cost && again.nodes == plan.nodes);
    PROPERTY_REQUIRE(again.graph == plan.graph && again.whole_graph == plan.whole_graph &&
                     again.given_mesh == plan.given_mesh);
  });
}

TEST_CASE("a plan's nodes must be those of a micro-batch of its whole graph") {
  Json plan = price_alone(make_layer("f32[4, 4]", LinearAttrs{4, false}), {.micro_batches = 2});
  SUBCASE("another count") {
    plan["schedule"]["micro_batches"] = 4;
    check_invalid(plan, "x", "not those of one of 4 micro-batches");
  }
  SUBCASE("a count that does not divide the batch") {
    plan["schedule"]["micro_batches"] = 3;
    CHECK(!require_value(read_plan(plan.dump())));
  }
  SUBCASE("no whole graph") {
    plan.erase("whole_graph");
    check_refused(read_plan(plan.dump()), "whole_graph");
  }
  SUBCASE("a given mesh of another size") {
    plan["given_mesh"] = write_json(make_cluster({2}).mesh);
    check_refused(read_plan(plan.dump()), "different numbers of devices");
  }
}

TEST_CASE("a plan's text may be laid out and escaped in any way") {
  Graph graph;
  TensorId const x = require_value(graph.add_input(R"(x", "}]\)", whole("f32[4, 4]")));
  require_value(graph.add_output(require_value(graph.add("{[y", LinearAttrs{4, false}, {x}))));
  Plan const plan = price_alone(graph, {.micro_batches = 2});
  Json json = plan;
  json["format_version"] = 3.0;
  std::string escaped = json.dump();
  for (std::size_t at = 0; (at = escaped.find("\"n", at)) != std::string::npos;) {
    escaped.replace(at + 1, 1, "\\u006e");
  }
  for (std::string const& text :
       {write_plan(plan), json.dump(1, '\t'), escaped, "\xEF\xBB\xBF" + json.dump()}) {
    CHECK(require_value(restore_plan(text)) == plan);
  }
}

TEST_CASE("a fault in a plan's syntax is placed as in any JSON") {
  std::string const valid =
      write_plan(price_alone(make_layer("f32[4, 4]", LinearAttrs{4, false}), {.micro_batches = 2}));
  std::string joined = valid;
  check_refused(read_plan(joined.erase(joined.find(",\n \"tensors\""), 1)), "unexpected string literal");
  check_property("faults", 60, [&] {
    std::string text = valid;
    std::size_t const at = text.find_first_of("[]{},\"", draw(0, std::ssize(text) - 3));
    text.replace(at, draw_from<std::size_t>({0, 1, text.size()}),
                 draw_from<std::string>({"", "x", ",", "]", "}", "\""}));
    note(text);
    if (Parsed<Json> const json = parse_json(text); !json) {
      Parsed<Planned<Plan>> const plan = read_plan(text);
      PROPERTY_REQUIRE(!plan && plan.error().message == json.error().message);
    }
  });
}

TEST_CASE("entries that share their text are each checked against their own node") {
  Network net;
  TensorId const x = net.add(LinearAttrs{4, false}, {net.input(whole("f32[4, 4]"))});
  Graph const graph = net.finish(net.add(LinearAttrs{4, false}, {x}));
  Placements const first{Placement::shard(0), Placement::copy()};
  Placements const second{Placement::copy(), Placement::shard(0)};
  Placements const copied = Placements::filled(2, Placement::copy());
  Json plan =
      require_plan(price_plan(graph, make_cluster({2, 2}),
                              {{copied}, {first}, {copied, copied}, {second}, {copied, copied}, {copied}}));
  REQUIRE(require_value(read_plan(plan.dump())).has_value());
  auto const repeat_first = [&](char const* list, std::vector<std::string> const& own) {
    Json entry = plan[list][0];
    for (std::string const& key : own) {
      entry[key] = plan[list][1][key];
    }
    plan[list][1] = entry;
  };
  SUBCASE("weights") {
    repeat_first("weights", {"name"});
    check_invalid(plan, "n3.weight", "dtensor says");
  }
  SUBCASE("transfers") {
    repeat_first("transfers", {"tensor", "consumer"});
    check_invalid(plan, "n3", "from_placements says");
  }
}

TEST_CASE("a plan is a value") {
  Graph const graph = make_layer("f32[4, 4]", LinearAttrs{4, false});
  Plan const plan = require_plan(find_plan(graph, make_cluster({2})));
  Plan const other = require_plan(find_plan(graph, make_cluster({4})));
  CHECK(Json(plan).get<Plan>() == plan);
  CHECK(std::unordered_set{plan, other, plan}.size() == 2);
  CHECK(std::unordered_set{plan.nodes[2], other.nodes[2], plan.nodes[2]}.size() == 2);
  CHECK(fmt::format("{}", plan).find("\ny: " + plan.nodes[2].split + "\n") != std::string::npos);
  CHECK(to_string(Baseline{0.5, 3}) == std::string{"{step_seconds=0.5, peak_bytes=3}"});

  Json edited = plan;
  edited["cluster"]["device"]["flops_per_second"] = 20;
  CHECK(!edited.get<Plan>().lower_bound_seconds);
}

TEST_CASE("weights are spelt as in DTensor and JAX") {
  Placements const copied{Placement::copy(), Placement::copy()};
  Placements const stored{Placement::copy(), Placement::shard(1)};
  Plan const plan =
      require_plan(price_plan(make_layer("f32[4, 4]", LinearAttrs{4, false}), make_cluster({2, 2}),
                              {{copied}, {stored}, {copied, copied}, {copied}}));
  Json const weight = require_value(parse_json(write_plan(plan)))["weights"][0];
  CHECK(weight["dtensor"] == "[Replicate(), Shard(1)]");
  CHECK(weight["jax"] == "P(None, 'axis1')");
  CHECK(weight["gradient_collectives"][0]["collective"] == "all_reduce");
}

TEST_CASE("an edited plan") {
  Json plan = read_sample();
  Json& conv = find_node(plan, "/3/Conv");
  SUBCASE("is priced again") {
    Json& weight = find_node(plan, "3.weight");
    weight["input_placements"] = {"[Shard(0)]"};
    weight["inputs"] = {"f32[128/8, 64, 3, 3]"};
    weight.erase("outputs");
    weight.erase("output_placements");
    check_invalid(plan, "3.weight", "shape must be f32[128/8, 64, 3, 3]");
    plan.erase("weights");
    check_invalid(plan, "/3/Conv", "no transfer brings '3.weight'");
    plan.erase("transfers");
    CHECK(require_plan(require_value(read_plan(plan.dump()))).cost.memory.weights ==
          plan["memory"]["weights"].get<double>() - 3.5 * 128 * 64 * 9);
  }
  SUBCASE("names the first of two invalid nodes") {
    conv["halo"] = false;
    plan["nodes"].back()["input_names"] = {"nothing"};
    check_invalid(plan, "/3/Conv", "needs a halo");
  }
  SUBCASE("placements that disagree with the degrees") {
    conv["input_placements"][0] = "[Replicate()]";
    check_invalid(plan, "/3/Conv", "input_placements[0] makes it");
  }
  SUBCASE("wrong outputs") {
    conv["outputs"][0]["discard_copy_degree"] = 2;
    check_invalid(plan, "/3/Conv", "outputs are not what the operator makes");
  }
  SUBCASE("a tensor that is made later") {
    conv["input_names"][0] = conv["output_names"][0];
    check_invalid(plan, "/3/Conv", "no earlier node makes");
  }
  SUBCASE("a weight passed off as an operator") {
    find_node(plan, "3.weight")["role"] = "operator";
    check_invalid(plan, "3.weight", "no earlier node makes");
  }
  SUBCASE("a transfer too many") {
    plan["transfers"].push_back(plan["transfers"][0]);
    check_invalid(plan, plan["transfers"][0]["consumer"], "needs no transfer");
  }
  SUBCASE("no nodes") {
    plan["nodes"] = Json::array();
    check_invalid(plan, "", "no output");
  }
  SUBCASE("smaller devices") {
    double const peak = require_plan(require_value(read_plan(plan.dump()))).cost.memory.total();
    plan["cluster"]["device"]["memory_bytes"] = 1000;
    CHECK(require_value(read_plan(plan.dump())).error().least_bytes == peak);
  }
  SUBCASE("a misspelt field") {
    conv["hallo"] = true;
    check_refused(read_plan(plan.dump()), R"(]: unknown field "hallo"; the fields are name,)");
  }
  SUBCASE("another version") {
    check_refused(read_plan(R"({"format_version": 4, "layers": []})"),
                  "format_version 4, but this release reads only versions 1 to 3");
    check_refused(read_plan("[]"), "no format_version");
  }
}

TEST_CASE("an edit to the transfers or the weights must agree with the nodes") {
  Placements const by_first{Placement::shard(0), Placement::copy()};
  Placements const by_second{Placement::copy(), Placement::shard(0)};
  Placements const copied{Placement::copy(), Placement::copy()};
  Cluster cluster = make_cluster({2, 2});
  cluster.mesh[1].bytes_per_second = cluster.mesh[0].bytes_per_second;
  Json const valid = require_value(parse_json(
      write_plan(require_plan(price_plan(make_layer("f32[4, 4]", LinearAttrs{4, false}), cluster,
                                         {{by_second}, {by_first}, {by_first, copied}, {by_first}})))));
  auto const check_edit = [&](std::string const& pointer, Json const& value, std::string const& node,
                              std::string const& cause) {
    CAPTURE(pointer);
    Json edited = valid;
    edited[Json::json_pointer{pointer}] = value;
    check_invalid(edited, node, cause);
  };
  // The input's transfer is a permutation, and the weight's a gather.
  check_edit("/transfers/0/to_placements", "[Replicate(), Shard(0)]", "y",
             "to_placements says [copy, shard(0)]");
  check_edit("/transfers/0/from_placements", "[", "y", "from_placements: ");
  check_edit("/transfers/0/collectives/0/axes", Json::array({1}), "y", "this permute does not turn");
  check_edit("/transfers/0/gradient_collectives", valid["transfers"][0]["collectives"], "y", "no gradient");
  check_edit("/transfers/1/collectives", Json::array(), "y",
             "collectives end in [shard(0), copy], not in [copy, copy]");
  check_edit("/transfers/1/collectives/0/collective", "all_reduce", "y", "this all_reduce does not turn");
  check_edit("/transfers/1/collectives/0/collective", "permute", "y", "this permute does not turn");
  check_edit("/transfers/1/collectives/0/axes", Json::array({1}), "y", "this all_gather does not turn");
  check_edit("/transfers/1/collectives/0/after", Json::array(), "y", "this all_gather does not turn");
  check_edit("/transfers/1/gradient_collectives", Json::array(), "y", "gradient_collectives end in");
  check_edit("/transfers/0/collectives", Json(33, valid["transfers"][0]["collectives"][0]), "y",
             "limit of 32");
  check_edit("/weights/0/dtensor", "[Replicate(), Shard(0)]", "y.weight", "dtensor says");
  check_edit("/weights/0/jax", "P('axis1')", "y.weight", "jax says");
  check_edit("/weights/0/trains", false, "y.weight", "trains must be true");
  check_edit("/weights/0/gradient_collectives", Json::array(), "y.weight", "gradient_collectives end in");
  check_edit("/weights", Json::array(), "y.weight", "not among the weights");
  check_edit("/weights/1", valid["weights"][0], "y.weight", "an entry too many");
  check_edit("/weights/1/name", "nothing", "nothing", "an entry too many");
}

TEST_CASE("a plan's collectives stay valid when its links change") {
  check_property("collectives", 200, [] {
    Cluster cluster = make_cluster(draw_from<Mesh>({{6}, {2, 2}, {3, 1, 2}, {2, 2, 2}, {4, 2, 2}}));
    cluster.mesh[0].name = "it's\n\\";
    Graph graph;
    TensorId x = require_value(graph.add_weight("w", {{draw(1, 16), 16}, DataType::F16}));
    x = require_value(graph.add("a", NoopAttrs{}, {x}));
    require_value(graph.add_output(require_value(graph.add("b", NoopAttrs{}, {x}))));
    Strategy const strategy = draw_strategy(graph, get_mesh(cluster));
    Plan plan = price_plan(graph, cluster, strategy).value();
    for (ClusterAxis& axis : plan.cluster.mesh) {
      axis.bytes_per_second = draw_from({1.0, 1e3, 1e6});
    }
    Planned<Plan> const again = read_plan(write_plan(plan)).value();
    if (!again) {
      fail_case(again.error().message);
    }
    PROPERTY_REQUIRE(again->step_seconds() == price_plan(graph, plan.cluster, strategy)->step_seconds());
  });
}

TEST_CASE("absurd clusters are refused by field") {
  Json const valid = write_json(make_cluster({2, 4}));
  CHECK(require_value(read_cluster(valid.dump())) == make_cluster({2, 4}));
  auto const check_edit = [&](std::string const& pointer, Json const& value, std::string const& cause) {
    Json edited = valid;
    edited[Json::json_pointer{pointer}] = value;
    check_refused(read_cluster(edited.dump()), cause);
  };
  check_edit("/mesh", Json::array(), "1 to 6 axes");
  check_edit("/mesh/1/size", 0, "mesh[1].size");
  check_edit("/mesh/1/size", 2.5, "mesh[1].size");
  check_edit("/mesh/1/size", INT64_MAX, "mesh[1].size");
  check_edit("/mesh/1/size", MAX_CLUSTER_DEVICES, "the product");
  check_edit("/mesh/1/name", "axis0", "mesh[1].name");
  check_edit("/mesh/1/name", std::string(MAX_AXIS_NAME_BYTES + 1, 'a'), "mesh[1].name's length");
  check_edit("/device/convolution_efficiency", 0, "device.convolution_efficiency");
  check_edit("/mesh/0/bytes_per_second", 1e-300, "mesh[0].bytes_per_second");
  check_edit("/mesh/0/latency_seconds", -1, "mesh[0].latency_seconds");
  check_edit("/device/flops_per_second", "inf", "device.flops_per_second");
  check_edit("/device/memory_bytes", -1, "device.memory_bytes");
  check_edit("/device/reserved_bytes", 1 << 30, "device.reserved_bytes");
  check_edit("/device/f16_flops_per_second", 0, "device.f16_flops_per_second");
  check_edit("/device/link_efficiency", 0, "device.link_efficiency");
  check_edit("/device/overlap", 1.5, "device.overlap");
  check_edit("/device", "h200", "there are a100_40g, a100_80g, h100_80g");
  check_edit("/device", {{"like", "h100_80g"}, {"memory", 1}}, "memory");
  check_edit("/machines", 2, "either a mesh or a number of machines");
  check_refused(read_cluster(R"({"machines": 0, "device": "h100_80g"})"), "0 machines of 8");
  check_refused(read_cluster(Json{{"machines", 2}, {"device", valid["device"]}}.dump()), "so give a mesh");
  check_refused(read_cluster("3"), "an object");
}

TEST_CASE("a cluster of built-in devices") {
  Cluster wanted = require_value(shardwise::make_cluster("h100_80g", 4));
  CHECK(get_mesh(wanted) == Mesh{4, 8});
  CHECK(require_value(read_cluster(R"({"machines": 4, "device": "h100_80g"})")) == wanted);
  CHECK(require_value(read_cluster(write_json(wanted).dump())) == wanted);

  wanted.mesh = make_cluster({2}).mesh;
  wanted.device.memory_bytes = 96'000'000'000;
  Json const changed{{"mesh", write_json(wanted.mesh)},
                     {"device", {{"like", "h100_80g"}, {"memory_bytes", 96e9}}}};
  CHECK(require_value(read_cluster(changed.dump())) == wanted);
  for (std::string const& name : get_device_names()) {
    CHECK(validate(require_value(shardwise::make_cluster(name, 1, 4))).has_value());
  }
}

TEST_CASE("a plan's devices are the given ones, with the slowest links outermost") {
  Plan plan{.cluster = make_cluster({3, 2})};
  CHECK(get_rank(plan, 3) == 3);
  plan.given_mesh = {plan.cluster.mesh[1], plan.cluster.mesh[0]};
  std::vector<std::int64_t> ranks(6);
  std::generate(ranks.begin(), ranks.end(), [&, device = 0]() mutable { return get_rank(plan, device++); });
  CHECK(ranks == std::vector<std::int64_t>{0, 3, 1, 4, 2, 5});
}

}  // namespace shardwise::test
