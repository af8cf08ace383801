"""Random valid plans compute what one device does, with the plan's collectives and within its memory."""

import collections
import copy
import math
import os
import random
import weakref
from unittest import mock

import pytest
import shardwise as sw
import shardwise.torch as swt
import torch
import trained_models as models
from random_plans import draw_plan
from shardwise.torch.capture import capture
from shardwise.torch.runtime.dtensors import get_local
from shardwise.torch.runtime.transfers import _AllReduce
from shardwise.torch.runtime.world import World
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

CASES = int(os.environ.get("SHARDWISE_PROPERTY_CASES", 2))
SEED = int(os.environ.get("SHARDWISE_PROPERTY_SEED", 0))


def draw_plans(build, mesh, seeds=range(SEED, SEED + CASES), **sizes):
    """By their seeds."""
    graph = capture(*models.make(build, **sizes)).graph
    return {seed: draw_plan(random.Random(seed), graph, models.make_cluster(*mesh)) for seed in seeds}


def list_cases(build, plans, **sizes):
    """(parallel model, one device's, inputs)"""
    model, inputs = models.make(build, **sizes)
    for seed, plan in plans.items():
        print(f"seed {seed}")
        yield swt.parallelize(copy.deepcopy(model), plan), copy.deepcopy(model), inputs


def check_values(build, plans):
    for many, one, inputs in list_cases(build, plans):
        models.assert_same_step(many, one, inputs)
        # The second adds to the first's gradients.
        models.assert_same_step(many, one, inputs)
        for model in (many, one):
            model.zero_grad()
            (3 * model(*inputs)).backward()
        models.assert_same_gradients(many, one)
        models.assert_same_state(many, one)


@pytest.mark.parametrize("mesh", [(3,), (2, 2)], ids=str)
@pytest.mark.parametrize("build", [models.perceptron, models.language, models.segmenter, models.residual])
def test_loss_gradients_and_buffers_are_one_devices(ranks, build, mesh):
    ranks(math.prod(mesh))(check_values, build, draw_plans(build, mesh))


def check_large_gradients(build):
    with mock.patch.object(_AllReduce, "LARGE_ON_HOST", 20):
        one, inputs = models.make(build)
        many = models.spread(one, inputs, {"data": 2, "zero_stage": 0})
        for _ in range(2):
            models.assert_same_step(many, one, inputs)


@pytest.mark.parametrize("build", [models.language, models.residual])
def test_large_gradients_are_reduced_in_place_unless_they_are_shared(ranks, build):
    ranks(2)(check_large_gradients, build)


class Traffic(TorchDispatchMode):
    """The collectives that reach the backend, each with the bytes that a ring would send for it."""

    def __init__(self):
        super().__init__()
        self.calls = collections.Counter()

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if func.namespace == "c10d":
            first, *rest = (leaf for leaf in tree_leaves(args) if isinstance(leaf, torch.Tensor))
            group = torch.distributed.ProcessGroup.unbox(args[1 + len(rest)])
            count, name = group.size(), func.__name__
            if group.group_name == World.get(torch.device("cpu"))._control.group.group_name:
                self.calls["agreement", 0] += 1
            elif "allreduce" in name:
                self.calls["all_reduce", 2 * (count - 1) * first.nbytes // count] += 1
            elif "allgather" in name:
                self.calls["all_gather", (count - 1) * rest[0].nbytes] += 1
            elif "reduce_scatter" in name:
                self.calls["reduce_scatter", (count - 1) * first.nbytes] += 1
            else:
                self.calls["all_to_all", (sum(args[4]) - args[4][group.rank()]) * first.itemsize] += 1
        return func(*args, **(kwargs or {}))


def list_planned_traffic(plan, device):
    step, calls = sw.get_step(plan), collections.Counter({("agreement", 0): 1})
    for action in step.actions:
        times = step.micro_batches if action.occasion == "every" else 1
        if action.kind == "start_transfer":
            for steps in zip(
                *(step.moves[move].plan.steps for move in step.transfers[action.transfer].moves), strict=True
            ):
                if steps[0].bytes:
                    calls[steps[0].collective, sum(each.bytes for each in steps)] += times
        elif action.kind in ("forward", "backward", "halo", "halo_backward"):
            op, layout = plan.graph.nodes[action.node].op, plan.nodes[action.node].layout
            if action.kind.startswith("halo"):
                end, task = "from_" if action.kind == "halo" else "to", sw.get_device_task(layout, device)
                if transfers := sw.get_layout_halo_plan(op, layout).transfers:
                    calls["all_to_all", sum(each.bytes for each in transfers if getattr(each, end) == task)] += times
                continue
            for exchange in sw.get_layout_task(op, layout, device).exchanges:
                if size := exchange.bytes if action.kind == "forward" else exchange.backward_bytes:
                    is_sum = action.kind == "backward" or exchange.combination == "sum"
                    calls["all_reduce" if is_sum else "all_gather", size] += times
    loss = plan.nodes[plan.outputs[0].node].layout.inputs[0]
    if loss.placements[0].kind == "sum":
        calls["all_reduce", 8] += 1
    return +calls


class EvenNet(torch.nn.Module):
    """Every size divides by two, so that every rank sends what the plan says of the first."""

    def __init__(self):
        super().__init__()
        self.conv, self.layer = torch.nn.Conv2d(2, 4, 4, 2, 1), torch.nn.Linear(8, 4)

    def forward(self, x):
        return self.layer(self.conv(x).relu()).softmax(3).square().sum()


def even_net():
    return EvenNet(), (torch.randn(8, 2, 12, 16),)


def check_traffic(plans):
    # Under another name, gloo gets the calls that NCCL would.
    world = World._current = World(torch.device("cpu"))
    world.backend, seen = "other", set()
    for many, _, inputs in list_cases(even_net, plans):
        many.step(*inputs)
        with Traffic() as traffic:
            many.step(*inputs)
        planned = list_planned_traffic(many.plan, world.rank)
        assert traffic.calls == planned, (traffic.calls - planned, planned - traffic.calls)
        seen |= {name for name, _ in planned}
    World._current = None
    return seen


def test_the_collectives_and_their_bytes_are_the_plans(ranks):
    plans = draw_plans(even_net, (2,), range(8))
    assert ranks(2)(check_traffic, plans)[0] >= {"all_reduce", "all_gather", "reduce_scatter", "all_to_all"}


class Memory(TorchDispatchMode):
    """The most bytes that the given tensors, and all that are made meanwhile, hold at once."""

    def __init__(self, tensors, ignored):
        super().__init__()
        self.storages, self.peak = weakref.WeakSet(), 0
        self.ignored = {tensor.untyped_storage() for tensor in ignored}
        self.add(map(get_local, tensors))

    def add(self, values):
        self.storages |= {value.untyped_storage() for value in values if type(value) is torch.Tensor} - self.ignored
        self.peak = max(self.peak, sum(storage.nbytes() for storage in self.storages))

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        self.add(tree_leaves(result := func(*args, **(kwargs or {}))))
        return result


def check_memory(build, plans, sizes):
    for many, _, inputs in list_cases(build, plans, **sizes):
        with Memory([*many.parameters(), *many.buffers()], inputs) as memory:
            many.step(*inputs)
        peak = max(World.get(torch.device("cpu")).gather(memory.peak))
        predicted = many.plan.peak_bytes - many.plan.cost.memory.optimizer
        assert 0.7 * predicted <= peak <= predicted + (1 << 16), (peak, predicted)


@pytest.mark.parametrize(
    ("build", "mesh", "sizes"),
    [
        (models.language, (2,), dict(batch=4, length=128, width=32)),
        (models.segmenter, (2, 2), dict(height=96, width=80)),
    ],
)
def test_the_peak_is_the_predicted_one(ranks, build, mesh, sizes):
    ranks(math.prod(mesh))(check_memory, build, draw_plans(build, mesh, **sizes), sizes)
