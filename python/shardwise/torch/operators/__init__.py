"""Runs the operators' tasks on plain local tensors, forward and backward, without autograd."""

from .constants import Constant
from .dtypes import from_torch_dtype, to_torch_dtype
from .interface import Clock, Context, Group, Kernel
from .registry import make_kernel

__all__ = [
    "Clock",
    "Constant",
    "Context",
    "Group",
    "Kernel",
    "from_torch_dtype",
    "make_kernel",
    "to_torch_dtype",
]
