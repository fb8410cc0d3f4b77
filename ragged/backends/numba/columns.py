"""Helpers for kernels that process items of several columns, one block of columns at a time."""

from __future__ import annotations

import numpy as np


def block_of(width: int, most: int) -> int:
    """Return how many of `width` columns to process at once, if `most` fit in SIMD registers.

    If the columns do not all fit, the block is the greatest power of two that does. The last block
    may then overlap the one before.
    """
    return width if width <= most else 1 << most.bit_length() - 1


def looked_up(table: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Return a dummy array with the shape of ``table[ids]``, for dividing work between threads."""
    shape = offsets.item(-1), *table.shape[1:]
    return np.ndarray(shape, table.dtype, bytes(8), strides=(0,) * table.ndim)
