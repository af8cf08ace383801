"""`parallelize`, and the module that it gives."""

from __future__ import annotations

import copy
import itertools
import math
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor
from torch.utils._pytree import tree_leaves

import shardwise as sw

from ..capture import Captured, capture, get_key
from .boundary import InputPart
from .calls import RANKS_DIFFER, Call, Variant, call_with_autograd
from .dtensors import get_box_layout, get_placements
from .host_memory import keep_free_memory
from .materializing import Checkpoint, Initializer, Materializer
from .storage import Storage, check_weights, find_entries
from .world import Grid, World, choose_device, get_fingerprint

#: The kinds of call, by their shapes and mode, that stay prepared.
MAX_VARIANTS = 64


def _list_operations(graph: sw.Graph) -> list[str]:
    """All that a graph computes. Tensors go by their names, since a plan's file does not keep their numbers."""

    def describe(tensors: Iterable[sw.GraphTensor]) -> str:
        return ", ".join(f"{t.name}: {t.shape}" + (f" from constant {t.step}" if t.step >= 0 else "") for t in tensors)

    lines = []
    for node in graph.nodes:
        made, read = (describe(graph.tensors[i] for i in tensors) for tensors in (node.outputs, node.inputs))
        lines.append(f"{made} = {node.op if node.role == 'operator' else node.role} {read}".strip())
    return lines + [f"constant {index} = {step!r}" for index, step in enumerate(graph.constant_steps)]


def _describe_plan(plan: sw.Plan) -> str:
    layouts = [str(layout) for node in plan.nodes for layout in (*node.layout.inputs, *node.layout.outputs)]
    parts = _list_operations(plan.graph), layouts, plan.schedule, plan.cluster, plan.given_mesh
    return f"plan {get_fingerprint(repr(parts)):010x}, of {len(plan.nodes)} nodes"


def _get_inputs(graph: sw.Graph) -> dict[str, sw.TensorShape]:
    return {node.name: graph.tensors[node.outputs[0]].shape for node in graph.nodes if node.role == "input"}


def _find_difference(planned: sw.Graph, found: sw.Graph) -> str | None:
    if planned == found:
        return None
    for old, new in itertools.zip_longest(_list_operations(planned), _list_operations(found), fillvalue="nothing"):
        if old != new:
            return f"where the plan has\n  {old[:500]}\nthis model has\n  {new[:500]}"
    return None


class ParallelModule(nn.Module):
    """Runs a module on all ranks as a plan says. It has that module's parameters, buffers and attributes."""

    def __init__(self, module: nn.Module, plan: sw.Plan, storage: Storage, whole_outputs: bool) -> None:
        super().__init__()
        shared = "_parameters", "_buffers", "_modules", "_non_persistent_buffers_set", "_load_state_dict_post_hooks"
        self.__dict__.update({name: module.__dict__[name] for name in (*shared, "training")}, plan=plan)
        self._storage, self._whole_outputs = storage, whole_outputs
        #: Each with whether it is for calls with gradients. The latest is first.
        self._variants: list[tuple[bool, Variant]] = []
        self._variant_numbers = itertools.count(1)
        self._fits_plan = False
        self.__dict__["_original"] = module

    _original: nn.Module
    plan: sw.Plan

    @property
    def device_mesh(self) -> DeviceMesh:
        return self._storage.mesh

    def step(self, *args: Any, **kwargs: Any) -> Tensor:
        """Runs the forward and the backward pass, adds to each parameter's `.grad`, and gives the whole loss."""
        call = self._make_call(args, kwargs, trains=True)
        if call.variant.loss not in call.variant.differentiable:
            raise sw.Error(
                "step() needs a model that returns its loss, as one number that depends on a parameter that trains. "
                "Otherwise compute the loss from model(...), and call its backward()",
                code="failed",
            )
        return call.step()

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        call = self._make_call(args, kwargs, trains=torch.is_grad_enabled())
        return call.variant.captured.unflatten_outputs(call_with_autograd(call))

    def _make_call(self, args: Sequence[Any], kwargs: Mapping[str, Any], trains: bool) -> Call:
        variant = self._get_variant(args, kwargs, trains)
        inputs = variant.captured.flatten_inputs(args, kwargs)
        for name, tensor in inputs.items():
            if tensor.is_meta:
                raise sw.Error(f"the input {name} is on the meta device, which serves only for planning", node=name)
            if trains and tensor.requires_grad:
                message = f"the input {name} requires a gradient, and only parameters get one: detach it, or move "
                raise sw.Error(message + "what makes it into the model", node=name)
        return Call(variant, inputs)

    def _get_variant(self, args: Sequence[Any], kwargs: Mapping[str, Any], trains: bool) -> Variant:
        key, known = get_key(self._original, args, kwargs), self._variants
        found = next((each for each in known if each[0] == trains and each[1].captured.serves(key)), None)
        found = found or (trains, self._make_variant(args, kwargs, trains))
        if not known or known[0] is not found:
            if known:
                known[0][1].drop_constants()
            known[:] = [found, *(each for each in known if each is not found)]
        if len(known) > MAX_VARIANTS:
            known.pop()
            warnings.warn(
                f"the model has had over {MAX_VARIANTS} kinds of call, and each new one is captured and planned. "
                "Pad inputs to a few shapes, and keep numbers that change often in tensors.",
                stacklevel=1,
            )
        return found[1]

    def _make_variant(self, args: Sequence[Any], kwargs: Mapping[str, Any], trains: bool) -> Variant:
        world = self._storage.world
        shapes = ", ".join(str(list(leaf.shape)) for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, Tensor))
        name = f"inputs {shapes} in {'train' if self._original.training else 'eval'} mode"
        world.agree(RANKS_DIFFER, f"a first call {'with' if trains else 'without'} gradients: {name}")
        name += f" (call of kind {next(self._variant_numbers)})"
        if torch.is_autocast_enabled(world.device.type) and self.plan.graph.precision is None:
            warnings.warn('autocast around a parallel model has no effect: plan with precision="bf16"', stacklevel=1)

        def make() -> Variant:
            captured = capture(self._original, args, kwargs, self.plan.graph.precision)
            plan = self._get_plan(captured, trains)
            return Variant(self._original, captured, plan, self._storage, self._whole_outputs, name)

        variant = world.run_alone(make)
        world.agree("the ranks' models, or their arguments other than tensors, differ", _describe_plan(variant.plan))
        world.connect()
        return variant

    def _get_plan(self, captured: Captured, trains: bool) -> sw.Plan:
        graph, planned = captured.graph, sw.get_whole_graph(self.plan)
        difference = _find_difference(planned, graph)
        if difference is None:
            self._fits_plan = True
            return self.plan
        has_more_weights = any(n.role == "weight" and n.name not in self._storage.layouts for n in graph.nodes)
        # Until the plan has fitted once, only a new shape or eval() explains another graph.
        is_unexplained = _get_inputs(graph) == _get_inputs(planned) or has_more_weights
        if not self._fits_plan and trains and self._original.training and is_unexplained:
            raise sw.Error(
                "the plan is for another model, or for this one in another mode or with other parameters frozen: "
                + difference,
                code="failed",
            )
        has_gradients = trains and any(node.role == "weight" for node in graph.nodes)
        return sw.replan(self.plan, graph, forward_only=not has_gradients, loss=captured.planned_loss)

    def train(self, mode: bool = True) -> ParallelModule:
        self._original.train(mode)
        self.training = mode
        return self

    def state_dict(self, *args: Any, **kwargs: Any) -> Any:
        return self._original.state_dict(*args, **kwargs)

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any) -> None:
        """Also takes whole tensors, of which each rank keeps its piece."""
        for entry in find_entries(self._original).values():
            for key in (prefix + name for name in entry.names if isinstance(entry.get(), DTensor)):
                value = state_dict.get(key)
                if isinstance(value, Tensor) and not isinstance(value, DTensor) and value.shape == entry.get().shape:
                    state_dict[key] = self._storage.copy_piece(entry, value, self._storage.make_empty(entry))
        self._original._load_from_state_dict(state_dict, prefix, *args)

    def __getattr__(self, name: str) -> Any:
        if name == "_original" or name.startswith("__"):
            raise AttributeError(name)
        return getattr(self._original, name)

    def __setattr__(self, name: str, value: Any) -> None:
        """The original's `forward` is what reads a setting."""
        if "_original" in self.__dict__ and name not in self.__dict__ and not hasattr(ParallelModule, name):
            setattr(self._original, name, value)
        else:
            super().__setattr__(name, value)

    def __deepcopy__(self, memo: dict[int, Any]) -> ParallelModule:
        return ParallelModule(copy.deepcopy(self._original, memo), self.plan, self._storage, self._whole_outputs)


def unwrap(model: nn.Module) -> nn.Module:
    return model._original if isinstance(model, ParallelModule) else model


def parallelize(
    model: nn.Module,
    plan: sw.Plan,
    *,
    device: torch.device | str | None = None,
    initialize: Initializer | None = None,
    checkpoint: Checkpoint | None = None,
    whole_outputs: bool = True,
) -> ParallelModule:
    """Spreads `model` over the ranks of the default process group, each of which must make this call.

    The model's parameters become DTensors in place, with rank 0's values. Those on the meta device get theirs from
    `checkpoint`, a folder of `torch.distributed.checkpoint` or a reader, or else from `initialize`, which is called on
    each module as by `model.apply`. `device` is by default this rank's accelerator, if the process group has a backend
    for it other than gloo, and else the CPU. Without `whole_outputs`, results other than single numbers are DTensors.
    """
    model, world = unwrap(model), World.get(choose_device(device))

    def check() -> str:
        if not isinstance(model, nn.Module) or not isinstance(plan, sw.Plan):
            raise TypeError(f"expected a Module and a Plan, not {type(model).__name__} and {type(plan).__name__}")
        count = math.prod(axis.size for axis in plan.cluster.mesh)
        if count != world.size:
            raise sw.Error(
                f"the plan is for {count} devices, but the process group has {world.size} ranks", code="failed"
            )
        check_weights(model, plan)
        return _describe_plan(plan)

    world.agree("the ranks have different plans: make one on rank 0, and send it", world.run_alone(check))
    entries = find_entries(model)
    tensors = [(name, entry.get().shape, entry.get().dtype, type(entry.get())) for name, entry in entries.items()]
    world.agree("the ranks have different models", f"{len(tensors)} tensors, {get_fingerprint(repr(tensors)):010x}")
    blank = world.gather([name for name, entry in entries.items() if entry.get().is_meta and world.rank == 0])[0]
    materializer = world.run_alone(lambda: Materializer(model, blank, initialize, checkpoint))
    mesh = [axis.size for axis in plan.cluster.mesh]
    storage = Storage(Grid(world, mesh, [sw.get_rank(plan, device) for device in range(world.size)]), plan)
    materializer.run(storage)
    if world.device.type == "cpu":
        keep_free_memory(int(plan.peak_bytes))
    return ParallelModule(model, plan, storage, whole_outputs)


def get_input_part(model: ParallelModule, name: str, shape: Sequence[int] | None = None) -> InputPart:
    """The part of the input `name` that this rank should load. `shape` is the whole's, by default the planned one."""
    plan = model.plan
    whole = sw.get_whole_graph(plan)
    inputs = _get_inputs(whole)
    if name not in inputs:
        raise sw.Error(f"the plan has no input {name}, only {', '.join(inputs)}", code="failed")
    dims = inputs[name].dims if shape is None else tuple(shape)
    if len(dims) != inputs[name].rank:
        raise sw.Error(f"the input {name} has {inputs[name].rank} dimensions, not {len(dims)}", code="failed")
    node = next(each.node for each in plan.inputs if whole.nodes[each.whole_node].name == name)
    layout = get_box_layout(plan.nodes[node].layout.outputs[0].replace(tensor=inputs[name].replace(dims=dims)))
    box = sw.get_device_piece(layout, model._storage.grid.device).box
    slices = tuple(slice(*box[dim]) for dim in range(len(dims)))
    return InputPart(slices, dims, model.device_mesh, get_placements(layout))
