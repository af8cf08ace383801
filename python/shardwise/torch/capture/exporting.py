"""Runs `torch.export` so that only shapes and types count, wherever the module's tensors lie."""

from __future__ import annotations

import contextlib
import inspect
import io
import os
import sys
import traceback
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from unittest import mock

import torch
from torch import Tensor, fx, nn
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode
from torch.overrides import TorchFunctionMode
from torch.utils.checkpoint import CheckpointFunction

from .custom_functions import CustomFunctions
from .errors import CaptureError
from .settings import Attribute, Drift, Settings, watch_settings
from .trees import Tree, is_plain

#: Export's names for the module's parts start with this.
PREFIX = "module."


@dataclass
class Export:
    #: Takes the tensors among the arguments' leaves, and gives those among the results'.
    program: torch.export.ExportedProgram
    results: Tree
    custom_functions: CustomFunctions
    settings: Settings
    drift: Drift


class _Guard(TorchFunctionMode):
    """Deals with what export would lose without a word, or refuse without need."""

    def __init__(self) -> None:
        super().__init__()
        self._last_draw: Tensor | None = None

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if getattr(func, "__self__", None) is Tensor.data:
            return args[0].detach() if func.__name__ == "__get__" else args[0].detach().copy_(args[1])
        if func is Tensor.register_hook:
            raise CaptureError("a hook on a tensor's gradient cannot be captured. Use a torch.autograd.Function.")
        # Models ask `if torch.rand([]) < rate` whether to skip a layer, even if the rate is 0.
        if func is Tensor.lt and args[0] is self._last_draw and isinstance(args[1], int | float) and args[1] <= 0:
            return torch.tensor(False)
        result = func(*args, **(kwargs or {}))
        if func is torch.rand and result.dim() == 0:
            self._last_draw = result
        return result


def _write_assigned(buffers: list[tuple[nn.Module, str, Tensor | None]]) -> None:
    """Turns `self.buffer = new` into a write, which export does only for the outermost module."""
    writes = []
    for part, name, old in buffers:
        new, part._buffers[name] = part._buffers.get(name), old
        if new is old:
            continue
        if old is not None and new is not None and old.shape == new.shape:
            writes.append((old, new.detach().clone()))
        elif name not in part._non_persistent_buffers_set:
            # Any other is taken for a cache, which the graph computes anew at each step.
            raise CaptureError(f"the forward pass gives {type(part).__name__}'s buffer {name} another shape")
    for old, new in writes:
        old.copy_(new)


class _Flat(nn.Module):
    """Takes and gives plain tensors, as export refuses containers that it does not know."""

    def __init__(self, module: nn.Module, call: _Caller) -> None:
        super().__init__()
        self.module, self.call = module, call

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        return self.call(self.module, iter(tensors))


class _Caller:
    """Calls a module on the tensors of a trace, and keeps what the program will not tell."""

    def __init__(self, arguments: Tree) -> None:
        self._arguments = arguments
        self.results, self.has_returned = Tree(None), False
        self.read: dict[tuple[int, str], Attribute] = {}
        self.drift = Drift()

    def __call__(self, module: nn.Module, tensors: Iterator[Tensor]) -> tuple[Tensor, ...]:
        leaves = (next(tensors) if isinstance(leaf, Tensor) else leaf for leaf in self._arguments.leaves)
        bound = inspect.BoundArguments(inspect.signature(module.forward), self._arguments.rebuild(leaves))
        buffers = [(part, *item) for part in module.modules() for item in part._buffers.items()]
        with watch_settings(module, self.read, self.drift), _Guard():
            self.results = Tree(module(*bound.args, **bound.kwargs), "output")
        outputs = tuple(leaf.clone() for leaf in self.results.leaves if isinstance(leaf, Tensor))
        _write_assigned(buffers)
        self.has_returned = True
        return outputs


def _make_stand_in(tensor: Tensor, mode: FakeTensorMode, device: torch.device) -> Tensor:
    with mode:
        return torch.empty(tensor.shape, dtype=tensor.dtype, device=device)


def _put(part: nn.Module, kind: str, name: str, tensor: Tensor) -> None:
    getattr(part, kind)[name] = tensor


@contextlib.contextmanager
def _stand_in_for_state(module: nn.Module, mode: FakeTensorMode, device: torch.device) -> Iterator[None]:
    """Replaces the module's tensors that are distributed, or lie on another device."""
    stand_ins: dict[int, Tensor] = {}
    with contextlib.ExitStack() as stack:
        for part in module.modules():
            for kind in ("_parameters", "_buffers", "__dict__"):
                for name, tensor in list(getattr(part, kind).items()):
                    is_ordinary = type(tensor) in (Tensor, nn.Parameter) and tensor.device == device
                    if is_ordinary or not isinstance(tensor, Tensor):
                        continue
                    if id(tensor) not in stand_ins:
                        made = _make_stand_in(tensor, mode, device)
                        stand_ins[id(tensor)] = (
                            nn.Parameter(made, tensor.requires_grad) if kind == "_parameters" else made
                        )
                    stack.callback(_put, part, kind, name, tensor)
                    _put(part, kind, name, stand_ins[id(tensor)])
        yield


def _check(module: nn.Module, arguments: Tree) -> None:
    given = list(zip(arguments.paths, arguments.leaves, strict=True))
    for name, leaf in (*module.named_parameters(), *module.named_buffers(), *given):
        if not isinstance(leaf, Tensor):
            if not is_plain(leaf) and not callable(leaf):
                raise CaptureError(
                    f"the argument {name} has the type {type(leaf).__name__}. Arguments are tensors, numbers, "
                    "strings and None, in any tuples, lists, dictionaries and dataclasses."
                )
        elif nn.parameter.is_lazy(leaf):
            raise CaptureError(f"{name} has no shape yet. Call a lazy module once before planning it.")
        elif leaf.layout != torch.strided or leaf.is_nested or leaf.is_quantized:
            raise CaptureError(f"{name} is sparse, nested or quantised, which is not supported")
    for name, part in module.named_modules():
        if part._backward_hooks or part._backward_pre_hooks:
            raise CaptureError(f"{name or 'the module'} has a backward hook, which cannot be captured")


def _is_models_code(frame: traceback.FrameSummary) -> bool:
    machinery = (os.path.dirname(__file__), os.path.dirname(torch.__file__), "<")
    is_layer = frame.name == "forward" and frame.filename.startswith(os.path.dirname(nn.__file__))
    return is_layer or not frame.filename.startswith(machinery)


@contextlib.contextmanager
def _hurrying(caller: _Caller) -> Iterator[None]:
    """Export spends a third of its time on each node's stack trace, and on code for graphs that nothing here runs."""
    recompile = fx.GraphModule.recompile
    with (
        mock.patch.object(fx.config, "do_not_emit_stack_traces", True),
        mock.patch.object(fx.GraphModule, "recompile", lambda self: None if caller.has_returned else recompile(self)),
    ):
        yield


def _export_quietly(module: nn.Module, inputs: tuple[Tensor, ...]) -> torch.export.ExportedProgram:
    """Where a branch depends on data, export prints all of the graph so far. The model's line says more."""
    printed = io.StringIO()
    try:
        with contextlib.redirect_stderr(printed):
            return torch.export.export(module, inputs, strict=False)
    except GuardOnDataDependentSymNode as error:
        printed.truncate(0)
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if _is_models_code(frame)]
        raise CaptureError(
            "the module's control flow or shapes depend on a tensor's values, but a plan needs one graph with fixed "
            "shapes. Choose with torch.where instead.\n" + "".join(traceback.format_list(frames[-1:]))
        ) from error
    finally:
        sys.stderr.write(printed.getvalue())


def export(module: nn.Module, arguments: Tree, hurries: bool) -> Export:
    _check(module, arguments)
    # A model on the meta device would lose the values of the tensors that it makes while it runs.
    device = next((weight.device for weight in module.parameters() if not weight.is_meta), torch.device("cpu"))
    mode, custom_functions = FakeTensorMode(allow_non_fake_inputs=True), CustomFunctions()
    caller = _Caller(arguments)
    with (
        torch.inference_mode(False),
        torch.enable_grad(),
        torch.autocast(device.type, enabled=False),
        # What to recompute is the plan's choice, and its batch norms always see the whole batch.
        mock.patch.object(CheckpointFunction, "apply", lambda run, _, *args: run(*args)),
        mock.patch.object(nn.SyncBatchNorm, "forward", nn.BatchNorm1d.forward),
        _stand_in_for_state(module, mode, device),
        custom_functions.recording(),
        _hurrying(caller) if hurries else contextlib.nullcontext(),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", r"The tensor attributes? \S*\._flat_weights")
        # One tensor that is passed twice must still be two inputs.
        inputs = tuple(_make_stand_in(leaf, mode, device) for leaf in arguments.leaves if isinstance(leaf, Tensor))
        program = _export_quietly(_Flat(module, caller), inputs)
    return Export(program, caller.results, custom_functions, Settings(caller.read.values()), caller.drift)
