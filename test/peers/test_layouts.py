"""Compares the elements that shardwise puts on each device with those of real DTensor and JAX.

Usage: test_layouts.py LIST_LAYOUTS. One process plays each rank in turn, so nothing communicates.
"""

import itertools
import json
import math
import os
import random
import subprocess
import sys
import unittest
from collections.abc import Callable, Iterator, Sequence
from typing import Any

SKIPPED = 77
DEVICES = 8
os.environ["JAX_PLATFORMS"] = "cpu"
os.environ["JAX_NUM_CPU_DEVICES"] = str(DEVICES)

try:
    import jax
    import numpy as np
    import torch
    import torch.distributed as dist
    from torch.distributed.device_mesh import DeviceMesh, init_device_mesh
    from torch.distributed.fsdp import fully_shard
    from torch.distributed.tensor import Partial, Replicate, Shard, distribute_tensor
    from torch.distributed.tensor.parallel import ColwiseParallel, parallelize_module
    from torch.distributed.tensor.placement_types import _StridedShard
    from torch.testing._internal.distributed.fake_pg import FakeStore
except ImportError as error:
    print(f"skipped: {error}")
    sys.exit(SKIPPED)

Case = dict[str, Any]
MESHES = [(8,), (2, 4), (4, 2), (2, 2, 2), (2, 1, 4), (1, 2, 1, 2, 2, 1), (3, 2), (2, 3)]
SIZES = [1, 3, 5, 8, 9, 10, 13, 16, 17, 24, 48, 50]
AXIS_NAMES = "abcdef"
OVERTAKING = [{"kind": "shard", "dim": 0}, {"kind": "shard", "dim": 0, "overtakes": 1}]
PYTHON_NAMES = {
    "Shard": Shard,
    "_StridedShard": _StridedShard,
    "Replicate": Replicate,
    "Partial": Partial,
    "P": jax.sharding.PartitionSpec,
}


def ask(cases: Sequence[Case]) -> list[Case]:
    """shardwise's answer to each case; list_layouts.cpp has the format."""
    lines = "".join(json.dumps(case) + "\n" for case in cases)
    result = subprocess.run([sys.argv[1]], input=lines, capture_output=True, text=True, check=True)
    return [json.loads(line) for line in result.stdout.splitlines()]


def numbered(dims: Sequence[int]) -> torch.Tensor:
    return torch.arange(math.prod(dims), dtype=torch.float32).reshape(tuple(dims))


def on_each_rank(cases: Sequence[Case], hold: Callable[[int, DeviceMesh], torch.Tensor]) -> list[list[Any]]:
    """For each case, what `hold` gives on each of its devices, as a flat list."""
    held: list[list[Any]] = [[] for _ in cases]
    for world in {math.prod(case["mesh"]) for case in cases}:
        for rank in range(world):
            dist.init_process_group("fake", store=FakeStore(), rank=rank, world_size=world)
            meshes: dict[tuple[int, ...], DeviceMesh] = {}
            for index, case in enumerate(cases):
                shape = tuple(case["mesh"])
                if math.prod(shape) == world:
                    if shape not in meshes:
                        names = tuple(AXIS_NAMES[: len(shape)])
                        meshes[shape] = init_device_mesh("cpu", shape, mesh_dim_names=names)
                    held[index].append(hold(index, meshes[shape]).flatten().tolist())
            dist.destroy_process_group()
    return held


def dtensor_elements(cases: Sequence[Case], placements: Sequence[Sequence[Any]]) -> list[list[Any]]:
    def hold(index: int, mesh: DeviceMesh) -> torch.Tensor:
        # A term has the same elements as a copy, but other values.
        whole = [Replicate() if each.is_partial() else each for each in placements[index]]
        return distribute_tensor(numbered(cases[index]["dims"]), mesh, whole, src_data_rank=None).to_local()

    return on_each_rank(cases, hold)


def jax_elements(case: Case, spec: Any) -> list[Any] | None:
    """None if JAX refuses."""
    shape = case["mesh"]
    devices = jax.devices()[: math.prod(shape)]
    explicit = (jax.sharding.AxisType.Explicit,) * len(shape)
    mesh = jax.sharding.Mesh(np.array(devices).reshape(shape), tuple(AXIS_NAMES[: len(shape)]), explicit)
    jax.sharding.NamedSharding(mesh, spec)  # Checks the unreduced axes, which a whole array cannot be put on.
    sharding = jax.sharding.NamedSharding(mesh, spec.update(unreduced=frozenset()))
    try:
        array = jax.device_put(numbered(case["dims"]).numpy(), sharding)
    except ValueError:
        return None
    by_device = {shard.device: np.asarray(shard.data).flatten().tolist() for shard in array.addressable_shards}
    return [by_device[device] for device in devices]


def draw_tensors(rng: random.Random, count: int) -> Iterator[Case]:
    for _ in range(count):
        yield {"dims": [rng.choice(SIZES), rng.choice([2, 4, 7])], "mesh": rng.choice(MESHES)}


def draw_our_layouts(count: int) -> list[Case]:
    rng = random.Random(2)
    cases = list(draw_tensors(rng, count))
    for case in cases:
        placements: list[Case] = []
        for _ in case["mesh"]:
            dim = rng.choice([0, 0, 0, 1])
            earlier = sum(each.get("dim") == dim for each in placements)
            shard = {"kind": "shard", "dim": dim, "overtakes": rng.randint(0, earlier)}
            in_blocks = shard | {"blocks": rng.choice([2, 3, 4])}
            placements.append(rng.choice([shard] * 5 + [in_blocks, {"kind": "copy"}, {"kind": "sum"}]))
        case["placements"] = placements
    return cases


class DTensorTest(unittest.TestCase):
    def test_every_layout_of_dtensor_is_ours(self) -> None:
        rng = random.Random(1)
        cases = list(draw_tensors(rng, 400))
        roles = [Replicate(), Partial(), Shard(0), Shard(0), Shard(0), Shard(1), _StridedShard(1, sf=2)]
        roles += [_StridedShard(0, sf=factor) for factor in (2, 3, 4, 16)]
        placements = [[rng.choice(roles) for _ in case["mesh"]] for case in cases]
        for case, given in zip(cases, placements, strict=True):
            case["dtensor"] = rng.choice([repr(tuple(given)), "[" + ", ".join(map(str, given)) + "]"])
        for case, given, answer, elements in zip(
            cases, placements, ask(cases), dtensor_elements(cases, placements), strict=True
        ):
            self.assertEqual(answer.get("elements"), elements, (case, answer.get("error")))
            self.assertEqual(eval(answer["dtensor"], PYTHON_NAMES), given, case)

    def test_our_layouts_keep_their_elements(self) -> None:
        drawn = draw_our_layouts(600)
        spelled = [(case, answer) for case, answer in zip(drawn, ask(drawn), strict=True) if answer["dtensor"]]
        cases = [case for case, _ in spelled]
        placements = [eval(answer["dtensor"], PYTHON_NAMES) for _, answer in spelled]
        for (case, answer), elements in zip(spelled, dtensor_elements(cases, placements), strict=True):
            self.assertEqual(answer["elements"], elements, case)
        overtaking = [case for case in cases if any(each.get("overtakes") for each in case["placements"])]
        self.assertGreater(len(overtaking), 50)

    def test_an_overtaking_axis_converts_wherever_the_pieces_agree(self) -> None:
        cases: list[Case] = [
            {"dims": [rows], "mesh": mesh, "placements": OVERTAKING}
            for rows in range(1, 30)
            for mesh in ((3, 2), (4, 2))
        ]
        strided = dtensor_elements(cases, [[_StridedShard(0, sf=2), Shard(0)]] * len(cases))
        agreements = [answer["elements"] == elements for answer, elements in zip(ask(cases), strided, strict=True)]
        self.assertEqual([answer["dtensor"] is not None for answer in ask(cases)], agreements)
        self.assertIn(False, agreements)

    def test_fsdp_over_a_tensor_parallel_weight(self) -> None:
        cases: list[Case] = [
            {"dims": [rows, 3], "mesh": mesh} for rows in (16, 24, 17, 50) for mesh in ((2, 4), (3, 2))
        ]

        def hold(index: int, mesh: DeviceMesh) -> torch.Tensor:
            layer = torch.nn.Linear(3, cases[index]["dims"][0], bias=False)
            layer.weight.data = numbered(cases[index]["dims"])
            parallelize_module(layer, mesh["b"], ColwiseParallel(), src_data_rank=None)
            fully_shard(layer, mesh=mesh["a"])
            weight: Any = layer.weight
            cases[index]["dtensor"] = repr(weight.placements)
            local: torch.Tensor = weight.to_local().detach()
            return local

        held = on_each_rank(cases, hold)
        ours = ask([{"dims": case["dims"], "mesh": case["mesh"], "placements": OVERTAKING} for case in cases])
        for case, elements, read, written in zip(cases, held, ask(cases), ours, strict=True):
            self.assertEqual(read["elements"], elements, case)
            self.assertEqual(written["elements"], elements, case)
            self.assertEqual(repr(tuple(eval(written["dtensor"], PYTHON_NAMES))), case["dtensor"])


class JaxTest(unittest.TestCase):
    def test_a_spec_round_trips_exactly_where_jax_takes_it(self) -> None:
        cases, specs = [], []
        for mesh, rows in itertools.product([(2, 4), (3, 2), (2, 2, 2)], [4, 10, 11, 24]):
            for axes in itertools.permutations(AXIS_NAMES[: len(mesh)]):
                for first, second in itertools.combinations_with_replacement(range(len(mesh) + 1), 2):
                    specs.append(jax.sharding.PartitionSpec(axes[:first] or None, axes[first:second] or None))
                    cases.append({"dims": [rows, 4], "mesh": mesh, "jax": repr(specs[-1])})
        for case, spec, answer in zip(cases, specs, ask(cases), strict=True):
            self.assertEqual(answer["elements"] if answer.get("jax") else None, jax_elements(case, spec), case)

    def test_our_layouts_keep_their_elements(self) -> None:
        drawn = draw_our_layouts(600)
        spelled = [(case, answer) for case, answer in zip(drawn, ask(drawn), strict=True) if answer["jax"]]
        for case, answer in spelled:
            self.assertEqual(answer["elements"], jax_elements(case, eval(answer["jax"], PYTHON_NAMES)), case)
        self.assertGreater(len(spelled), 50)


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
