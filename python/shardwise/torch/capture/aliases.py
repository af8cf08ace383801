"""Makes writes functional: a write to a view gives its base a new value, and the other views follow."""

from __future__ import annotations

from collections.abc import Callable

from torch import Tensor

import shardwise as sw

from .errors import CaptureError
from .values import Content, Origin, Unknown, Value, replace_slice, where


class Variable:
    """One of PyTorch's tensors, whose content can change. A view has a `base`, and `derive` makes it from that."""

    __slots__ = ("_content", "_seen", "base", "derive", "example", "root", "version")

    def __init__(
        self,
        content: Content,
        example: Tensor | None,
        base: Variable | None = None,
        derive: Callable[[Content], Content] | None = None,
    ) -> None:
        self.example, self.base, self.derive = example, base, derive
        self.root: Variable = self if base is None else base.root
        #: Of a root, the number of writes to it and to its views.
        self.version = 0
        self._content, self._seen = content, self.root.version

    def read(self) -> Content:
        if self._seen != self.root.version and self.base is not None and self.derive is not None:
            source = self.base.read()
            self._content = source if isinstance(source, Unknown) else self.derive(source)
            self._seen = self.root.version
        return self._content

    def write(self, content: Content) -> None:
        if self.base is None:
            self.version += 1
        else:
            assert self.derive is not None
            self.base.write(_put_back(self.base.read(), self.derive, content))
        self._content, self._seen = content, self.root.version


def keep_history(old: Content, new: Content) -> Content:
    """A write that autograd does not see: the result has the new elements, and passes its gradient to the old."""
    if not isinstance(old, Value) or not isinstance(new, Value):
        return new
    if not old.has_gradient:
        return new.detach()
    # Where the old element is infinite, this difference is NaN.
    zeros = old - old.detach()
    return new.detach() + where(zeros.unary("is_nan"), 0, zeros)


def _put_back(base: Content, derive: Callable[[Content], Content], new: Content) -> Content:
    """`base`, with `new` where its view lies. It undoes the operators that lead from the one to the other."""
    for content in (new, base):
        if isinstance(content, Unknown):
            return content
    view = derive(base)
    while view is not base:
        if not isinstance(view, Value) or not isinstance(new, Value) or view.origin is None:
            raise CaptureError("a write to a view of a complex tensor, or of one of another type, is not supported")
        new, view = _undo(view.origin, new), view.origin.inputs[0]
    return new


def _undo(origin: Origin, new: Value) -> Content:
    source = origin.inputs[0]
    match origin.op:
        case sw.ReshapeAttrs():
            return new.reshape(source.dims)
        case sw.TransposeAttrs(permutation=order):
            return new.permute(order.index(dim) for dim in range(new.rank))
        case sw.SliceAttrs(dim=dim, start=start, step=step):
            return replace_slice(source, new, dim, start, step)
        case sw.GatherAttrs(dim=dim):
            indices = origin.inputs[1]
            updates = new.reshape((*source.dims[:dim], indices.count, *source.dims[dim + 1 :]))
            return source.apply(sw.ScatterAttrs(dim), indices.along(dim, source.rank), updates)
        case sw.ElementUnaryAttrs(function="detach"):
            return keep_history(source, new)
    raise CaptureError(f"a write to a view that was made by {origin.op.type} is not supported")
