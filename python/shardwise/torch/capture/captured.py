"""A module's graph, with what it takes to run the graph in the module's place."""

from __future__ import annotations

import inspect
import itertools
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

import shardwise as sw

from .opaque import Functions, get_function, pack
from .settings import Drift, Settings
from .trees import Tree

_get_hooks = operator.attrgetter("_forward_pre_hooks", "_forward_hooks", "_backward_pre_hooks", "_backward_hooks")


def get_argument_tree(signature: inspect.Signature, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Tree:
    """A call's arguments under their parameters' names, however they were passed."""
    return Tree(dict(signature.bind(*args, **dict(sorted(kwargs.items()))).arguments))


def get_key(module: nn.Module, args: Sequence[Any], kwargs: Mapping[str, Any] | None = None) -> object:
    """Follows shapes, types, other arguments, the submodules with their modes and hooks, and what is frozen."""
    # Every step asks, and `modules()` and `parameters()` spend most of their time on names.
    parts, parents = [module], set()
    for part in parts:
        if part._modules and part not in parents:
            parents.add(part)
            parts += [child for child in part._modules.values() if child is not None]
    return (
        Tree((tuple(args), dict(kwargs or {}))).describe(),
        parts,
        [part.training for part in parts],
        [weight.requires_grad for part in parts for weight in part._parameters.values() if weight is not None],
        list(map(dict, filter(None, itertools.chain.from_iterable(map(_get_hooks, parts))))),
    )


@dataclass(frozen=True)
class Captured:
    """The result of `capture`."""

    #: After all passes. Weights have the names of `named_parameters`, so tied ones are there once.
    graph: sw.Graph
    #: The graph's output nodes that are the module's results.
    outputs: tuple[str, ...]
    #: The output named `loss`, or else the first that is one floating-point number.
    loss: str | None
    #: From an output node to the buffer, or frozen parameter, whose new value it is.
    updates: dict[str, str]
    #: What the opaque nodes run, by their `name` and `arguments`.
    functions: Functions
    drift: Drift

    _key: object
    _settings: Settings
    _signature: inspect.Signature
    #: For each leaf of the arguments, the graph's input that it is.
    _input_names: tuple[str | None, ...]
    #: Its leaves are those of the results that the graph does not compute.
    _results: Tree
    #: For each leaf of the results, the output that it is.
    _result_names: tuple[str | None, ...]
    _stored: dict[str, Callable[[], Tensor]]

    @property
    def planned_loss(self) -> str | None:
        """The only output whose gradient a plan counts. Any number but one named `loss` may be a mere part of it."""
        return self.loss if self.loss and self.loss.endswith(".loss") else None

    def serves(self, key: object) -> bool:
        """Whether a call for which `get_key` gave this has the same graph."""
        return key == self._key and self._settings.are_unchanged()

    def flatten_inputs(self, args: Sequence[Any], kwargs: Mapping[str, Any] | None = None) -> dict[str, Tensor]:
        """The tensors among a call's arguments that the graph reads, by the names of its inputs."""
        leaves = get_argument_tree(self._signature, args, kwargs or {}).leaves
        return {name: leaf for name, leaf in zip(self._input_names, leaves, strict=True) if name is not None}

    def unflatten_outputs(self, values: Sequence[Tensor]) -> Any:
        """What the module would return, from a tensor for each of `outputs`."""
        computed = dict(zip(self.outputs, values, strict=True))

        def fill(name: str | None, leaf: Any) -> Any:
            if name is not None:
                return computed[name]
            return torch.empty(leaf.shape, dtype=leaf.dtype, device=values[0].device) if torch.is_tensor(leaf) else leaf

        return self._results.rebuild(map(fill, self._result_names, self._results.leaves))

    def get_stored(self, key: str) -> Tensor:
        """The present value of a `stored` constant."""
        return pack(self._stored[key]().detach())

    def get_function(self, op: sw.OpaqueAttrs) -> Callable[..., tuple[Tensor, ...]]:
        """What an opaque operator, or a task of it, runs."""
        return get_function(self.functions, op)
