"""Walks through an exported program, and builds its graph."""

from __future__ import annotations

import functools
import operator
import os
import re
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch._ops import OpOverload
from torch._subclasses import FakeTensor
from torch.export.graph_signature import InputKind

import shardwise as sw

from .aliases import Variable
from .custom_functions import MARKER
from .errors import CaptureError
from .exporting import PREFIX, Export
from .translator import Translator, find_leaves
from .values import Content, Packed, Shape, Unknown, Value, make_empty, make_listed, unpack

higher_order = torch.ops.higher_order


def _find_attribute(module: nn.Module, path: str) -> Any:
    """None if there is none. Modules in lists have numbers for names, so no attribute getter serves."""
    found: Any = module
    for name in path.split("."):
        found = getattr(found, name, None)
    return found


def _can_list(tensor: Tensor) -> bool:
    """Whether a graph can spell out its elements, which it does in doubles."""
    if tensor.is_meta or tensor.numel() > sw.MAX_FOLDED_ELEMENTS or Shape.of(tensor).needs_packing:
        return False
    return tensor.is_floating_point() or tensor.double().to(tensor.dtype).equal(tensor)


class Walk:
    """One pass over the program. The buffers in `changing` become frozen weights, and the others constants."""

    def __init__(self, module: nn.Module, export: Export, input_names: Sequence[str], changing: set[str]) -> None:
        self.translator = Translator()
        self.builder = self.translator.builder
        self.stored: dict[str, Callable[[], Tensor]] = {}
        #: The tensors that the program takes besides its arguments.
        self.state: dict[str, Variable] = {}
        self._module, self._export, self._changing = module, export, changing
        self._names = {id(tensor): name for name, tensor in (*module.named_buffers(), *module.named_parameters())}
        self._modules = dict(module.named_modules(remove_duplicate=False))

        program, names = export.program, iter(input_names)
        sources = [
            self._add_source("input", next(names), node.meta["val"])
            if spec.kind == InputKind.USER_INPUT
            else self._add_state(str(spec.target), node)
            for spec, node in zip(
                program.graph_signature.input_specs, program.graph.find_nodes(op="placeholder"), strict=True
            )
        ]
        self.results: list[Variable] = self._run(program.graph_module, sources)

    def get_changed(self) -> dict[str, Variable]:
        return {name: variable for name, variable in self.state.items() if variable.version > 0}

    def add_output(self, content: Content, name: str) -> None:
        if isinstance(content, Unknown):
            raise CaptureError(content.reason)
        if isinstance(content, Packed):
            raise CaptureError(f"{name} is complex or has more than {sw.MAX_RANK} dimensions, which no output can")
        self.builder.begin_node(name)
        self.builder.add_output(content.held, name)

    def _add_source(self, role: str, name: str, example: Tensor) -> Variable:
        shape = Shape.of(example)
        if shape.is_empty:
            return Variable(make_empty(self.builder, shape), example)
        if shape.needs_packing:
            reason = f"{name} is complex or has more than {sw.MAX_RANK} dimensions, which no input or weight can"
            return Variable(Unknown(reason), example)
        held = self.builder.add_source(role, name, shape.to_graph())
        return Variable(Value.wrap(self.builder, held, role == "weight"), example)

    def _add_stored(self, key: str, example: Tensor, load: Callable[[], Tensor]) -> Variable:
        shape, self.stored[key] = Shape.of(example), load
        held = self.builder.make_stored(shape.pack().to_graph(), key)
        return Variable(unpack(Value.wrap(self.builder, held), shape), example)

    def _add_state(self, target: str, node: fx.Node) -> Variable:
        name, example = target.removeprefix(PREFIX), node.meta["val"]
        tensor = _find_attribute(self._module, name) if target.startswith(PREFIX) else None
        is_attribute = isinstance(tensor, Tensor)
        tensor = tensor if is_attribute else self._export.program.constants[target]
        is_own = is_attribute or id(tensor) in self._names
        name = self._names.setdefault(id(tensor), name)
        if name in self.state:
            return self.state[name]
        if not is_own:
            variable = self._add_lifted(name, node, tensor)
        elif isinstance(tensor, nn.Parameter) and tensor.requires_grad:
            variable = self._add_source("weight", name, example)
        elif isinstance(tensor, nn.Parameter) or name in self._changing:
            variable = self._add_source("frozen_weight", name, example)
        else:
            variable = self._add_stored(name, example, functools.partial(_find_attribute, self._module, name))
        return self.state.setdefault(name, variable)

    def _add_lifted(self, key: str, node: fx.Node, tensor: object) -> Variable:
        """A tensor that the forward pass spells out, or finds outside the module."""
        if not isinstance(tensor, Tensor):
            return Variable(Unknown(f"an operator gets a {type(tensor).__name__}, which is not supported"), None)
        example, reads = node.meta["val"], f"the forward pass reads a tensor of shape {list(tensor.shape)}"
        if tensor.requires_grad:
            return Variable(Unknown(f"{reads} that needs a gradient, but is no parameter of the module"), example)
        if isinstance(tensor, FakeTensor):
            return Variable(Unknown(f"{reads} that torch.export could not trace"), example)
        # One that was found may change in place between steps.
        is_spelled_out = all(user.target is torch.ops.aten.lift_fresh_copy.default for user in node.users)
        if is_spelled_out and _can_list(tensor):
            return Variable(make_listed(self.builder, tensor), example)
        return self._add_stored(key, example, lambda: tensor)

    def _run(self, graph_module: fx.GraphModule, inputs: Sequence[Any]) -> Any:
        made: dict[fx.Node, Any] = {}
        remaining = iter(inputs)
        for node in graph_module.graph.nodes:
            args, kwargs = fx.node.map_arg((node.args, node.kwargs), made.__getitem__)
            if node.op == "placeholder":
                made[node] = next(remaining)
            elif node.op == "get_attr":
                made[node] = _find_attribute(graph_module, node.target)
            elif node.op == "output":
                return args[0]
            else:
                made[node] = self._call(node, args, kwargs)
        raise AssertionError("a graph ends with its output")

    def _call(self, node: fx.Node, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        target, translator = node.target, self.translator
        if target is operator.getitem:
            return args[0] if isinstance(args[0], Variable) else args[0][args[1]]
        if target is higher_order.wrap_with_set_grad_enabled:
            with translator.using(has_gradients=args[0]):
                return self._run(args[1], args[2:])
        if target is higher_order.wrap_with_autocast:
            with translator.using(autocasts=args[2]):
                return self._run(args[4], args[5:])

        path = self._get_path(node)
        translator.locate = lambda: _locate(node, path)
        if target is MARKER:
            callee, rule, told = self._export.custom_functions.describe(args[1])
            self._begin_node(path, callee.name)
            return translator.call_function(callee, rule, {"tensors": list(args[0])} | told, list(node.meta["val"]))
        if isinstance(target, OpOverload):
            self._begin_node(path, target.overloadpacket.__name__.strip("_"))
            return translator.call(target, args, kwargs, node.meta.get("val"))
        # What is left is arithmetic on numbers that depend on data, or control flow.
        unknowns = [x.read() for x in find_leaves(Variable, list(args)) if x.example is None]
        if isinstance(target, torch._ops.HigherOrderOperator) or not unknowns:
            raise CaptureError(f"{getattr(target, '__name__', target)} is not supported.{translator.locate()}")
        return Variable(unknowns[0], None)

    def _get_path(self, node: fx.Node) -> str:
        paths = [path for path, _ in (node.meta.get("nn_module_stack") or {}).values() if path.startswith(PREFIX)]
        return paths[-1].removeprefix(PREFIX) if paths else ""

    def _begin_node(self, path: str, what: str) -> None:
        """A layer of PyTorch's own names its node. In any other module, the operator's name follows."""
        part = self._modules.get(path)
        is_layer = path and part is not None and not part._modules and type(part).__module__.startswith("torch.nn.")
        self.builder.begin_node(path if is_layer else f"{path}.{what}".lstrip("."), path)


def _locate(node: fx.Node, path: str) -> str:
    """The module, and the last frame of its code, to follow an error's message."""
    frames = re.findall(r" *File .*\n.*", node.meta.get("stack_trace") or "")
    theirs = [frame for frame in frames if os.path.dirname(__file__) not in frame]
    return "\n".join(["", f"In {path or 'the module'}:", *theirs[-1:]])
