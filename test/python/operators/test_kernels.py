"""Every operator's tasks, put together, give what PyTorch gives on the whole."""

import os
import random

import pytest
import shardwise as sw
import torch
from kernel_cases import CASES, Case, attend, integers, normalise_and_track, positive, real, tied
from running import assert_near, get_shape, leave_pools_to_pytorch, list_layouts, run_tasks
from shardwise.torch.operators import job, to_torch_dtype
from shardwise.torch.operators.registry import MAKERS

LAYOUTS = max(int(os.environ.get("SHARDWISE_PROPERTY_CASES", 0)) // 10, 6)
each_case = pytest.mark.parametrize("case", CASES, ids=[case.name for case in CASES])


def evaluate(op, inputs):
    given = [sw.Tensor(get_shape(x), x.double().flatten().tolist()) for x in inputs]
    made = sw.evaluate(op, given)
    return [
        torch.tensor(y.values, dtype=torch.float64).view(y.shape.dims).to(to_torch_dtype(y.shape.dtype)) for y in made
    ]


def find_differences(op, inputs, place, seeds):
    def get_loss(index, step):
        moved = inputs[place].clone()
        moved.view(-1)[index] += step
        outputs = evaluate(op, [*inputs[:place], moved, *inputs[place + 1 :]])
        return sum((y * g).sum() for y, g in zip(outputs, seeds, strict=True) if g is not None)

    slopes = [(get_loss(index, 1e-6) - get_loss(index, -1e-6)) / 2e-6 for index in range(inputs[place].numel())]
    return torch.stack(slopes).view_as(inputs[place])


def find_truth(case, inputs):
    """The outputs, some gradients for them, and the inputs' gradients."""
    torch.default_generator.manual_seed(0)
    trains = [x.is_floating_point() and place not in case.fixed for place, x in enumerate(inputs)]
    leaves = [x.clone().requires_grad_(own) for x, own in zip(inputs, trains, strict=True)]
    outputs = case.oracle(*leaves) if case.oracle else evaluate(case.op, inputs)
    outputs = [outputs] if isinstance(outputs, torch.Tensor) else list(outputs)
    seeds = [
        torch.randn_like(y) if (y.requires_grad if case.oracle else y.is_floating_point()) else None for y in outputs
    ]
    if not any(trains) or all(g is None for g in seeds):
        return outputs, None, [None] * len(inputs)
    if not case.oracle:
        return (
            outputs,
            seeds,
            [find_differences(case.op, inputs, place, seeds) if own else None for place, own in enumerate(trains)],
        )
    loss = sum((y * g).sum() for y, g in zip(outputs, seeds, strict=True) if g is not None)
    found = iter(torch.autograd.grad(loss, [x for x in leaves if x.requires_grad], materialize_grads=True))
    return outputs, seeds, [next(found) if own else None for own in trains]


def choose_layouts(op, inputs, count, draws):
    """The whole first. Those with exchanges or halos are likelier than the many plain ones."""
    whole, *others = list_layouts(op, [get_shape(x) for x in inputs])

    def is_plain(layout):
        try:
            sw.get_output_shapes(op, *layout)
        except sw.ShapeError:
            return False
        return True

    others.sort(key=lambda layout: draws.random() * (3 if is_plain(layout) else 1))
    return [whole, *others[: count - 1]]


def transposed(x):
    order = list(reversed(range(x.dim())))
    return x.permute(order).contiguous().permute(order)


def compare(case, op, inputs, layout, truth, tolerance, wanted=None, arrange=lambda x: x):
    outputs, seeds, gradients = truth
    wanted = wanted or [gradient is not None for gradient in gradients]
    seeds = seeds and [
        g if g is None else g.to(to_torch_dtype(y.dtype))
        for g, y in zip(seeds, sw.get_output_shapes(op, *map(get_shape, inputs)), strict=True)
    ]
    note = f"on {'; '.join(map(str, layout))}, wanting {wanted}"
    try:
        made, found = run_tasks(op, layout, inputs, seeds, case.oracle, wanted, arrange=arrange)
        for got, true in zip([*made, *found], [*outputs, *gradients], strict=True):
            if got is not None:
                scale = float(true.detach().double().nan_to_num(0, 0, 0).abs().max()) + 1
                assert_near(got.double(), true.detach().double(), 0, tolerance * scale)
    except Exception as error:
        raise AssertionError(note) from error


@each_case
def test_tasks_make_the_whole(case, monkeypatch):
    draws, truth = random.Random(case.name), find_truth(case, case.inputs)
    trains = [place for place, gradient in enumerate(truth[2]) if gradient is not None]
    is_simple = case.op.type.startswith("element_")
    for turn, layout in enumerate(choose_layouts(case.op, case.inputs, 2 if is_simple else LAYOUTS, draws)):
        compare(case, case.op, case.inputs, layout, truth, 1e-7)
        # Once more with other strides, in many chunks, and with only one gradient, so that less is kept.
        with monkeypatch.context() as patch:
            patch.setattr(job, "CHUNK_ELEMENTS", 24)
            for only in trains if turn == 0 and trains else [draws.choice(trains or [None])]:
                compare(
                    case,
                    case.op,
                    case.inputs,
                    layout,
                    truth,
                    1e-7,
                    [place == only for place in range(len(layout))],
                    transposed,
                )


def cut_in_blocks(shape):
    """The same shards of each dimension of size 12, but of three blocks and in two levels."""
    return sw.parse_shape(str(shape).replace("12/4", "3*4/2/2"))


@pytest.mark.parametrize(
    "case",
    [
        Case(sw.SoftmaxAttrs(1), [real(2, 12)], lambda x: x.softmax(1)),
        Case(sw.CrossEntropyAttrs(), [real(5, 12), integers(0, 12, 5)], torch.nn.functional.cross_entropy),
        Case(sw.ReduceAttrs("max", (0, 1), False), [tied(2, 12)], lambda x: x.flatten().max(0)[0]),
        Case(sw.TopKAttrs(5, 0), [tied(12)], lambda x: [part[:5] for part in x.sort(descending=True, stable=True)]),
        Case(
            sw.AttentionAttrs(True), [real(1, 2, 12, 2) for _ in range(3)], lambda *reads: attend(*reads, causal=True)
        ),
        Case(
            sw.AttentionAttrs(True, window=3),
            [real(1, 2, 12, 2) for _ in range(3)],
            lambda *reads: attend(*reads, causal=True, window=3),
        ),
    ],
    ids=lambda case: case.name,
)
def test_positions_in_blocks(case):
    layouts = list_layouts(case.op, [get_shape(x) for x in case.inputs], (4,))
    blocked = [
        [cut_in_blocks(shape) for shape in layout] for layout in layouts if "12/4" in str(layout[0]) + str(layout[-1])
    ]
    assert blocked
    for layout in blocked:
        compare(case, case.op, case.inputs, layout, find_truth(case, case.inputs), 1e-7)


def takes_other_types(case):
    is_typed = case.op.type in ("cast", "input", "weight", "opaque")
    is_floating = any(x.is_floating_point() for x in case.inputs)
    return case.oracle and is_floating and not is_typed


@pytest.mark.parametrize("case", list(filter(takes_other_types, CASES)), ids=lambda case: case.name)
def test_narrow_types(case):
    for dtype in (torch.float32, torch.bfloat16, torch.float16):
        inputs = [x.to(dtype) if x.is_floating_point() else x for x in case.inputs]
        truth = find_truth(case, [x.double() if x.is_floating_point() else x for x in inputs])
        count = 1 if case.op.type.startswith("element_") else LAYOUTS // 3
        for layout in choose_layouts(case.op, inputs, count, random.Random(f"{case.name} {dtype}")):
            compare(case, case.op, inputs, layout, truth, 16 * torch.finfo(dtype).eps + 1e-5)


@pytest.mark.parametrize("case", [case for case in CASES if "pool" in case.op.type], ids=lambda case: case.name)
def test_pools_as_other_devices_run_them(case, monkeypatch):
    leave_pools_to_pytorch(monkeypatch)
    test_tasks_make_the_whole(case, monkeypatch)
    if takes_other_types(case):
        test_narrow_types(case)


@pytest.mark.parametrize(
    "case",
    [
        Case(
            sw.CrossEntropyAttrs(ignore_index=1, label_smoothing=0.1, output_dtype="f32"),
            [(real(7, 9) * 5).bfloat16(), integers(0, 9, 7)],
            lambda x, labels: torch.nn.functional.cross_entropy(x, labels, ignore_index=1, label_smoothing=0.1),
        ),
        Case(
            sw.BatchNormAttrs(True, momentum=0.2),
            [(real(6, 2, 5) + 20).bfloat16(), *(positive(2).float() for _ in range(4))],
            normalise_and_track,
            (3, 4),
        ),
    ],
    ids=lambda case: case.name,
)
def test_wide_results_of_narrow_inputs(case):
    truth = find_truth(case, [x.double() if x.is_floating_point() else x for x in case.inputs])
    for layout in list_layouts(case.op, [get_shape(x) for x in case.inputs], (1, 2)):
        compare(case, case.op, case.inputs, layout, truth, 0.02)
        torch.testing.assert_close(run_tasks(case.op, layout, case.inputs)[0][-1], truth[0][-1].float())


def test_every_operator_has_a_kernel_and_a_case():
    types = {op.type for op in sw.get_operator_prototypes()} - {"repartition", "combine", "replicate", "reduction"}
    assert set(MAKERS) == types
    assert {case.op.type for case in CASES} | {"dropout", "random"} == types
