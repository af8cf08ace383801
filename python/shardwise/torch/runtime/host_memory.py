"""Lets a step on the CPU reuse the last one's memory, as an accelerator's caching allocator does."""

from __future__ import annotations

import ctypes
import os
import platform

# From glibc's malloc.h.
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
#: glibc raises its threshold up to this by itself, but no longer once any has been set.
_MOST_HEAP_BLOCK_BYTES = 32 << 20

_kept_bytes = 2 * _MOST_HEAP_BLOCK_BYTES


def keep_free_memory(size: int) -> None:
    """Otherwise `zero_grad` gives the gradients' pages back to the system, and each step must fault them in again."""
    global _kept_bytes
    is_tuned = any(name.startswith("MALLOC_") and name.endswith("_") for name in os.environ)
    is_tuned |= "glibc.malloc" in os.environ.get("GLIBC_TUNABLES", "")
    if size <= _kept_bytes or is_tuned or platform.libc_ver()[0] != "glibc":
        return
    _kept_bytes, set_option = size, ctypes.CDLL(None).mallopt
    if set_option(_M_MMAP_THRESHOLD, _MOST_HEAP_BLOCK_BYTES):
        set_option(_M_TRIM_THRESHOLD, min(size, 2**31 - 1))
