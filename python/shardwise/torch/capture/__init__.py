"""Turns a PyTorch module into a graph."""

from __future__ import annotations

import contextlib
import inspect
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, cast

import torch
from torch import Tensor, nn

import shardwise as sw

from .captured import Captured, get_argument_tree, get_key
from .errors import CaptureError
from .exporting import export
from .program import Walk
from .table import register_rule
from .trees import Tree, is_plain
from .values import Shape, Value

__all__ = ["CaptureError", "Captured", "capture", "get_key", "register_rule"]


def capture(
    module: nn.Module, args: Sequence[Any], kwargs: Mapping[str, Any] | None = None, precision: str | None = None
) -> Captured:
    """The graph of `module(*args, **kwargs)`, in the module's present mode.

    Only shapes and types are read, so parameters and inputs may be on the meta device, or be DTensors.
    """

    def capture_once() -> Captured:
        with contextlib.suppress(Exception):
            return _capture(module, args, kwargs, precision, hurries=True)
        # Only this way can an error name the line of the model.
        return _capture(module, args, kwargs, precision, hurries=False)

    captured = capture_once()
    if causes := "; and it ".join(captured.drift.causes):
        with captured.drift.applied():
            if not _computes_alike(captured, capture_once()):
                raise CaptureError(
                    f"a plan repeats one graph, but the next step has another. The forward pass {causes}"
                )
        warnings.warn(f"every step will repeat the first, although the forward pass {causes}", stacklevel=2)
    return captured


def _computes_alike(first: Captured, second: Captured) -> bool:
    def is_alike(key: str) -> bool:
        old, new = first.get_stored(key), second.get_stored(key)
        return old is new or old.is_meta or torch.allclose(old, new, 0, 0, equal_nan=True)

    keys = (step.key for step in first.graph.constant_steps if step.kind == "stored")
    return first.graph == second.graph and all(map(is_alike, keys))


def _capture(
    module: nn.Module, args: Sequence[Any], kwargs: Mapping[str, Any] | None, precision: str | None, hurries: bool
) -> Captured:
    signature = inspect.signature(module.forward)
    arguments = get_argument_tree(signature, args, kwargs or {})
    exported = export(module, arguments, hurries)
    results = exported.results
    taken = {name for name, _ in (*module.named_parameters(), *module.named_buffers())}
    input_names, result_names = _name_tensors(arguments, taken), _name_tensors(results, taken)

    # Which buffers change shows only on the way, and decides what kind of source they are.
    walk = Walk(module, exported, list(filter(None, input_names)), set())
    if changed := walk.get_changed():
        walk = Walk(module, exported, list(filter(None, input_names)), set(changed))

    outputs = {}
    for name, variable in zip(filter(None, result_names), walk.results, strict=True):
        content = variable.read()
        if not isinstance(content, Value) or not content.shape.is_empty:
            walk.add_output(content, name)
            outputs[name] = Shape.of(cast(Tensor, variable.example))
    if not outputs:
        raise CaptureError("the module returns no tensor that has elements")
    updates = _add_updates(module, walk, taken)

    graph = sw.recognize_operators(walk.builder.finish()).with_untrained(_find_untrained(module))
    if precision is not None:
        graph = sw.use_mixed_precision(graph, precision)
    read = {node.name for node in graph.nodes if node.role == "input"}
    # An object such as a cache of keys would hold the tensors of the trace.
    results.leaves = [leaf if isinstance(leaf, Tensor) or is_plain(leaf) else None for leaf in results.leaves]
    return Captured(
        graph=graph,
        outputs=tuple(outputs),
        loss=_find_loss(outputs),
        updates=updates,
        functions=walk.translator.functions,
        drift=exported.drift,
        _key=get_key(module, args, kwargs),
        _settings=exported.settings,
        _signature=signature,
        _input_names=tuple(name if name in read else None for name in input_names),
        _results=results,
        _result_names=tuple(name if name in outputs else None for name in result_names),
        _stored=walk.stored,
    )


def _claim(name: str, taken: set[str]) -> str:
    while name in taken:
        name += "_"
    taken.add(name)
    return name


def _name_tensors(tree: Tree, taken: set[str]) -> list[str | None]:
    pairs = zip(tree.paths, tree.leaves, strict=True)
    return [_claim(path, taken) if isinstance(leaf, Tensor) else None for path, leaf in pairs]


def _add_updates(module: nn.Module, walk: Walk, taken: set[str]) -> dict[str, str]:
    may_change = dict(module.named_buffers()) | {n: p for n, p in module.named_parameters() if not p.requires_grad}
    updates = {}
    for name, variable in walk.get_changed().items():
        if name not in may_change:
            raise CaptureError(
                f"the forward pass changes {name}, which only a buffer or a frozen parameter may. "
                "Register it as a buffer, or change it between steps."
            )
        content, output = variable.read(), _claim(f"{name}:new", taken)
        walk.builder.begin_node(output)
        walk.add_output(content.detach() if isinstance(content, Value) else content, output)
        updates[output] = name
    return updates


def _find_untrained(module: nn.Module) -> list[sw.UntrainedTensor]:
    left_out: list[tuple[str, Tensor, str]] = [
        (name, tensor, "requires_grad is false")
        for name, tensor in module.named_parameters()
        if not tensor.requires_grad
    ]
    left_out += [(name, tensor, "a buffer") for name, tensor in module.named_buffers()]
    return [sw.UntrainedTensor(name, Shape.of(t).pack().to_graph(), why) for name, t, why in left_out if t.numel() > 0]


def _find_loss(outputs: Mapping[str, Shape]) -> str | None:
    numbers = [name for name, (dims, dtype) in outputs.items() if dtype.is_floating_point and set(dims) <= {1}]
    return next((name for name in numbers if name.endswith(".loss")), numbers[0] if numbers else None)
