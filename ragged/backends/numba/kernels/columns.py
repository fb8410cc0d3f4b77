"""Prefetching for the kernels that reduce *wide items*, which hold several scalars (*columns*).

Those kernels keep the running results of a *block* of columns in SIMD registers while they read a
*chunk* of consecutive items. They then read the same chunk again for the next block.
"""

from __future__ import annotations

from typing import Any

from .constants import LINE
from .decorators import inlined
from .simd.memory import prefetch, prefetch_beyond

CHUNK = 32  # items in a chunk
AHEAD = 32  # how many lookups ahead to prefetch: enough to cover the latency of main memory


@inlined
def prefetch_lookup(column: int, size: int, ids: Any, t: int, last: int, item: int) -> None:
    """Prefetch `size` bytes of the table item that will be looked up `AHEAD` steps after step `t`.

    `ids` holds the `last` indices to look up, and `item` is an item's size in bytes. `column` is
    the address of the wanted bytes in the table's item 0.
    """
    at = column + ids[min(t + AHEAD, last - 1)] * item
    for done in range(0, min(size, 8 * LINE), LINE):
        prefetch(at + done)
    if size > LINE // 2:  # NumPy aligns an array to 16 bytes, so an item may reach one more line
        prefetch(at + min(size, 8 * LINE) - 1)


@inlined
def prefetch_in_order(at: int, size: int) -> int:
    """Prefetch the lines a fixed distance after the `size` bytes at `at`; return ``at + size``.

    A caller that passes the result back in prefetches memory in address order, at the rate at which
    it reads, even though its own reads are out of order.
    """
    if size >= LINE // 2 or at % LINE < size:
        for done in range(0, size, LINE):
            prefetch_beyond(at + done)
    return at + size
