"""What single classes have beyond their tables. `_build` puts each first among the bases of its class."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

import shardwise
from shardwise._values import Comparable, Record, Value, fields_to_plain

if TYPE_CHECKING:
    from shardwise._api import Parallelization, Range

_MAPPING = "abc.Mapping[str, Any]"


class Operator(Record):
    _other_forms = (_MAPPING,)


class Activation(Record):
    _other_forms = ("str", _MAPPING)


class Blocks(Record):
    _other_forms = ("int", "abc.Sequence[int]")


class TensorShape(Record):
    _other_forms = ("str", _MAPPING)


class ParallelTensorShape(Record):
    _other_forms = ("TensorShape", "str", _MAPPING)

    @classmethod
    def _convert(cls, given: object) -> object:
        if isinstance(given, str):
            return shardwise.parse_shape(given)
        if isinstance(given, shardwise.TensorShape):
            return shardwise.lift_to_parallel(given)
        return super()._convert(given)

    def __repr__(self) -> str:
        return f"parse_shape({str(self)!r})"


class Region(Comparable):
    _other_forms = ("abc.Sequence[abc.Sequence[int] | abc.Sequence[abc.Sequence[int]]]",)
    if TYPE_CHECKING:
        _items: tuple[Range, ...]

    def __len__(self) -> int:
        return len(self._items)

    def __getitem__(self, dim: int) -> Range:
        return self._items[dim]

    def __iter__(self) -> Iterator[Range]:
        return iter(self._items)

    def __repr__(self: Any) -> str:
        return f"Region({self.to_json().replace(',', ', ')})"


class ParallelizationView(Value):
    def __len__(self: Any) -> int:
        return int(self._size)

    @overload
    def __getitem__(self, index: int) -> Parallelization: ...
    @overload
    def __getitem__(self, index: slice) -> list[Parallelization]: ...
    def __getitem__(self: Any, index: int | slice) -> Any:
        chosen = range(len(self))[index]
        return list(map(self._at, chosen)) if isinstance(chosen, range) else self._at(chosen)

    def __iter__(self: Any) -> Iterator[Parallelization]:
        return map(self._at, range(len(self)))

    def __repr__(self) -> str:
        return f"<{len(self)} parallelizations>"


class _FromFile(Record):
    _other_forms = ("str", "os.PathLike[str]", _MAPPING)

    def to_json(self) -> str:
        """The content of its file."""
        return json.dumps(fields_to_plain(self))

    @classmethod
    def _convert(cls: Any, given: object) -> object:
        if not isinstance(given, (str, os.PathLike)):
            return super()._convert(given)
        # No such file is nearly this long, and a device may never end.
        with Path(given).open(encoding="utf-8") as file:
            return cls.from_json(file.read(1 << 25))


class Cluster(_FromFile):
    pass


class ClusterDevice(Record):
    _other_forms = ("str", _MAPPING)

    @classmethod
    def _convert(cls, given: object) -> object:
        if isinstance(given, str):
            return shardwise.get_device(given)
        if isinstance(given, Mapping) and "like" in given:
            changes = dict(given)
            return shardwise.get_device(changes.pop("like")).replace(**changes)
        return super()._convert(given)


class Recipe(_FromFile):
    pass


class Target(_FromFile):
    @classmethod
    def _convert(cls, given: object) -> object:
        is_name = isinstance(given, str) and not given.endswith(".json") and os.sep not in given
        return shardwise.get_built_in_target(str(given)) if is_name else super()._convert(given)


class Graph(Comparable):
    def __repr__(self: Any) -> str:
        return f"<Graph of {len(self.nodes)} nodes>"


class Plan(Comparable):
    def __repr__(self: Any) -> str:
        mesh = "x".join(str(axis.size) for axis in self.cluster.mesh)
        cost = f"step_seconds={self.step_seconds:.4g}, peak_bytes={self.peak_bytes}"
        return f"<Plan of {len(self.nodes)} nodes on {mesh} devices: {cost}>"
