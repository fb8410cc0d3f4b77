"""Allocating host arrays, with a pool that reuses large blocks of memory.

The first write to a fresh page costs about as much as the copy itself, so reuse saves time. A
*lease* is the object that owns a block while arrays use it. Blocks too large for the pool are
handled by ``oversized``.
"""

from __future__ import annotations

import ctypes
import itertools
import os
import weakref
from collections.abc import Callable
from math import prod

import numpy as np

from ..basics.dtypes import DType
from . import oversized

SMALLEST_POOLED = 1 << 20
_MOST_IDLE_BLOCKS = 8
_MOST_IDLE_BYTES = int(os.environ.get("RAGGED_HOST_POOL_MB", "1024")) << 20
_LIMIT_IS_STRICT = "RAGGED_HOST_POOL_MB" in os.environ
_PAGE = 4096

# Arrays start at different offsets within a page to avoid 4K aliasing: a CPU stalls a load that
# follows a store to the same offset in another page, as a copy between aligned arrays always does.
_skews = itertools.cycle([1024, 2560, 1536, 3072, 2048])

# Idle blocks, oldest first. Each access is one atomic dict operation, since a finalizer must not
# take a lock.
_idle: dict[int, np.ndarray] = {}


class _Lease:
    """The ``base`` of every array that views a block, so it lives as long as the last of them."""

    def __init__(self, block: np.ndarray, size: int) -> None:
        self._block = block
        address = ctypes.addressof(
            ctypes.c_char.from_buffer(block.data)
        )  # `block.ctypes` is slower
        self.__array_interface__ = {
            "data": (address + (next(_skews) - address) % _PAGE, False),
            "shape": (size,),
            "typestr": "|u1",
            "version": 3,
        }


class _PoolLease(_Lease):
    """A lease that returns its block to the pool, and then trims the pool to its limits."""

    _pool = _idle, _MOST_IDLE_BYTES, _MOST_IDLE_BLOCKS  # globals may be cleared first at exit

    def __del__(self) -> None:
        idle, room, most = self._pool
        idle[id(self._block)] = self._block
        for age, (key, block) in enumerate(reversed(idle.copy().items())):
            room -= block.size
            if room < 0 or age >= most:
                idle.pop(key, None)


def _block(size: int) -> np.ndarray:
    """Take an idle block of `size` bytes or up to a quarter more, or else allocate one."""
    for key, block in reversed(_idle.copy().items()):
        if size <= block.size <= size + size // 4 and _idle.pop(key, None) is not None:
            return block
    return np.empty(size, np.uint8)


def _lease(size: int) -> _Lease:
    if size + _PAGE <= _MOST_IDLE_BYTES:
        return _PoolLease(_block(size + _PAGE), size)
    block = oversized.block(size + _PAGE)
    lease = _Lease(block, size)
    if not _LIMIT_IS_STRICT and oversized.start_keeper():
        weakref.finalize(lease, oversized.keep, block).atexit = False
    return lease


def empty(shape: tuple[int, ...], dtype: DType) -> np.ndarray:
    size = prod(shape) * dtype.itemsize
    try:
        if size < SMALLEST_POOLED:
            return np.empty(shape, dtype)
        return np.asarray(_lease(size)).view(dtype).reshape(shape)
    except (MemoryError, ValueError):
        raise MemoryError(
            f"A {dtype} result of shape {shape} needs {size / 2**30:,.1f} GiB, more than the host "
            "has. Work on fewer rows at a time, or shorten the longest."
        ) from None


def empty_items(count: int, like: np.ndarray) -> np.ndarray:
    if like.ndim == 1 and count * like.itemsize < SMALLEST_POOLED:  # saves small batches a call
        return np.empty(count, like.dtype)
    return empty((count, *like.shape[1:]), like.dtype)


def allocator(large: bool) -> Callable[[tuple[int, ...], DType], np.ndarray]:
    """Return `empty` for a large call, and ``numpy.empty`` for a small one, which needs no pool."""
    return empty if large else np.empty


def release() -> None:
    """Free all idle blocks."""
    _idle.clear()
    oversized.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=release)
