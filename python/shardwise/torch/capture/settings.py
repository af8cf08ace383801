"""The Python values that a trace depends on, and that its graph holds as constants."""

from __future__ import annotations

import contextlib
import operator
import pickle
import random
import sys
import warnings
from collections.abc import Iterable, Iterator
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


class Settings:
    """The attributes of modules that a forward pass read, such as a rate of dropout, with their values."""

    def __init__(self, attributes: Iterable[Attribute]) -> None:
        listed = list(attributes)
        self._parts, self._names = [part for part, _ in listed], [name for _, name in listed]
        self._values = self._read()

    def _read(self) -> list[Any]:
        return list(map(dict.get, map(vars, self._parts), self._names))

    def are_unchanged(self) -> bool:
        values = self._read()
        if not all(map(operator.is_, values, self._values)):
            if not all(map(_is_same, values, self._values)):
                return False
            self._values = values
        return True


def _get_generator_states() -> dict[str, object]:
    numpy_random = sys.modules.get("numpy.random")
    return {"random": random.getstate(), "numpy.random": numpy_random and pickle.dumps(numpy_random.get_state())}


@contextlib.contextmanager
def watch_settings(module: nn.Module, read: dict[tuple[int, str], Attribute]) -> Iterator[None]:
    """Around a forward pass. Enters what it reads in `read`, and warns if it would act otherwise the next time."""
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
            warnings.warn(
                f"the forward pass changes {type(part).__name__}.{name}, but in a plan every step starts from "
                f"{before}. Keep such a number in a buffer.",
                stacklevel=1,
            )
    for name, state in _get_generator_states().items():
        if states[name] not in (None, state):
            warnings.warn(
                f"the forward pass draws from {name}, but in a plan every step gets the same draw. Use torch.rand.",
                stacklevel=1,
            )
