"""Clusters, the search, plans and their reports."""

import _thread
import functools
import html
import itertools
import json
import pickle
import signal
import time

import pytest
import shardwise as sw
from small_models import make_perceptron

CLUSTER = {
    "mesh": [{"name": "gpu", "size": 2, "bytes_per_second": 1e10, "latency_seconds": 0}],
    "device": {"flops_per_second": 1e9, "memory_bytes_per_second": 1e12, "memory_bytes": 1e9},
}


def list_stored(plan):
    nodes = zip(plan.graph.nodes, plan.nodes, strict=True)
    return [planned.layout.outputs[0].placements for node, planned in nodes if node.role == "weight"]


@pytest.fixture(scope="module")
def plan():
    return sw.find_plan(make_perceptron(batch=64), CLUSTER)


def test_a_cluster_goes_in_as_a_dictionary_a_path_or_an_object(tmp_path):
    cluster = sw.Cluster(**CLUSTER)
    path = tmp_path / "cluster.json"
    path.write_text(cluster.to_json())
    for given in (CLUSTER, path, str(path), cluster, {"mesh": cluster.mesh, "device": cluster.device}):
        assert sw.get_links(given) == (sw.Link(1e10, 0),)
    assert sw.Cluster.from_json(cluster.to_json()) == pickle.loads(pickle.dumps(cluster)) == cluster
    with pytest.raises(FileNotFoundError):
        sw.get_mesh(tmp_path / "missing.json")
    with pytest.raises(sw.Error, match="size"):
        cluster.replace(mesh=cluster.mesh[0].replace(size=0))


def test_a_device_goes_by_name():
    cluster = sw.make_cluster("h100_80g", 2)
    assert sw.get_mesh({"device": "h100_80g", "machines": 2}) == sw.get_mesh(cluster) == (2, 8)
    assert cluster.replace(device="h100_80g") == sw.Cluster.from_json(cluster.to_json()) == cluster
    larger = cluster.replace(device={"like": "h100_80g", "memory_bytes": 96e9})
    assert larger.device == cluster.device.replace(memory_bytes=96 * 10**9)


def test_a_plan_survives_json_and_pickling(plan):
    assert plan.step_seconds == plan.cost.time.total > 0 and plan.lower_bound_seconds is not None
    for same in (sw.Plan.from_json(plan.to_json()), pickle.loads(pickle.dumps(plan))):
        assert same == plan and hash(same) == hash(plan)
    assert json.loads(plan.to_json())["peak_bytes"] == plan.peak_bytes
    with pytest.raises(sw.Error) as caught:
        sw.Plan.from_json("[]")
    assert caught.value.code == "unreadable"


def test_a_plan_survives_json_when_a_constant_is_read_before_a_weight():
    builder = sw.GraphBuilder()
    x, table = builder.add_input("x", "f32[4, 4]"), builder.add_weight("table", "f32[4, 4]")
    rows = builder.apply(sw.EmbeddingAttrs(num_entries=4, out_channels=4), [builder.make_range(4, "i64"), table])
    builder.add_output(sw.apply_binary(builder, "mul", rows, x))
    plan = sw.find_plan(builder.finish(), CLUSTER)
    assert sw.Plan.from_json(plan.to_json()) == plan


def test_a_plans_strategy_has_its_price(plan):
    priced = sw.price_plan(sw.get_whole_graph(plan), plan.cluster, sw.get_strategy(plan), plan.schedule)
    assert priced.cost == plan.cost


def test_an_invalid_strategy_names_its_node(plan):
    strategy = list(sw.get_strategy(plan))
    place = [node.name for node in plan.graph.nodes].index("layers.0.weight")
    strategy[place] = [sw.Placement.shard(5)]
    with pytest.raises(sw.Error) as caught:
        sw.price_plan(sw.get_whole_graph(plan), plan.cluster, strategy, plan.schedule)
    assert caught.value.node == "layers.0.weight"


def test_what_does_not_fit_says_what_would():
    with pytest.raises(sw.Error) as caught:
        sw.find_plan(make_perceptron(), CLUSTER | {"device": CLUSTER["device"] | {"memory_bytes": 100}})
    assert caught.value.code == "does_not_fit" and caught.value.least_bytes > 100


def test_a_step_runs_each_operator_both_ways(plan):
    def list_nodes(kind, options=()):
        return [action.node for action in sw.get_step(plan, options).actions if action.kind == kind]

    operators = [place for place, node in enumerate(plan.graph.nodes) if node.role == "operator"]
    assert list_nodes("forward") == operators == list_nodes("backward")[::-1]
    assert list_nodes("backward", sw.StepOptions(forward_only=True)) == []
    assert len(sw.describe_step(plan).splitlines()) == len(sw.get_step(plan).actions)
    assert sorted(sw.get_rank(plan, device) for device in range(2)) == [0, 1]


def test_a_recipe_restricts_the_search(tmp_path):
    recipe = sw.Recipe(pins={"layers.*": "[Shard(1)]"}, recompute="none")
    assert pickle.loads(pickle.dumps(recipe)) == recipe and hash(recipe.replace()) == hash(recipe)
    (tmp_path / "recipe.json").write_text(recipe.to_json())
    for given in (recipe, tmp_path / "recipe.json", {"pins": {"layers.*": "[Shard(1)]"}}):
        pinned = sw.find_plan(make_perceptron(), CLUSTER, given, optimizer="sgd", finds_baselines=False)
        assert list_stored(pinned) == [(sw.Placement.shard(1),)] * 2 and pinned.schedule.optimizer == "sgd"
    shorter = sw.replan(pinned, make_perceptron(batch=3), forward_only=True)
    assert list_stored(shorter) == list_stored(pinned) and shorter.schedule.forward_only
    with pytest.raises(sw.Error, match="zero_stage"):
        sw.Recipe(zero_stage=4)


def test_a_plan_reports_itself(plan):
    assert str(plan) == plan.summary() and "2 devices" in plan.summary()
    assert repr(plan).startswith(f"<Plan of {len(plan.nodes)} nodes on 2 devices")
    page = plan.to_html("<mine>")
    assert "<mine>" in html.unescape(page) and "<mine>" not in page
    assert plan._repr_html_().count("<") == 2 and plan.to_html() in html.unescape(plan._repr_html_())


def test_an_exception_from_the_callback_ends_the_search():
    def stop(progress):
        raise LookupError(progress)

    with pytest.raises(LookupError) as caught:
        sw.find_plan(make_perceptron(), CLUSTER, on_progress=stop)
    assert isinstance(caught.value.args[0], sw.SearchProgress)


def test_ctrl_c_ends_the_search():
    # The first report waits until the search is due to look for signals, and then marks one as pending. Later ones
    # are counted. None runs Python code, which would handle the signal itself.
    later = itertools.count()
    first = zip(map(time.sleep, [0.1]), map(_thread.interrupt_main, [signal.SIGINT]), strict=True)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            sw.find_plan(make_perceptron(), CLUSTER, on_progress=functools.partial(next, itertools.chain(first, later)))
    finally:
        signal.signal(signal.SIGINT, previous)
    assert next(later) == 0
