"""A module's parameters and buffers, stored as a plan says."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.distributed.tensor import DTensor, Replicate

import shardwise as sw

from ..operators import to_torch_dtype
from .dtensors import get_box_layout, get_local, get_placements, get_whole, make_dtensor
from .regions import Overlap, get_whole_region
from .world import Grid

WEIGHT_ROLES = ("weight", "frozen_weight")
_GRAD: Any = Tensor.grad


def get_stored_layouts(plan: sw.Plan) -> dict[str, sw.MeshLayout]:
    nodes = zip(plan.graph.nodes, plan.nodes, strict=True)
    return {node.name: sw.simplify(planned.layout.outputs[0]) for node, planned in nodes if node.role in WEIGHT_ROLES}


def _get_stale_gradient(parameter: Tensor) -> Tensor:
    gradient = _GRAD.__get__(parameter)
    if gradient is None:
        message = "parallelize() has replaced this parameter: make the optimiser afterwards, from model.parameters()"
        raise sw.Error(message, code="failed")
    return gradient


class _ReplacedParameter(nn.Parameter):
    """An optimiser that still has it would find no gradient, and silently train nothing."""

    grad = property(_get_stale_gradient, _GRAD.__set__)


class _ReplacedDTensor(DTensor):
    """The same, from a model that is parallelized again."""

    __slots__ = ()
    grad = _ReplacedParameter.grad


_REPLACED: dict[type, type[Tensor]] = {nn.Parameter: _ReplacedParameter, DTensor: _ReplacedDTensor}


@dataclass
class Entry:
    """A parameter or a buffer, with each place where a module holds it. Tied weights are one entry."""

    names: list[str]
    places: list[tuple[dict[str, Tensor], str]]
    is_parameter: bool

    @property
    def name(self) -> str:
        return self.names[0]

    def get(self) -> Tensor:
        holder, key = self.places[0]
        return holder[key]

    def set(self, value: Tensor) -> None:
        old = self.get()
        if self.is_parameter:
            value = nn.Parameter(value, old.requires_grad)
            value.__dict__.update(old.__dict__)
            if type(old) in _REPLACED:
                old.__class__ = _REPLACED[type(old)]
        for holder, key in self.places:
            holder[key] = value


def find_entries(module: nn.Module) -> dict[str, Entry]:
    """By the names that `named_parameters` and `named_buffers` give."""
    entries: dict[int, Entry] = {}
    for is_parameter in (True, False):
        for path, part in module.named_modules(remove_duplicate=False):
            holder: dict[str, Any] = part._parameters if is_parameter else part._buffers
            for key, tensor in holder.items():
                if tensor is not None:
                    entry = entries.setdefault(id(tensor), Entry([], [], is_parameter))
                    entry.names.append(f"{path}.{key}" if path else key)
                    entry.places.append((holder, key))
    return {entry.name: entry for entry in entries.values()}


def check_weights(module: nn.Module, plan: sw.Plan) -> None:
    entries = find_entries(module)
    for name, layout in get_stored_layouts(plan).items():
        tensor = entries[name].get() if name in entries else None
        if tensor is None or (tensor.shape, tensor.dtype) != (layout.tensor.dims, to_torch_dtype(layout.tensor.dtype)):
            found = "lacks it" if tensor is None else f"has {tensor.dtype} of shape {list(tensor.shape)}"
            message = f"the plan is for another model: its weight {name} is {layout.tensor}, and this model {found}"
            raise sw.Error(message, code="failed", node=name)
        if get_box_layout(layout) != layout:
            raise sw.Error(
                f"the plan stores {name} as {layout}, which PyTorch's optimisers and checkpoints cannot hold: "
                "a parameter has no sums, no blocks, and no uneven cuts out of the mesh's order",
                code="failed",
                node=name,
            )


class Storage:
    """Parameters are DTensors, and so are the buffers that the plan lays out. Other buffers are whole on each rank."""

    def __init__(self, grid: Grid, plan: sw.Plan) -> None:
        self.grid, self.world = grid, grid.world
        self.layouts = get_stored_layouts(plan)
        self.mesh = self.world.get_device_mesh(grid.ranks, tuple(axis.name for axis in plan.cluster.mesh))
        self._channel = self.world.get_whole_channel()
        self.world.connect()

    def make_empty(self, entry: Entry) -> Tensor:
        like, layout = entry.get(), self.layouts.get(entry.name)
        dims = sw.get_device_piece(layout, self.grid.device).box.dims if layout else like.shape
        piece = torch.empty(dims, dtype=like.dtype, device=self.world.device)
        if layout or entry.is_parameter:
            placements = get_placements(layout) if layout else [Replicate()] * self.mesh.ndim
            return make_dtensor(piece, self.mesh, placements, like.shape)
        return piece

    def copy_piece(self, entry: Entry, whole: Tensor, stored: Tensor) -> Tensor:
        layout, region = self.layouts.get(entry.name), get_whole_region(whole.shape)
        Overlap(region, sw.get_device_piece(layout, self.grid.device).box if layout else region).copy(
            whole.detach(), get_local(stored)
        )
        return stored

    def get_first_value(self, tensor: Tensor) -> Tensor:
        """Rank 0's value. Replicas that started apart would never meet, since all get the same gradient."""
        whole = torch.empty(tensor.shape, dtype=tensor.dtype, device=self.world.device)
        own = get_whole(tensor)
        if self.world.rank == 0:
            whole.copy_(own)
        self._channel.broadcast(whole.view(-1))
        return whole

    def distribute(self, entry: Entry) -> None:
        entry.set(self.copy_piece(entry, self.get_first_value(entry.get()), self.make_empty(entry)))


class Weight:
    """Reads a weight from its module at each step, since the user may have replaced it."""

    def __init__(self, entry: Entry, layout: sw.MeshLayout) -> None:
        self.name, (self._holder, self._key) = entry.name, entry.places[0]
        self._layout, self._placements = layout, get_placements(layout)
        self._checked: object = None

    def get(self) -> Tensor:
        tensor = self._holder[self._key]
        # A buffer that only another mode of the model changes is a plain tensor, and so has copies.
        spec = tensor._spec if isinstance(tensor, DTensor) else tensor
        if spec is not self._checked:
            placements = getattr(tensor, "placements", (Replicate(),) * len(self._placements))
            found = placements, tensor.shape, tensor.dtype, tensor.requires_grad and spec is tensor
            if found != (self._placements, self._layout.tensor.dims, to_torch_dtype(self._layout.tensor.dtype), False):
                message = f"{self.name} has changed since parallelize(), and is no longer stored as {self._layout}"
                raise sw.Error(message, code="failed", node=self.name)
            self._checked = spec
        return tensor
