"""Folding wide items: a block of columns stays in registers while a chunk of items goes by."""

from __future__ import annotations

from typing import Any

import numpy as np

from .compiling import inlined
from .simd.memory import LINE, prefetch, prefetch_beyond

CHUNK = 32  # items
AHEAD = 8  # items


def block_of(width: int, most: int) -> int:
    """How many columns to take at once. The last block may overlap the one before."""
    return width if width <= most else 1 << most.bit_length() - 1


def lanes_for(block: int) -> int:
    """LLVM drops the lanes that are never used, but splits other sizes of vector into scalars."""
    return 1 << (block - 1).bit_length()


def looked_up(table: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Something with the shape of a bag's items, for sharing them between threads."""
    shape = offsets.item(-1), *table.shape[1:]
    return np.ndarray(shape, table.dtype, bytes(8), strides=(0,) * table.ndim)


def or_none(array: np.ndarray | None) -> np.ndarray | int:
    return 0 if array is None else array


@inlined
def fetch(column: int, size: int, ids: Any, t: int, last: int, item: int) -> None:
    """Ask for `size` bytes of an item that will soon be looked up. `column` is them in item 0."""
    at = column + ids[min(t + AHEAD, last - 1)] * item
    for done in range(0, min(size, 8 * LINE), LINE):
        prefetch(at + done)


@inlined
def fetch_in_turn(at: int, size: int) -> int:
    """Ask for what follows as many bytes as are being read, in order whatever theirs is."""
    if size >= LINE // 2 or at % LINE < size:
        for done in range(0, size, LINE):
            prefetch_beyond(at + done)
    return at + size
