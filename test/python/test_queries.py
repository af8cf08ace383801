"""The query API, meshes, the check by execution and lowering."""

import json
import pickle

import pytest
import shardwise as sw

POOL = sw.Pool2DAttrs(pool_type="max", kernel=3, stride=2, padding=1)
LINEAR = sw.LinearAttrs(out_channels=6, use_bias=False)
BY_ROWS = sw.parse_shape("f32[2, 3, 8/2, 8]")
SHARD, COPY, SUM = sw.Placement.shard, sw.Placement.copy(), sw.Placement.sum()


def test_inputs_go_in_every_form():
    x, w = "f32[8, 4/2]", "f32[6, 4/2]"
    shapes = [sw.parse_shape(x), sw.parse_shape(w)]
    for inputs in (shapes, [shapes], [x, w], [(x, shapes[1])], [x]):
        assert str(sw.get_output_shape(LINEAR, *inputs)) == "f32[8, 6] sum=2"


def test_whole_inputs_give_whole_outputs():
    x = sw.TensorShape((8, 4), "f32")
    assert sw.get_output_shape(LINEAR, x) == sw.TensorShape((8, 6), "f32")
    assert sw.get_weight_shapes(LINEAR, [x]) == (sw.TensorShape((6, 4), "f32"),)
    assert sw.get_output_shapes(LINEAR, x, sw.parse_shape("f32[6, 4]")) == (sw.parse_shape("f32[8, 6]"),)


@pytest.mark.parametrize(
    ("op", "shape", "allowance", "output"),
    [
        (POOL, "f32[2, 3, 8/2, 8]", "halo", "f32[2, 3, 4/2, 4]"),
        (sw.SoftmaxAttrs(dim=1), "f32[2, 8/2]", "exchange", "f32[2, 8/2]"),
        (sw.SoftmaxAttrs(dim=1), "f32[9/4, 8]", "any_cut", "f32[9/4, 8]"),
    ],
)
@pytest.mark.parametrize("spell", [sw.parse_shape, str], ids=["quick", "general"])
def test_each_allowance_lifts_its_own_refusal(op, shape, allowance, output, spell):
    others = {name: name != allowance for name in ("halo", "exchange", "any_cut")}
    with pytest.raises(sw.ShapeError) as caught:
        sw.get_output_shape(op, spell(shape), **others)
    assert caught.value.way_out == sw.Allowances(**{allowance: True})
    assert sw.try_output_shape(op, spell(shape), **others) == caught.value.refusal
    for query in (sw.get_output_shape, sw.try_output_shape):
        assert str(query(op, spell(shape), **{allowance: True})) == output


def test_the_quick_path_leaves_other_calls_to_the_general_one():
    with_indices = POOL.replace(return_indices=True)
    assert sw.get_output_shape(with_indices, BY_ROWS, halo=True, index=1).dtype == "i64"
    assert str(sw.get_output_shape(sw.ConcatAttrs(dim=0), *[sw.parse_shape("f32[1]")] * 20)) == "f32[20]"
    for call in (
        lambda: sw.get_output_shape(),
        lambda: sw.get_output_shape(POOL, BY_ROWS, hallo=True),
        lambda: sw.get_output_shape(POOL, BY_ROWS, halo="yes"),
        lambda: sw.get_output_shape(BY_ROWS, POOL),
        lambda: sw.get_output_shape(POOL, sw.ParallelTensorShape.__new__(sw.ParallelTensorShape)),
    ):
        with pytest.raises(TypeError):
            call()


def test_a_refusal_carries_its_facts_through_a_pickle():
    with pytest.raises(ValueError, match="needs a halo") as caught:
        sw.get_output_shape(POOL, BY_ROWS)
    for error in (caught.value, pickle.loads(pickle.dumps(caught.value))):
        assert isinstance(error, sw.ShapeError) and isinstance(error, sw.Error)
        assert (error.code, error.op, error.operand, error.dim, error.subject) == (
            "needs_halo",
            "pool_2d",
            0,
            2,
            "height",
        )
        assert error.message == error.refusal.message == str(error)
    assert set(sw.Refusal.__match_args__) <= set(dir(caught.value))


def test_unreadable_text_is_no_refusal():
    with pytest.raises(sw.Error, match=r"inputs\[1\]: .*column") as caught:
        sw.get_output_shape(LINEAR, "f32[8, 4]", "f32[6, 4")
    assert caught.value.code == "unreadable" and not isinstance(caught.value, sw.ShapeError)


def test_a_task_reads_its_halo():
    task = sw.get_task(POOL, BY_ROWS, 1, halo=True)
    assert task == sw.get_tasks(POOL, [BY_ROWS], halo=True)[1]
    assert (task.inputs[0].box[2], task.reads[0][2], task.outputs[0].box[2]) == ((4, 8), (3, 8), (2, 4))
    assert task.local_op.padding == ((0, 0), (1, 1)) and not task.is_idle
    (transfer,) = sw.get_halo_plan(POOL, BY_ROWS).transfers
    assert (transfer.from_, transfer.to, transfer.box[2], transfer.bytes) == (0, 1, (3, 4), 2 * 3 * 8 * 4)
    assert [phase.kind for phase in sw.get_phases(POOL, BY_ROWS, halo=True).forward] == ["halo", "finish"]
    assert sw.describe_split(POOL, BY_ROWS, halo=True) == "height/2"


def test_a_products_gradient_reads_the_other_factor():
    signature = sw.get_signature(LINEAR, "f32[8, 4]")
    assert signature.input_count == 2 and signature.input_at(1).axes[0].size == 6
    assert sw.get_backward_reads(signature, {1}) == sw.BackwardReads(inputs=[0], outputs=False, preactivation=False)


def test_each_device_runs_the_task_of_its_own_pieces():
    layouts = sw.get_valid_layouts(POOL, "f32[2, 3, 8, 8]", (2, 2), halo=True)
    assert any(sw.get_task_devices(layout) != (0, 1, 2, 3) for layout in layouts)
    for layout in layouts:
        assert sw.find_layout(POOL, layout.inputs, halo=True) == layout
        assert bool(sw.get_layout_halo_plan(POOL, layout).transfers) == layout.grid.needs_halo
        for device in range(4):
            assert sw.get_task_devices(layout)[sw.get_device_task(layout, device)] == device
            task = sw.get_layout_task(POOL, layout, device)
            assert task.inputs[0].box == sw.get_device_piece(layout.inputs[0], device).box


def test_layouts_are_visited_in_order_and_past_the_limit_of_a_list():
    seen = []
    sw.for_each_valid_layout(POOL, "f32[2, 3, 8, 8]", (2, 2), seen.append, halo=True)
    assert tuple(seen) == sw.get_valid_layouts(POOL, "f32[2, 3, 8, 8]", (2, 2), halo=True)

    def stop(layout):
        raise StopIteration(layout)

    attention = sw.MultiHeadAttentionAttrs(embed_dim=4096, num_heads=64, use_bias=True)
    with pytest.raises(StopIteration) as stopped:
        sw.for_each_valid_layout(attention, ["f32[64, 64, 4096]"] * 3, [2] * 6, stop)
    assert stopped.value.value.inputs[0].mesh == (2,) * 6


def test_an_exchange_joins_the_devices_along_its_axis():
    softmax = sw.SoftmaxAttrs(dim=1)
    layout = sw.find_layout(softmax, sw.MeshLayout("f32[4, 8]", (2, 2), [SHARD(1), SHARD(0)]), exchange=True)
    groups = [sw.get_group_devices(layout, sw.get_layout_task(softmax, layout, d).exchanges[0]) for d in range(4)]
    assert groups == [(0, 2), (1, 3), (0, 2), (1, 3)]


def test_layouts_reshard_and_convert():
    partial = sw.MeshLayout("f32[8, 4]", [4], [SUM])
    sharded = partial.replace(placements=[SHARD(0)])
    assert [step.collective for step in sw.get_reshard_plan(partial, sharded).steps] == ["reduce_scatter"]
    assert sw.get_gradient_layout(partial).placements == (COPY,)
    assert sw.parse_dtensor_placements(sw.to_dtensor_placements(sharded), "f32[8, 4]", [4]) == sharded
    assert sw.to_partition_spec(sharded, ["data"]) == "P('data', None)"
    assert sw.simplify(sw.MeshLayout("f32[8]", [1], [SHARD(0)])).placements == (COPY,)
    assert str(sw.simplify(sw.parse_shape("f32[12/2/2]"))) == "f32[12/4]"


LAYOUT = sw.get_valid_layouts(POOL, "f32[2, 3, 8, 8]", [2])[0]


@pytest.mark.parametrize(
    "call",
    [
        lambda: sw.MeshLayout("f32[4]", [2], [SHARD(3)]),
        lambda: sw.MeshLayout("f32[4]", [0], [COPY]),
        lambda: sw.ParallelTensorShape([(4, 0)], "f32"),
        lambda: sw.Blocks(0),
        lambda: sw.get_device_piece(LAYOUT.inputs[0], 2),
        lambda: sw.get_layout_task(POOL, LAYOUT, -1),
        lambda: sw.get_layout_task(LINEAR, LAYOUT, 0),
        lambda: sw.get_task(POOL, "f32[2, 3, 8, 8]", 1),
        lambda: sw.get_local_shapes(sw.get_signature(LINEAR, "f32[8, 4]"), sw.get_layout_task(POOL, LAYOUT, 0)),
        lambda: sw.get_cut_order([sw.Placement("shard", 0, overtakes=3)], 0),
        lambda: sw.get_source_position("linear", 4, 0, 0),
        lambda: sw.get_mapped_range("adaptive", 4, 2, (0, 3)),
        lambda: sw.get_workspace(POOL, sw.KernelCall([], [])),
        lambda: sw.select([(0, 4), (0, 4)], [(0, 2)]),
        lambda: sw.evaluate(POOL, sw.Tensor("f32[1, 1, 4, 4]", [1.0])),
    ],
)
def test_what_cpp_takes_for_granted_is_checked(call):
    with pytest.raises(sw.Error):
        call()


def test_verify_runs_the_pieces():
    verification = sw.verify(POOL, BY_ROWS, halo=True, gradients=True)
    assert verification.matches and verification.tasks == 2
    with pytest.raises(sw.ShapeError, match="halo"):
        sw.verify(POOL, BY_ROWS)
    (output,) = sw.evaluate(sw.Pool1DAttrs("avg", 2, 2), sw.Tensor("f32[1, 1, 4]", [1, 3, 5, 9]))
    assert output.values == (2, 7)


def test_a_target_goes_by_name_file_or_dictionary(tmp_path):
    tosa = sw.get_built_in_target("tosa")
    (tmp_path / "target.json").write_text(tosa.to_json())
    lowering = sw.lower("tosa", POOL, "f32[2, 3, 8, 8]")
    assert lowering.overall.verdict == "rewritten"
    assert [step.type for step in lowering.overall.steps] == ["transpose", "pool_2d", "transpose"]
    assert "tosa.max_pool2d" in sw.emit_mlir(tosa.mlir_dialect, lowering)
    for target in (tmp_path / "target.json", json.loads(tosa.to_json()), pickle.loads(pickle.dumps(tosa))):
        assert sw.lower(target, POOL, "f32[2, 3, 8, 8]") == lowering


def test_parallelizations_are_a_lazy_sequence():
    attention = sw.MultiHeadAttentionAttrs(embed_dim=4096, num_heads=32, use_bias=True)
    inputs = ["bf16[4096, 512, 4096]"] * 3
    ways = sw.get_valid_parallelizations(attention, inputs, 65536)
    assert len(ways) > 10**6
    assert ways[-1].grid.copies == 65536
    with pytest.raises(IndexError):
        ways[len(ways)]
    chosen = sw.get_valid_parallelizations(attention, inputs, 65536, only="batch heads")
    assert [str(way.inputs[0]) for way in chosen] == [
        "bf16[4096/4096, 512, 4096] copy=16",
        "bf16[4096/2048, 512, 4096] copy=32",
    ]
    assert ways[:1] == chosen[:1]
    with pytest.raises(sw.Error, match="batch, heads"):
        sw.get_valid_parallelizations(attention, inputs, 2, only="head")


def test_reports_are_the_commands():
    query = sw.Query(POOL, BY_ROWS, halo=True)
    assert len(json.loads(sw.report_inference(query, "json", tasks=True))["tasks"]) == 2
    assert "height/2" in sw.report_options(query, 2)
    assert "tosa" in sw.report_targets(query, ["tosa", "onnx"])
    assert "<svg" in sw.draw_queries(query)
