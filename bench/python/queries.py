"""Times the queries from Python, beside a hit in the cache in which DTensor remembers its own answers."""

import contextlib
import time
import timeit
from typing import Any

import shardwise as sw

SECONDS_PER_RUN = 0.002
REPETITIONS = 20
YARDSTICK = "a hit in DTensor's cache"


def list_queries() -> dict[str, tuple[str, dict[str, Any]]]:
    """A statement for each name, and its variables."""
    names = {
        "suppress": contextlib.suppress(sw.ShapeError),
        "get_output_shape": sw.get_output_shape,
        "try_output_shape": sw.try_output_shape,
        "pool": sw.Pool2DAttrs(pool_type="max", kernel=3, stride=2, padding=1),
        "linear": sw.LinearAttrs(out_channels=4096, use_bias=False),
        "by_batch": sw.parse_shape("f32[64/4, 64, 112, 112]"),
        "by_rows": sw.parse_shape("f32[64, 64, 112/2, 112]"),
        "x": sw.parse_shape("f32[64/4, 1024]"),
        "w": sw.parse_shape("f32[4096, 1024] copy=4"),
    }
    return {
        "pool_2d": ("get_output_shape(pool, by_batch)", names),
        "pool_2d with a halo": ("get_output_shape(pool, by_rows, halo=True)", names),
        "linear": ("get_output_shape(linear, x, w)", names),
        "pool_2d, refusal returned": ("try_output_shape(pool, by_rows)", names),
        "pool_2d, refusal raised": ("with suppress: get_output_shape(pool, by_rows)", names),
    }


def list_other_calls(size: str, image: str, devices: int) -> dict[str, tuple[str, dict[str, Any]]]:
    """On a convolution in tiles."""
    conv = sw.Conv2DAttrs(out_channels=128, kernel=3, stride=1, padding=1, use_bias=True)
    x = sw.parse_shape(image)
    query = sw.Query(conv, [x], halo=True)
    whole = sw.get_reduced_shape(x)
    names = vars(sw) | {"conv": conv, "x": x, "whole": whole, "image": image, "query": query}
    names |= {"softmax": sw.SoftmaxAttrs(dim=-1), "text": query.to_json(), "devices": devices}
    names["ways"] = sw.get_valid_parallelizations(conv, [whole], devices)
    statements = [
        "parse_shape(image)",
        "get_output_shapes(conv, x, halo=True)",
        "get_weight_shapes(conv, x, halo=True)",
        "get_gradient_shapes(conv, x, halo=True)",
        "get_operation_count(conv, x)",
        "get_signature(conv, whole)",
        "get_task(conv, [x], 1, halo=True)",
        "get_tasks(conv, [x], halo=True)",
        "get_halo_plan(conv, [x])",
        "get_exchanges(softmax, [x])",
        "get_valid_parallelizations(conv, [whole], devices)",
        "ways[-1]",
        "Query.from_json(text)",
        "query.to_json()",
        "report_inference(query, 'json')",
        "report_options(query, devices, 'json', limit=1000)",
    ]
    return {f"{statement}, {size}": (statement, names) for statement in statements}


def list_verifications() -> dict[str, tuple[str, dict[str, Any]]]:
    names = {"verify": sw.verify, "pool": sw.Pool2DAttrs(pool_type="max", kernel=3, stride=2, padding=1)}
    shapes = ("f32[2/2, 2, 8, 8]", "f32[8/2, 8, 56/2, 56]")
    return {f"verify(pool, {shape})": (f"verify(pool, [{shape!r}], halo=True)", names) for shape in shapes}


def make_dtensor_hit() -> tuple[str, dict[str, Any]]:
    """The product that `linear` above is, asked with an equal schema, as each call of an operator makes one."""
    import torch
    from torch.distributed.tensor import DTensor, Replicate, Shard, init_device_mesh
    from torch.distributed.tensor._dtensor_spec import DTensorSpec, TensorMeta
    from torch.distributed.tensor._op_schema import OpSchema
    from torch.testing._internal.distributed.fake_pg import FakeStore

    torch.distributed.init_process_group("fake", store=FakeStore(), rank=0, world_size=4)
    mesh = init_device_mesh("cpu", (4,))
    x = DTensorSpec(mesh, (Shard(0),), TensorMeta(torch.Size([64, 1024]), (1024, 1), torch.float32))
    w = DTensorSpec(mesh, (Replicate(),), TensorMeta(torch.Size([1024, 4096]), (4096, 1), torch.float32))
    propagate = DTensor._op_dispatcher.sharding_propagator.propagate_op_sharding
    propagate(OpSchema(torch.ops.aten.mm.default, (x, w), {}))
    return "propagate(schema)", {"propagate": propagate, "schema": OpSchema(torch.ops.aten.mm.default, (x, w), {})}


def main() -> None:
    cases = list_queries() | list_verifications() | {YARDSTICK: make_dtensor_hit()}
    cases |= list_other_calls("4 tasks", "f32[64, 64, 56/2, 56/2]", 4)
    cases |= list_other_calls("4,096 tasks", "f32[64/64, 64, 448/8, 448/8]", 4096)
    timers = {name: timeit.Timer(code, timer=time.process_time, globals=names) for name, (code, names) in cases.items()}
    calls = {name: 1 + int(SECONDS_PER_RUN / min(timer.repeat(2, 1))) for name, timer in timers.items()}
    rounds = [{name: timers[name].timeit(calls[name]) / calls[name] for name in cases} for _ in range(REPETITIONS)]
    best = {name: min(seconds[name] for seconds in rounds) for name in cases}
    for name, seconds in best.items():
        print(f"{name:66}{seconds * 1e6:12.2f} us{seconds / best[YARDSTICK]:12.2f} hits")


if __name__ == "__main__":
    main()
