"""Times the running process group and its devices."""

from __future__ import annotations

import contextlib
import functools
import itertools
import math
import os
import pathlib
import socket
import statistics
import time
from collections.abc import Callable

import torch
import torch.nn.functional as F

import shardwise as sw

from .collectives import Channel
from .world import Grid, World, choose_device

_REPEATS = 7
#: A product grows until it takes this long, so that a slow type or device does not take minutes.
_PRODUCT_SECONDS = 0.005
#: Of an accelerator's memory, what fragments in the allocator's blocks.
_SLACK_SHARE = 0.05
#: That a cluster may have.
_LEAST_EFFICIENCY = 1e-3


def _get_host_memory() -> int:
    sizes = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    for limit in ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"):
        with contextlib.suppress(OSError, ValueError):
            sizes.append(int(pathlib.Path(limit).read_text()))
    return min(sizes)


def _get_share(part: float, whole: float) -> float:
    return min(max(part / whole, 0.0), 1.0)


def _convolve_both_ways(x: torch.Tensor, weight: torch.Tensor) -> None:
    with torch.enable_grad():
        torch.autograd.grad(F.conv2d(x, weight, padding=1), (x, weight), x)


class _Bench:
    """All ranks work at once, as in a step, and each time is the slowest rank's. So all get the same figures."""

    def __init__(self, world: World) -> None:
        self.world, self.is_host = world, world.device.type == "cpu"
        #: Floats in a tensor that is too large for latencies to matter.
        self.large = 1 << (21 if self.is_host else 24)

    def time(self, work: Callable[[], object], batch: int = 1) -> float:
        times = []
        for _ in range(_REPEATS + 1):
            self.world.agree("the ranks do not all measure the cluster", "measuring")
            start = time.perf_counter()
            for _ in range(batch):
                work()
            if not self.is_host:
                torch.accelerator.synchronize()
            times.append((time.perf_counter() - start) / batch)
        return max(self.world.gather(statistics.median(times[1:])))

    def make(self, *dims: int, dtype: torch.dtype = torch.float32) -> torch.Tensor:
        # A generator of its own leaves the user's random numbers alone.
        generator = torch.Generator(self.world.device)
        return torch.rand(dims, dtype=dtype, device=self.world.device, generator=generator)

    def measure_products(self, dtype: torch.dtype) -> float:
        for size in (64 << doubling for doubling in range(8)):
            matrix = self.make(size, size, dtype=dtype)
            seconds = self.time(functools.partial(F.linear, matrix, matrix))
            if seconds > _PRODUCT_SECONDS:
                break
        return 2 * size**3 / seconds

    def measure_memory_rate(self) -> float:
        """Over several sizes, since small tensors stay in caches, and large ones get fresh pages from the system."""
        rates = []
        for count in (self.large // 2, self.large * 2, self.large * 6):
            first, second = self.make(count), self.make(count)
            rates.append(3 * first.nbytes / self.time(functools.partial(torch.add, first, second)))
        return statistics.harmonic_mean(rates)

    def measure_stalls(self, flops_per_second: float, memory_rate: float) -> float:
        """By a thin product, whose arithmetic should take as long as reading its weight."""
        size, rows = math.isqrt(2 * self.large), max(round(2 * flops_per_second / memory_rate), 1)
        x, weight = self.make(rows, size), self.make(size, size)
        parts = 2 * rows * size**2 / flops_per_second, (weight.nbytes + 2 * x.nbytes) / memory_rate
        return _get_share(self.time(lambda: F.linear(x, weight)) - max(parts), min(parts))

    def measure_convolutions(self, flops_per_second: float, memory_rate: float, stall_share: float) -> float:
        """The share of a product's rate that both passes reach, over layers from a network's first to its last."""
        arithmetic = left = 0.0
        for channels, side in ((32, 64), (128, 16), (512, 4)):
            x = self.make(4 if self.is_host else 256, channels, side, side).requires_grad_()
            weight = self.make(channels, channels, 3, 3).requires_grad_()
            seconds = self.time(functools.partial(_convolve_both_ways, x, weight))
            # The backward pass is two more products.
            arithmetic += 3 * 2 * x.numel() * weight[0].numel() / flops_per_second
            left += max(seconds - 3 * stall_share * (2 * x.nbytes + weight.nbytes) / memory_rate, seconds / 2)
        return max(_get_share(arithmetic, left), _LEAST_EFFICIENCY)

    def measure_launch(self) -> float:
        tiny = self.make(2, 2)
        return self.time(lambda: F.linear(tiny, tiny), batch=200)

    def measure_memory(self, neighbours: int) -> tuple[int, int]:
        """A device's bytes, and those that tensors cannot have."""
        if self.is_host:
            total, reserved = _get_host_memory() // neighbours, 0
        else:
            free, total = torch.get_device_module(self.world.device).mem_get_info()
            reserved = total - free - torch.accelerator.memory_reserved() + int(_SLACK_SHARE * total)
        totals, reserves = zip(*self.world.gather((total, reserved)), strict=True)
        return min(totals), max(reserves)

    def measure_link(self, name: str, channel: Channel) -> sw.ClusterAxis:
        count, rounds = channel.size, math.ceil(math.log2(channel.size))
        small, large, piece = self.make(count), self.make(self.large // count * count), self.make(self.large // count)
        latency = self.time(lambda: channel.all_gather(small)(), batch=10) / rounds
        seconds = self.time(lambda: (channel.reduce_scatter(piece, large)(), channel.all_gather(large)()))
        sending = max(seconds - 2 * rounds * latency, seconds / 2)
        return sw.ClusterAxis(name, count, 2 * (count - 1) * piece.nbytes / sending, latency)

    def measure_overlap(self, channel: Channel, flops_per_second: float) -> float:
        """The share of a transfer's time that hides behind a product of about twice that time."""
        large = self.make(self.large // channel.size * channel.size)
        sending = self.time(lambda: channel.all_gather(large)())
        matrix = self.make(*[min(round((sending * flops_per_second) ** (1 / 3)) // 32 * 32 + 32, 8192)] * 2)

        def do_both() -> None:
            wait = channel.all_gather(large)
            F.linear(matrix, matrix)
            wait()

        computing = self.time(lambda: F.linear(matrix, matrix))
        return _get_share(sending + computing - self.time(do_both), sending)


def _find_mesh(world: World) -> dict[str, int]:
    """Machines and their ranks, if each machine has an equal run of ranks."""
    machines = world.gather((socket.gethostname(), os.environ.get("GROUP_RANK")))
    runs = [len(list(run)) for _, run in itertools.groupby(machines)]
    if len(runs) == len(set(machines)) and len(set(runs)) == 1 and 1 < len(runs) < world.size:
        return {"machine": len(runs), "device": runs[0]}
    return {"device": world.size}


def measure_cluster(device: torch.device | str | None = None) -> sw.Cluster:
    """Describes the ranks of the default process group, each of which must make this call. All get the same answer.

    It takes a few seconds, in which nothing else should run. `device` is as for `parallelize`.
    """
    world = World.get(choose_device(device))
    mesh, bench = _find_mesh(world), _Bench(world)
    grid = Grid(world, list(mesh.values()), range(world.size))
    channels = {name: grid.get_channel([axis])[0] for axis, name in enumerate(mesh)}
    world.connect()
    hosts = world.gather(socket.gethostname())
    with torch.no_grad(), world.failing_together():
        rate, memory_rate = bench.measure_products(torch.float32), bench.measure_memory_rate()
        if world.size == 1:
            axes, overlap = [sw.ClusterAxis("device", 1, memory_rate, 0.0)], 1.0
        else:
            axes = [bench.measure_link(name, channel) for name, channel in channels.items()]
            overlap = bench.measure_overlap(next(iter(channels.values())), rate)
        memory, reserved = bench.measure_memory(hosts.count(hosts[world.rank]))
        stall_share = bench.measure_stalls(rate, memory_rate)
        figures = sw.ClusterDevice(
            flops_per_second=rate,
            memory_bytes_per_second=memory_rate,
            memory_bytes=memory,
            reserved_bytes=reserved,
            f64_flops_per_second=bench.measure_products(torch.float64),
            f16_flops_per_second=bench.measure_products(torch.bfloat16),
            launch_seconds=bench.measure_launch(),
            convolution_efficiency=bench.measure_convolutions(rate, memory_rate, stall_share),
            stall_share=stall_share,
            overlap=overlap,
            copies_for_halos=True,
        )
    return sw.Cluster(axes, figures)
