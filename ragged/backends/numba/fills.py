"""Fill values in the forms that kernels read."""

from __future__ import annotations

from functools import lru_cache
from math import prod

import numpy as np

from .kernels.constants import (
    LINE,
    VECTOR,
)

_MOST_CACHED = 4096  # elements in an item of fill


def pattern_of(fill: np.ndarray, item_shape: tuple[int, ...]) -> tuple[np.ndarray, int]:
    """Return `fill` as the ``(pattern, period)`` that ``kernels.runs.fill_run`` takes.

    A scalar whose size divides a SIMD vector's is repeated over two cache lines, and its period is
    0. Any other fill becomes one whole item, and its period is that item's size in bytes.
    """
    if not fill.ndim and not VECTOR % fill.itemsize:
        return _repeated(fill.tobytes(), 2 * LINE // fill.itemsize), 0
    item = whole_item(fill, item_shape)
    return item, item.nbytes


@lru_cache(maxsize=64)
def _repeated(unit: bytes, count: int) -> np.ndarray:
    return np.frombuffer(unit * count, np.uint8)


def whole_item(fill: np.ndarray, item_shape: tuple[int, ...]) -> np.ndarray:
    """The bytes of `fill`, broadcast to one item."""
    if not fill.ndim:
        if not item_shape:
            return fill
        count = prod(item_shape)
        repeat = _repeated if count <= _MOST_CACHED else _repeated.__wrapped__
        return repeat(fill.tobytes(), count)
    return np.ascontiguousarray(np.broadcast_to(fill.view(f"V{fill.itemsize}"), item_shape))
