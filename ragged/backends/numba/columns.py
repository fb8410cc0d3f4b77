"""How kernels take wide items: a block of columns at a time, held in SIMD registers."""

from __future__ import annotations

import numpy as np


def block_of(width: int, most: int) -> int:
    """How many columns to take at once. The last block may overlap the one before."""
    return width if width <= most else 1 << most.bit_length() - 1


def looked_up(table: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """A stand-in with the shape of ``table[ids]``, from which to share the work between threads."""
    shape = offsets.item(-1), *table.shape[1:]
    return np.ndarray(shape, table.dtype, bytes(8), strides=(0,) * table.ndim)
