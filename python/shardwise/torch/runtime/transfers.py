"""Changes of layout. Where each element goes follows from the devices' regions before and after each step."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Container, Sequence
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

import shardwise as sw

from .collectives import Channel
from .regions import Overlap, Packing, count_elements, get_strides, intersect
from .world import Grid

#: Waits, and gives the results. It is called once.
Finish = Callable[[], list[Tensor]]

#: Types that the backends lack travel as wider ones.
_CARRIERS = {
    torch.int16: torch.int32,
    torch.uint16: torch.int32,
    torch.uint32: torch.int64,
    torch.uint64: torch.int64,
    torch.float8_e4m3fn: torch.float16,
    torch.float8_e5m2: torch.float16,
}


class Stage(Protocol):
    """One step of a change of layout, for several tensors of one type at once."""

    def start(self, tensors: list[Tensor]) -> Finish: ...


class Change(NamedTuple):
    """One tensor's pieces on each member of a group, before and after a step."""

    before: Sequence[sw.Piece]
    after: Sequence[sw.Piece]


def _lay_end_to_end(sizes: Sequence[int]) -> tuple[list[int], int]:
    *offsets, total = itertools.accumulate(sizes, initial=0)
    return offsets, total


class _Views:
    """Tensors that are parts of one flat buffer."""

    def __init__(self, regions: Sequence[sw.Region], offsets: Sequence[int]) -> None:
        self._places = [(r.dims, get_strides(r.dims), offset) for r, offset in zip(regions, offsets, strict=True)]

    def __call__(self, buffer: Tensor) -> list[Tensor]:
        return [buffer.as_strided(*place) for place in self._places]


class _Staging:
    """A flat buffer with parts of several tensors. One tensor whose parts are in its own order is its own buffer."""

    def __init__(self, packings: Sequence[Packing], size: int) -> None:
        self._packings, self.size = packings, size
        self._is_direct = len(packings) == 1 and packings[0].is_identity(size)

    def pack(self, tensors: Sequence[Tensor]) -> Tensor:
        if self._is_direct:
            return tensors[0].contiguous().view(-1)
        buffer = tensors[0].new_empty(self.size)
        for packing, tensor in zip(self._packings, tensors, strict=True):
            packing.pack(tensor, buffer)
        return buffer

    def unpack(self, buffer: Tensor) -> list[Tensor]:
        if self._is_direct:
            return [buffer.view(self._packings[0].dims)]
        return [packing.unpack(buffer, buffer.new_empty(packing.dims)) for packing in self._packings]


def _make_slots(wholes: Sequence[sw.Region], pieces: Sequence[Sequence[sw.Piece]]) -> tuple[_Staging, list[int], int]:
    """An equal slot for each member, as NCCL wants, with its piece of each tensor. Short pieces leave gaps."""
    offsets, size = _lay_end_to_end([max(count_elements(piece.box) for piece in each) for each in pieces])
    packings = [
        Packing(whole, [(piece.box, member * size + offset) for member, piece in enumerate(each)])
        for whole, each, offset in zip(wholes, pieces, offsets, strict=True)
    ]
    return _Staging(packings, size * len(pieces[0])), offsets, size


class _Local:
    """Slices, fills with zeros, or makes a sum. A device that does not keep its value gets zeros."""

    def __init__(self, changes: Sequence[Change], keeps_value: bool) -> None:
        self._copies = []
        for [before], [after] in changes:
            overlap = Overlap(before.box, after.box) if keeps_value else None
            has_gaps = not keeps_value or count_elements(after.box) > count_elements(before.box)
            self._copies.append((Tensor.new_zeros if has_gaps else Tensor.new_empty, after.box.dims, overlap))

    def start(self, tensors: list[Tensor]) -> Finish:
        results = [
            overlap.copy(tensor, make(tensor, dims)) if overlap else make(tensor, dims)
            for tensor, (make, dims, overlap) in zip(tensors, self._copies, strict=True)
        ]
        return lambda: results


class _AllReduce:
    #: From this many elements, a tensor is reduced where it lies: another call takes less time than its copy would.
    LARGE_ON_HOST, LARGE = 1 << 19, 1 << 22

    def __init__(
        self, channel: Channel, changes: Sequence[Change], background: bool, spare: Container[int], is_on_host: bool
    ) -> None:
        regions = [change.after[channel.member].box for change in changes]
        least = self.LARGE_ON_HOST if is_on_host else self.LARGE
        self._large = [index for index, region in enumerate(regions) if count_elements(region) >= least]
        small = [region for region in regions if count_elements(region) < least]
        offsets, self._size = _lay_end_to_end([count_elements(region) for region in small])
        self._channel, self._views, self._spare = channel, _Views(small, offsets), spare
        self._is_immediate = len(changes) == 1 and not background

    def start(self, tensors: list[Tensor]) -> Finish:
        if self._is_immediate:
            total = self._channel.add_up(tensors[0])
            return lambda: [total]
        results, waits = [], []
        if small := [tensor for index, tensor in enumerate(tensors) if index not in self._large]:
            buffer = tensors[0].new_empty(self._size)
            results = self._views(buffer)
            torch._foreach_copy_(results, small)
            waits.append((self._channel.all_reduce_small if self._size == 1 else self._channel.all_reduce)(buffer))
        for index in self._large:
            tensor = tensors[index]
            if index not in self._spare or not tensor.is_contiguous():
                tensor = tensor.clone(memory_format=torch.contiguous_format)
            results.insert(index, tensor)
            waits.append(self._channel.all_reduce(tensor.view(-1)))

        def finish() -> list[Tensor]:
            for wait in waits:
                wait()
            return results

        return finish


class _AllGather:
    def __init__(self, channel: Channel, changes: Sequence[Change]) -> None:
        me, self._channel = channel.member, channel
        self._slots, offsets, size = _make_slots([c.after[me].box for c in changes], [c.before for c in changes])
        self._own = _Views([c.before[me].box for c in changes], [me * size + offset for offset in offsets])

    def start(self, tensors: list[Tensor]) -> Finish:
        slots = tensors[0].new_empty(self._slots.size)
        torch._foreach_copy_(self._own(slots), tensors)
        wait = self._channel.all_gather(slots)

        def finish() -> list[Tensor]:
            wait()
            return self._slots.unpack(slots)

        return finish


class _ReduceScatter:
    def __init__(self, channel: Channel, changes: Sequence[Change]) -> None:
        me, self._channel = channel.member, channel
        self._slots, offsets, self._size = _make_slots([c.before[me].box for c in changes], [c.after for c in changes])
        self._views = _Views([c.after[me].box for c in changes], offsets)

    def start(self, tensors: list[Tensor]) -> Finish:
        total = tensors[0].new_empty(self._size)
        wait = self._channel.reduce_scatter(total, self._slots.pack(tensors))

        def finish() -> list[Tensor]:
            wait()
            return self._views(total)

        return finish


class AllToAll:
    """`sent[i][member]` is the part of tensor `i` that this rank sends to a member, or None. `received` is alike."""

    Parts = Sequence[Sequence[sw.Region | None]]

    def __init__(
        self, channel: Channel, sources: Sequence[sw.Region], sent: Parts, targets: Sequence[sw.Region], received: Parts
    ) -> None:
        self._channel = channel
        self._sent, self._sent_sizes = self._stage(sources, sent)
        self._received, self._received_sizes = self._stage(targets, received)

    @staticmethod
    def _stage(regions: Sequence[sw.Region], parts: Parts) -> tuple[_Staging, list[int]]:
        placed: list[list[tuple[sw.Region, int]]] = [[] for _ in regions]
        offset, sizes = 0, []
        for member_parts in zip(*parts, strict=True):
            begin = offset
            for places, part in zip(placed, member_parts, strict=True):
                if part is not None:
                    places.append((part, offset))
                    offset += count_elements(part)
            sizes.append(offset - begin)
        return _Staging([Packing(*each) for each in zip(regions, placed, strict=True)], offset), sizes

    def start(self, tensors: list[Tensor]) -> Finish:
        received = tensors[0].new_empty(self._received.size)
        wait = self._channel.all_to_all(received, self._sent.pack(tensors), self._received_sizes, self._sent_sizes)

        def finish() -> list[Tensor]:
            wait()
            return self._received.unpack(received)

        return finish


def _make_all_to_all(channel: Channel, changes: Sequence[Change], find_part: Callable[..., sw.Region | None]) -> Stage:
    me = channel.member
    return AllToAll(
        channel,
        [before[me].box for before, _ in changes],
        [[find_part(before[me], piece) for piece in after] for before, after in changes],
        [after[me].box for _, after in changes],
        [[find_part(piece, after[me]) for piece in before] for before, after in changes],
    )


def _make_stage(
    grid: Grid, step: sw.ReshardStep, ends: Sequence[Sequence[sw.MeshLayout]], background: bool, spare: Container[int]
) -> Stage:
    def get_changes(devices: Sequence[int]) -> list[Change]:
        return [Change(*([sw.get_device_piece(layout, device) for device in devices] for layout in e)) for e in ends]

    if step.collective in ("slice", "zero_fill", "make_partial"):
        is_first = not any(grid.get_position(grid.device)[axis] for axis in step.axes)
        return _Local(get_changes([grid.device]), keeps_value=is_first or step.collective != "make_partial")
    channel, devices = grid.get_channel(step.axes, background)
    changes = get_changes(devices)
    match step.collective:
        case "all_reduce":
            return _AllReduce(channel, changes, background, spare, grid.world.device.type == "cpu")
        case "all_gather":
            return _AllGather(channel, changes)
        case "reduce_scatter":
            return _ReduceScatter(channel, changes)
        case "all_to_all":
            return _make_all_to_all(channel, changes, lambda held, wanted: intersect(held.box, wanted.box))
        case "permute":
            return _make_all_to_all(channel, changes, lambda held, wanted: held.box if held == wanted else None)
    raise sw.Error(f"the runtime has no collective {step.collective}", code="failed")


class Transfer:
    """Moves tensors of one type whose plans have the same steps. Each step is done once for all of them.

    It may overwrite the tensors at the places `spare`, and give them back as its results.
    """

    def __init__(
        self,
        grid: Grid,
        moves: Sequence[tuple[sw.MeshLayout, sw.ReshardPlan]],
        background: bool,
        spare: Container[int] = (),
    ) -> None:
        paths = [[start, *(start.replace(placements=step.after) for step in plan.steps)] for start, plan in moves]
        self._stages = [
            _make_stage(grid, step, [path[index : index + 2] for path in paths], background, spare)
            for index, step in enumerate(moves[0][1].steps)
        ]
        self.communicates = not all(isinstance(stage, _Local) for stage in self._stages)

    @staticmethod
    def between(grid: Grid, source: sw.MeshLayout, target: sw.MeshLayout, background: bool = False) -> Transfer:
        return Transfer(grid, [(source, sw.get_reshard_plan(source, target))], background)

    def start(self, tensors: list[Tensor]) -> Flight:
        return Flight(self._stages, tensors)

    def __call__(self, tensor: Tensor) -> Tensor:
        return self.start([tensor]).finish()[0]


class Flight:
    """A transfer under way. It holds only what its present collective needs."""

    def __init__(self, stages: Sequence[Stage], tensors: list[Tensor]) -> None:
        self._stages, self._dtype = list(stages), tensors[0].dtype
        if self._dtype in _CARRIERS:
            tensors = [tensor.to(_CARRIERS[self._dtype]) for tensor in tensors]
        self._finish: Finish = tensors.copy
        del tensors
        self.advance()

    def advance(self) -> None:
        """Waits for the present collective and starts the next, if there is one."""
        while self._stages:
            stage = self._stages.pop(0)
            self._finish = stage.start(self._take())
            if not isinstance(stage, _Local):
                return

    def finish(self) -> list[Tensor]:
        while self._stages:
            self.advance()
        tensors = self._take()
        return [tensor.to(self._dtype) for tensor in tensors] if self._dtype in _CARRIERS else tensors

    def _take(self) -> list[Tensor]:
        finish, self._finish = self._finish, list
        return finish()
