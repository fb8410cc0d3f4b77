"""Folding wide items: a block of columns stays in registers while a chunk of items goes by."""

from __future__ import annotations

from typing import Any

from .constants import LINE
from .decorators import inlined
from .simd.memory import prefetch, prefetch_beyond

CHUNK = 32  # items
AHEAD = 8  # items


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
