"""Fill values in the forms that kernels read."""

from __future__ import annotations

from functools import lru_cache
from math import prod

import numpy as np

from .kernels.constants import (
    LINE,
    VECTOR,
)


def pattern_of(fill: np.ndarray, item_shape: tuple[int, ...]) -> tuple[np.ndarray, int]:
    """Return `fill` as the ``(pattern, period)`` that ``kernels.runs.fill_run`` takes.

    A scalar whose size divides a SIMD vector's is repeated over two cache lines, and its period is
    0. Any other fill becomes one whole item, and its period is that item's size in bytes.
    """
    if not fill.ndim and not VECTOR % fill.itemsize:
        return _two_lines(fill.tobytes()), 0
    item = whole_item(fill, item_shape)
    return item, item.nbytes


@lru_cache(maxsize=64)
def _two_lines(unit: bytes) -> np.ndarray:
    return np.frombuffer(unit * (2 * LINE // len(unit)), np.uint8)


def whole_item(fill: np.ndarray, item_shape: tuple[int, ...]) -> np.ndarray:
    """The bytes of `fill`, broadcast to one item."""
    if not fill.ndim:
        return np.frombuffer(fill.tobytes() * prod(item_shape), np.uint8) if item_shape else fill
    return np.ascontiguousarray(np.broadcast_to(fill.view(f"V{fill.itemsize}"), item_shape))
