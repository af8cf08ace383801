"""Makes one piece of a graph's constant."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor

import shardwise as sw

from .dtypes import to_torch_dtype
from .interface import Context
from .job import enumerate_runs, list_chunks
from .registry import make_kernel

Box = Sequence[tuple[int, int]]
GetStored = Callable[[str], Tensor]
GetFunction = Callable[[Any], Callable[..., Any]]
#: Values by their steps' numbers.
Made = dict[int, Tensor]
_Make = Callable[[GetStored, Made], Tensor]


def _locate(held: Box, wanted: Box) -> tuple[slice, ...]:
    """Where one box lies in a tensor that holds another. Indexing costs time for each slice, even a whole one."""
    if list(map(tuple, held)) == list(map(tuple, wanted)):
        return ()
    return tuple(slice(begin - first, end - first) for (first, _), (begin, end) in zip(held, wanted, strict=True))


def _prepare_source(step: sw.ConstantStep, box: Box, device: torch.device) -> _Make:
    dtype, dims = to_torch_dtype(step.shape.dtype), tuple(step.shape.dims)
    index = _locate([(0, size) for size in dims], box)

    def read_stored(get_stored: GetStored, _: Made) -> Tensor:
        whole = get_stored(step.key).detach()
        if whole.shape != dims:
            raise sw.Error(f"the constant '{step.key}' has the sizes {tuple(whole.shape)}, but the graph has {dims}")
        return whole[index].to(device, dtype)

    if step.kind == "stored":
        return read_stored
    # Doubles cannot hold the ends of the 64-bit types, and stand for them by the next powers of two.
    limit = math.inf if dtype.is_floating_point or dtype == torch.bool else torch.iinfo(dtype).max
    values = [value if dtype.is_floating_point else min(int(value), limit) for value in step.values]
    if step.kind == "range":
        exact = torch.float64 if dtype.is_floating_point else torch.int64
        return lambda *_: torch.arange(*box[0], dtype=exact, device=device).mul_(values[1]).add_(values[0]).to(dtype)
    exact = torch.float64 if dtype.is_floating_point else dtype
    given = torch.tensor(values, dtype=exact, device="cpu").to(dtype)
    if step.kind == "fill":
        number, sizes = given.item(), [end - begin for begin, end in box]
        return lambda *_: torch.full((), number, dtype=dtype, device=device).expand(sizes)
    return lambda *_: given.view(dims)[index].to(device)


class _Chunk:
    """The steps that make one box of a constant."""

    def __init__(
        self, graph: sw.Graph, tensor: int, box: Box, device: torch.device, get_function: GetFunction | None
    ) -> None:
        self._steps, self._device, self._get_function = graph.constant_steps, device, get_function
        parts = sw.list_constant_parts(graph, tensor, box)
        self._boxes = {part.step: part.box for part in parts}
        last_readers = {source: part.step for part in parts for source in self._steps[part.step].inputs}
        #: Each step with the earlier ones whose values are no longer needed after it.
        self._makers = [
            (part.step, self._prepare(part), {s for s in self._steps[part.step].inputs if last_readers[s] == part.step})
            for part in parts
        ]
        self.reads_stored = any(self._steps[part.step].kind == "stored" for part in parts)

    def _prepare(self, part: sw.ConstantPart) -> _Make:
        step, task = self._steps[part.step], part.task
        if task is None or (op := step.op) is None:
            return _prepare_source(step, part.box, self._device)
        shapes = [self._steps[source].shape for source in step.inputs]
        function = self._get_function(op) if op.type == "opaque" and self._get_function else None
        kernel = make_kernel(op, task, Context(shapes, [False] * len(shapes), self._device, function=function))
        pairs = zip(step.inputs, task.reads, strict=True)
        reads = [(source, _locate(self._boxes[source], list(read))) for source, read in pairs]
        output, wanted = step.output, _locate(list(task.outputs[step.output].box), part.box)
        return lambda _, made: kernel.forward(*[made[source][index] for source, index in reads])[0][output][wanted]

    def make(self, get_stored: GetStored) -> Tensor:
        made: Made = {}
        for step, make, finished in self._makers:
            made[step] = make(get_stored, made)
            for source in finished:
                del made[source]
        return made[step]


class Constant:
    """The elements in `region` of the constant `graph.tensors[tensor]`. `get_function` gives what an opaque step runs.

    Each step makes only what a chunk of them needs, so the whole may be far larger than memory.
    """

    def __init__(
        self,
        graph: sw.Graph,
        tensor: int,
        region: sw.Region,
        device: torch.device | str,
        get_function: GetFunction | None = None,
    ) -> None:
        self._dims, self._device = tuple(region.dims), torch.device(device)
        self._dtype = to_torch_dtype(graph.tensors[tensor].shape.dtype)
        self._chunks = [
            (
                tuple(slice(first, first + end - begin) for first, begin, end in block),
                _Chunk(graph, tensor, [(begin, end) for _, begin, end in block], self._device, get_function),
            )
            for block in _list_blocks(region)
        ]
        self.reads_stored = any(chunk.reads_stored for _, chunk in self._chunks)

    @torch.no_grad()
    def make(self, get_stored: GetStored) -> Tensor:
        """A new contiguous tensor. `get_stored` gives the whole of a stored constant by its key."""
        piece = torch.empty(self._dims, dtype=self._dtype, device=self._device)
        for index, chunk in self._chunks:
            piece[index].copy_(chunk.make(get_stored))
        return piece


def _list_blocks(region: sw.Region) -> Iterable[tuple[tuple[int, int, int], ...]]:
    """Boxes of a chunk's size at most. For each dimension they have their first local index, and their range."""
    dims, count = region.dims, math.prod(region.dims)
    if count == 0:
        return []
    axes = [list(enumerate_runs(region.runs(dim))) for dim in range(len(dims))]
    if dims:
        longest = dims.index(max(dims))
        axes[longest] = [
            (first + chunk.start, begin + chunk.start, begin + chunk.stop)
            for first, begin, end in axes[longest]
            for chunk in list_chunks(end - begin, count // dims[longest])
        ]
    return itertools.product(*axes)
