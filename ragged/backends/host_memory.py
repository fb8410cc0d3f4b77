"""Host allocation. Large blocks are reused, since a fresh page costs as much as a copy into it."""

from __future__ import annotations

import os
from math import prod
from typing import Any

import numpy as np

from .dtypes import DType

_SMALLEST_POOLED = 1 << 20
_MOST_IDLE_BLOCKS = 8
_MOST_IDLE_BYTES = int(os.environ.get("RAGGED_HOST_POOL_MB", "1024")) << 20
_CACHE_LINE = 64

# Oldest first. Each use is one atomic dict operation, as a finalizer may not take a lock.
_idle: dict[int, np.ndarray] = {}


class _Lease:
    """The base of every view of a block. When the last view goes, the block is idle."""

    def __init__(self, block: np.ndarray, size: int) -> None:
        self._block = block
        address = block.ctypes.data
        self.__array_interface__ = {
            "data": (address + -address % _CACHE_LINE, False),
            "shape": (size,),
            "typestr": "|u1",
            "version": 3,
        }

    def __del__(self, idle: dict[int, np.ndarray] = _idle, room: int = _MOST_IDLE_BYTES) -> None:
        idle[id(self._block)] = self._block
        for age, (key, block) in enumerate(reversed(idle.copy().items())):
            room -= block.size
            if room < 0 or age >= _MOST_IDLE_BLOCKS:
                idle.pop(key, None)


def _block(size: int) -> np.ndarray:
    for key, block in reversed(_idle.copy().items()):
        if size <= block.size <= size + size // 4 and _idle.pop(key, None) is not None:
            return block
    return np.empty(size, np.uint8)


def empty(shape: tuple[int, ...], dtype: DType) -> Any:
    size = prod(shape) * dtype.itemsize
    try:
        if not _SMALLEST_POOLED <= size <= _MOST_IDLE_BYTES - _CACHE_LINE:
            return np.empty(shape, dtype)
        return np.asarray(_Lease(_block(size + _CACHE_LINE), size)).view(dtype).reshape(shape)
    except (MemoryError, ValueError):
        raise MemoryError(
            f"A {dtype} result of shape {shape} needs {size / 2**30:,.1f} GiB, more than the host "
            "has. Work on fewer rows at a time, or shorten the longest."
        ) from None


def release() -> None:
    _idle.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=release)
