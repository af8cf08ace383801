"""Trains plans on GPUs, and sets each step's time and peak memory beside the prediction and beside plain PyTorch's.

Start it with torchrun. Everything computes in bf16 from f32 weights, and AdamW's step is included.
"""

import argparse
import copy
import gc
import statistics
import time
from collections.abc import Callable

import shardwise as sw
import shardwise.torch as swt
import torch
import torch.distributed as dist
from torch import nn
from workloads import FOR_GPUS, Workload

GIB = 1 << 30


def measure(model: nn.Module, run: Callable[[], object], steps: int) -> tuple[float, int]:
    """The median seconds of a step, and the most bytes that tensors took."""
    optimizer, times = torch.optim.AdamW(model.parameters(), 1e-5, foreach=True), []
    for step in range(-3, steps):
        if step == 0:
            torch.accelerator.reset_peak_memory_stats()
        start = time.perf_counter()
        run()
        optimizer.step()
        optimizer.zero_grad()
        torch.accelerator.synchronize()
        times.append(time.perf_counter() - start)
    return statistics.median(times[-steps:]), torch.accelerator.max_memory_allocated()


def measure_plan(workload: Workload, plan: sw.Plan, steps: int) -> tuple[float, int]:
    model = swt.parallelize(copy.deepcopy(workload.model), plan)
    return measure(model, lambda: model.step(*workload.inputs), steps)


def measure_plain(workload: Workload, steps: int) -> tuple[float, int]:
    """Each rank takes its share of the batch, and sends nothing."""
    model = copy.deepcopy(workload.model)
    inputs = [x.chunk(min(dist.get_world_size(), len(x)))[0] for x in workload.inputs]

    def run() -> None:
        with torch.autocast(inputs[0].device.type, torch.bfloat16):
            loss = model(*inputs)
        loss.backward()

    return measure(model, run, steps)


def count_held_bytes() -> int:
    gc.collect()
    return torch.accelerator.memory_allocated()


def compare(build: Callable[[], Workload], clusters: dict[str, sw.Cluster], steps: int) -> None:
    with torch.device("cuda"):
        workload = build()
    # The original model and the libraries' own buffers are no part of a step.
    measure_plain(workload, 1)
    held = count_held_bytes() - sum(x.nbytes for x in workload.inputs)
    plain_seconds, plain_bytes = measure_plain(workload, steps)
    for name, cluster in clusters.items():
        count_held_bytes()
        plan = swt.plan(workload.model, workload.inputs, cluster, precision="bf16")
        seconds, peak = measure_plan(workload, plan, steps)
        cells = (
            f"{build.__name__}, {name}",
            f"{seconds * 1e3:.1f} ms",
            f"{plan.step_seconds / seconds - 1:+.0%}",
            f"{seconds / plain_seconds:.2f}",
            f"{(peak - held) / GIB:.2f} GiB",
            f"{(peak - held) / plan.peak_bytes:.3f}",
            f"{(peak - held) / (plain_bytes - held):.2f}",
        )
        if dist.get_rank() == 0:
            print("|", " | ".join(cells), "|", flush=True)


def main() -> None:
    builders = {build.__name__: build for build in FOR_GPUS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", action="append", choices=builders, help="only these models")
    parser.add_argument("--device", help="also plan for this built-in device, such as h100_80g")
    parser.add_argument("--steps", type=int, default=7, help="how many steps to time")
    options = parser.parse_args()
    dist.init_process_group("nccl")
    clusters = {"measured": swt.measure_cluster()}
    if options.device:
        clusters[options.device] = sw.make_cluster(options.device, 1, dist.get_world_size())
    if dist.get_rank() == 0:
        print(clusters["measured"].to_json())
        print(
            "| Model, cluster | Step | Prediction's error | Over PyTorch's | Peak | Over predicted | Over PyTorch's |"
        )
    for name in options.model or builders:
        torch.manual_seed(0)
        compare(builders[name], clusters, options.steps)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
