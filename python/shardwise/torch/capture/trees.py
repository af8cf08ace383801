"""Takes nested arguments and results apart, and puts them together again."""

from __future__ import annotations

import copy
import dataclasses
import enum
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch.utils import _pytree as pytree

_PLAIN = (type(None), bool, int, float, complex, str, bytes, enum.Enum, torch.dtype, torch.device)


def is_plain(leaf: object) -> bool:
    """Whether `leaf` cannot hold a tensor, and prints alike in every process."""
    return isinstance(leaf, _PLAIN)


def _get_members(leaf: Any) -> dict[Any, Any] | None:
    """The members of the containers that PyTorch takes for leaves, such as a tokenizer's batch."""
    if isinstance(leaf, Mapping):
        return dict(leaf)
    if dataclasses.is_dataclass(leaf) and not isinstance(leaf, type):
        return {field.name: getattr(leaf, field.name) for field in dataclasses.fields(leaf)}
    return None


def _get_step(key: Any) -> str:
    return str(next(getattr(key, name) for name in ("key", "name", "idx") if hasattr(key, name)))


class Tree:
    """`leaves` has the leaves of a nested value, and `paths` their dotted names."""

    def __init__(self, value: Any, path: str = "") -> None:
        self.leaves: list[Any] = []
        self.paths: list[str] = []
        self._branches: list[tuple[Any, Tree] | None] = []
        found, self._spec = pytree.tree_flatten_with_path(value)
        for keys, leaf in found:
            here = ".".join(filter(None, [path, *map(_get_step, keys)]))
            members = None if isinstance(leaf, torch.Tensor) else _get_members(leaf)
            if members is None:
                self._branches.append(None)
                self.leaves.append(leaf)
                self.paths.append(here)
            else:
                branch = Tree(members, here)
                self._branches.append((leaf, branch))
                self.leaves += branch.leaves
                self.paths += branch.paths

    def rebuild(self, leaves: Iterator[Any]) -> Any:
        """The same structure around other leaves."""
        parts = [next(leaves) if b is None else _refill(b[0], b[1].rebuild(leaves)) for b in self._branches]
        return pytree.tree_unflatten(parts, self._spec)

    def describe(self) -> tuple[object, ...]:
        """All that a trace can depend on: each leaf's place, and its shape and type or else its value."""
        return tuple(zip(self.paths, map(_describe_leaf, self.leaves), strict=True))


def _describe_leaf(leaf: Any) -> tuple[Any, Any]:
    if isinstance(leaf, torch.Tensor):
        return leaf.shape, leaf.dtype
    if is_plain(leaf):
        return type(leaf), repr(leaf)
    # The object is kept, or else another could get its address.
    return type(leaf) if callable(leaf) else id(leaf), leaf


def _refill(container: Any, members: dict[Any, Any]) -> Any:
    if isinstance(container, Mapping):
        return type(container)(members)  # type: ignore[call-arg]
    filled = copy.copy(container)
    for name, member in members.items():
        object.__setattr__(filled, name, member)
    return filled
