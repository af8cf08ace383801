"""The Python values that a trace depends on, and that its graph holds as constants."""

from __future__ import annotations

import contextlib
import itertools
import operator
import pickle
import random
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any
from unittest import mock

from torch import Tensor, nn

from .trees import Tree, is_plain

#: Every module has these. `get_key` follows those that can change a graph.
_STANDARD = frozenset([*vars(nn.Module()), "__dict__"])

Attribute = tuple[nn.Module, str]


def _is_same(new: object, old: object) -> bool:
    """A tensor that is an attribute itself is looked up at each step, and one in a container is not."""
    if new is old:
        return True
    first, second = Tree(new), Tree(old)
    return first.describe() == second.describe() and (
        isinstance(new, Tensor)
        or all(a is b for a, b in zip(first.leaves, second.leaves, strict=True) if isinstance(a, Tensor))
    )


def _watch_contents(value: Any) -> Iterable[Any]:
    """A live view of what can be replaced within a list, a dictionary or an object such as a configuration."""
    if isinstance(value, list):
        return value
    if isinstance(value, dict):
        return value.values()
    return () if callable(value) or isinstance(value, Tensor) else getattr(value, "__dict__", {}).values()


class Settings:
    """The attributes of modules that a forward pass read, such as a rate of dropout, with their values."""

    def __init__(self, attributes: Iterable[Attribute]) -> None:
        listed = list(attributes)
        self._parts, self._names = [part for part, _ in listed], [name for _, name in listed]
        self._remember()

    def _read_attributes(self) -> list[Any]:
        return list(map(dict.get, map(vars, self._parts), self._names))

    def _read_contents(self) -> list[Any]:
        return list(itertools.chain.from_iterable(self._views))

    def _remember(self) -> None:
        self._values = self._read_attributes()
        distinct = {id(value): value for value in self._values if not is_plain(value)}
        self._views = list(map(_watch_contents, distinct.values()))
        self._contents = self._read_contents()

    def are_unchanged(self) -> bool:
        values, contents = self._read_attributes(), self._read_contents()
        if len(contents) != len(self._contents):
            return False
        if all(map(operator.is_, values, self._values)) and all(map(operator.is_, contents, self._contents)):
            return True
        if not (all(map(_is_same, values, self._values)) and _is_same(contents, self._contents)):
            return False
        self._remember()
        return True


@dataclass
class Drift:
    """How a forward pass leaves Python's state for the next one."""

    #: What it does and what to do instead, in words.
    causes: list[str] = field(default_factory=list)
    numbers: list[tuple[Attribute, object]] = field(default_factory=list)

    @contextlib.contextmanager
    def applied(self) -> Iterator[None]:
        """Export undoes changes to attributes. Generators have moved on by themselves."""
        with contextlib.ExitStack() as stack:
            for (part, name), number in self.numbers:
                stack.enter_context(mock.patch.object(part, name, number))
            yield


def _get_generator_states() -> dict[str, object]:
    numpy_random = sys.modules.get("numpy.random")
    return {"random": random.getstate(), "numpy.random": numpy_random and pickle.dumps(numpy_random.get_state())}


@contextlib.contextmanager
def watch_settings(module: nn.Module, read: dict[tuple[int, str], Attribute], drift: Drift) -> Iterator[None]:
    """Around a forward pass. Enters what it reads in `read`, and what it changes in `drift`."""
    # While it traces, export shows some modules through other objects, which share their dictionaries.
    parts = {id(vars(part)): part for part in module.modules()}
    numbers: dict[tuple[int, str], float] = {}

    def get_attribute(part: nn.Module, name: str) -> Any:
        value = object.__getattribute__(part, name)
        if name not in _STANDARD:
            attributes = object.__getattribute__(part, "__dict__")
            key = id(attributes), name
            if key not in read and key[0] in parts and (name in attributes or is_plain(value)):
                read[key] = parts[key[0]], name
                if type(value) in (int, float) and name in attributes:
                    numbers[key] = value
        return value

    states = _get_generator_states()
    with mock.patch.object(nn.Module, "__getattribute__", get_attribute):
        yield
    for key, before in numbers.items():
        part, name = read[key]
        if (after := vars(part).get(name)) is not before and type(after) in (int, float) and after != before:
            drift.causes.append(f"changes {type(part).__name__}.{name}: keep such a number in a buffer")
            drift.numbers.append(((part, name), after))
    for name, state in _get_generator_states().items():
        if states[name] not in (None, state):
            drift.causes.append(f"draws from {name}: use torch.rand")
