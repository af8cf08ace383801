#!/usr/bin/env python3
"""Compares the pytorch and onnx targets with the real PyTorch and ONNX Runtime, on random pools.

A max or an average must be `supported` exactly when the system takes it, and the steps of every answer
must give the pool's values when their pool runs there.
"""

import argparse
import collections
import itertools
import json
import random
import subprocess
import sys
from collections.abc import Callable
from typing import Any

import onnx
import onnxruntime  # type: ignore[import-untyped]
import torch

Json = dict[str, Any]
Runner = Callable[[Json, torch.Tensor], torch.Tensor]

DTYPES = {
    "i8": torch.int8,
    "u8": torch.uint8,
    "i16": torch.int16,
    "i32": torch.int32,
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "f32": torch.float32,
    "f64": torch.float64,
}


class MissingKernel(Exception):
    """ONNX allows the type, but ONNX Runtime has no kernel for it."""


def run_on_pytorch(op: Json, x: torch.Tensor) -> torch.Tensor:
    rank, is_max = len(op["kernel"]), op["pool_type"] == "max"
    if op["pool_type"] == "lp":
        lp_pool = getattr(torch.nn.functional, f"lp_pool{rank}d")
        kernel = op["kernel"] if rank > 1 else op["kernel"][0]
        return lp_pool(x, op["p"], kernel, op["stride"], ceil_mode=op["ceil_mode"])
    dilated = any(k > 1 and d > 1 for k, d in zip(op["kernel"], op["dilation"], strict=True))
    if any(before != after for before, after in op["padding"]) or (dilated and not is_max):
        raise ValueError("PyTorch has no attribute for this")
    options = {"dilation": op["dilation"]} if is_max else {"count_include_pad": op["count_include_pad"]}
    if op.get("divisor_override"):
        options["divisor_override"] = op["divisor_override"]
    function = getattr(torch.nn.functional, f"{op['pool_type']}_pool{rank}d")
    padding = [before for before, _ in op["padding"]]
    result: torch.Tensor = function(x, op["kernel"], op["stride"], padding, ceil_mode=op["ceil_mode"], **options)
    return result


def run_on_onnx(op: Json, x: torch.Tensor) -> torch.Tensor:
    is_max = op["pool_type"] == "max"
    if x.dtype == torch.bfloat16 or (x.dtype == torch.float64 and not is_max):
        raise MissingKernel
    options: Json = {"count_include_pad": int(op["count_include_pad"])} if op["pool_type"] == "avg" else {}
    if op["pool_type"] == "lp":
        options["p"] = int(op["p"])
    node = onnx.helper.make_node(
        {"max": "MaxPool", "avg": "AveragePool", "lp": "LpPool"}[op["pool_type"]],
        ["x"],
        ["y"],
        kernel_shape=op["kernel"],
        strides=op["stride"],
        dilations=op["dilation"],
        pads=[pair[side] for side in (0, 1) for pair in op["padding"]],
        ceil_mode=int(op["ceil_mode"]),
        **options,
    )
    element = onnx.helper.np_dtype_to_tensor_dtype(x.numpy().dtype)
    inputs = [onnx.helper.make_tensor_value_info("x", element, list(x.shape))]
    graph = onnx.helper.make_graph([node], "pool", inputs, [onnx.helper.make_tensor_value_info("y", element, None)])
    model = onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 22)], ir_version=10)
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads, settings.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(model.SerializeToString(), settings)
    return torch.from_numpy(session.run(None, {"x": x.contiguous().numpy()})[0])


def round_to(dtype: torch.dtype, x: torch.Tensor) -> torch.Tensor:
    return (x if dtype.is_floating_point else torch.trunc(x + 0.5 * x.sign())).to(dtype)


def run_by_definition(op: Json, x: torch.Tensor, output: Json) -> torch.Tensor:
    y = torch.empty(output["dims"], dtype=torch.float64)
    axes = list(zip(op["kernel"], op["stride"], op["dilation"], op["padding"], x.shape[2:], strict=True))
    for position, at in enumerate(itertools.product(*map(range, y.shape[2:]))):
        window, counted = x.double(), 1
        for dim, (index, (k, s, d, (before, after), n)) in enumerate(zip(at, axes, strict=True), 2):
            taps = [index * s - before + j * d for j in range(k)]
            real = [tap for tap in taps if 0 <= tap < n]
            window = window.index_select(dim, torch.tensor(real))
            counted *= sum(tap < n + after for tap in taps) if op["count_include_pad"] else len(real)
        values = window.flatten(2)
        results = {
            "max": values.amax(2),
            "min": values.amin(2),
            "sum": values.sum(2),
            "avg": values.sum(2) / counted,
            "lp": values.norm(op.get("p", 2), dim=2),
        }
        y.flatten(2)[:, :, position] = results[op["pool_type"]]
    return round_to(DTYPES[output["dtype"]], y)


def run_step(op: Json, x: torch.Tensor, run_pool: Runner) -> torch.Tensor:
    match op["type"]:
        case "slice":
            return x.index_select(op["dim"], torch.arange(op["start"], op["stop"], op["step"]))
        case "pad":
            amounts = [amount for pair in reversed(op["padding"]) for amount in pair]
            return torch.nn.functional.pad(x, amounts, value=float(op["value"]))
        case "cast":
            return x.to((DTYPES | {"i64": torch.int64})[op["dtype"]])
        case "scale":
            return round_to(x.dtype, x.double() * op["factor"])
        case "element_unary":
            return -x
    return run_pool(op, x)


def draw_query(rng: random.Random) -> Json:
    kernel = [rng.randint(1, 4) for _ in range(rng.randint(1, 3))]
    is_symmetric = rng.random() < 0.6
    befores = [rng.choice([0, k // 2, rng.randint(0, k)]) for k in kernel]
    op = {
        "type": f"pool_{len(kernel)}d",
        "pool_type": rng.choice(["max", "max", "avg", "avg", "min", "sum", "lp"]),
        "kernel": kernel,
        "stride": [rng.randint(1, 4) for _ in kernel],
        "padding": [[p, p if is_symmetric else rng.randint(0, k)] for p, k in zip(befores, kernel, strict=True)],
        "dilation": [rng.choice([1, 1, 1, 2, 3]) for _ in kernel],
        "ceil_mode": rng.random() < 0.4,
        "count_include_pad": rng.random() < 0.5,
    }
    if op["pool_type"] == "lp":
        op["p"] = rng.choice([1, 1.5, 2, 3, 4])
    dtype = rng.choice(["f32"] * 6 + list(DTYPES))
    return {"op": op, "inputs": [{"dims": [1, 2, *(rng.randint(1, 7) for _ in kernel)], "dtype": dtype}]}


def ask(cli: str, arguments: list[str], queries: list[Json]) -> list[Json]:
    text = "\n".join(map(json.dumps, queries))
    done = subprocess.run([cli, *arguments, "-", "--json"], input=text, capture_output=True, text=True, check=False)
    return [json.loads(line) for line in done.stdout.splitlines()]


def is_accepted(run_pool: Runner, op: Json, x: torch.Tensor) -> bool:
    try:
        run_pool(op, x)
    except MissingKernel:
        raise
    except Exception:  # noqa: BLE001  ONNX Runtime's errors share no narrower base.
        return False
    return True


def compare(run_pool: Runner, query: Json, output: Json, answer: Json) -> str:
    op, source = query["op"], query["inputs"][0]
    x = torch.randint(0 if source["dtype"] == "u8" else -100, 100, source["dims"]).to(DTYPES[source["dtype"]])
    verdict: str = answer["verdict"]
    if op["pool_type"] in ("max", "avg") and is_accepted(run_pool, op, x) != (verdict == "supported"):
        return f"MISMATCH: {verdict}, but the system says otherwise"
    if verdict == "unsupported":
        return verdict
    got = x
    for step in answer["steps"]:
        got = run_step(step, got, run_pool)
    want = run_by_definition(op, x, output)
    roundings = 8 if op["pool_type"] == "lp" else 2
    tolerance = roundings * torch.finfo(want.dtype).eps if want.dtype.is_floating_point else 0
    is_same = (got.shape, got.dtype) == (want.shape, want.dtype) and torch.allclose(
        got.double(), want.double(), rtol=tolerance, atol=0
    )
    return verdict if is_same else f"MISMATCH: {verdict}, but the values differ"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cli", default="build/bin/shardwise")
    parser.add_argument("--queries", type=int, default=10000, help="to draw; the invalid ones are dropped")
    options = parser.parse_args()
    torch.manual_seed(1)
    torch.set_num_threads(1)
    rng = random.Random(1)
    queries = [draw_query(rng) for _ in range(options.queries)]
    shapes = ask(options.cli, ["infer"], queries)
    mismatches = 0
    for target, version, run_pool in (
        ("pytorch", torch.__version__, run_on_pytorch),
        ("onnx", onnxruntime.__version__, run_on_onnx),
    ):
        outcomes: collections.Counter[str] = collections.Counter()
        answers = ask(options.cli, ["lower", "--target", target], queries)
        for query, shape, answer in zip(queries, shapes, answers, strict=True):
            if "error" in shape:
                continue
            try:
                outcome = compare(run_pool, query, shape["outputs"][0], answer)
            except MissingKernel:
                outcome = "not run"
            outcomes[outcome] += 1
            if outcome.startswith("MISMATCH"):
                mismatches += 1
                print(target, outcome, json.dumps(query))
        print(target, version, dict(outcomes))
    return int(mismatches > 0)


if __name__ == "__main__":
    sys.exit(main())
