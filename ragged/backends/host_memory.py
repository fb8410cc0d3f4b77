"""Allocating host arrays. Large ones come from the pool in ``host_pool.py``."""

from __future__ import annotations

from collections.abc import Callable
from math import prod

import numpy as np

from ..basics.dtypes import DType
from .host_pool import Lease

SMALLEST_POOLED = 1 << 20


def empty(shape: tuple[int, ...], dtype: DType) -> np.ndarray:
    size = prod(shape) * dtype.itemsize
    try:
        if size < SMALLEST_POOLED:
            return np.empty(shape, dtype)
        return np.asarray(Lease(size)).view(dtype).reshape(shape)
    except (MemoryError, ValueError):
        raise MemoryError(
            f"A {dtype} result of shape {shape} needs {size / 2**30:,.1f} GiB, more than the host "
            "has. Work on fewer rows at a time, or shorten the longest."
        ) from None


def empty_items(count: int, like: np.ndarray) -> np.ndarray:
    """Allocate `count` items with the dtype and item shape of `like`."""
    if like.ndim == 1 and count * like.itemsize < SMALLEST_POOLED:  # a shortcut for small results
        return np.empty(count, like.dtype)
    return empty((count, *like.shape[1:]), like.dtype)


def allocator(large: bool) -> Callable[[tuple[int, ...], DType], np.ndarray]:
    """Return `empty` for a large call, and ``numpy.empty`` for a small one, which needs no pool."""
    return empty if large else np.empty
