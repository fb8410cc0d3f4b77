"""`interleave` in Numba."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from .. import threads
from ..rows import Rows, item_bytes
from .raw import address, copy_run, inlined, kernel, load, store
from .remap import ROW_COST

# Columns of the table of parts.
_DATA, _END, _OFFSETS, _WIDTH, _PITCH = range(5)


def interleave(out: np.ndarray, out_offsets: np.ndarray | None, parts: Sequence[Rows]) -> None:
    table = np.array(
        [
            (at, at + part.data.nbytes, address(part.offsets), part.width, part.pitch or 0)
            for part in parts
            for at in [address(part.data)]
        ],
        np.int64,
    )
    rows, item = parts[0].count, item_bytes(out)
    if out_offsets is not None:
        out_offsets[rows] = len(out)
    shares = threads.shares(out.nbytes + ROW_COST * rows * len(parts)) if rows else 0

    def write(share: int) -> object:
        _write(address(out), address(out_offsets), table, rows, item, share, shares)
        return parts  # naming them keeps them alive should an interrupt unwind the caller

    threads.run(write, range(shares))


@inlined
def _part_start(parts: np.ndarray, p: int, row: int) -> int:
    offsets = parts[p, _OFFSETS]
    start: int = load(offsets, row) if offsets else row * parts[p, _WIDTH]
    return start


@kernel
def _out_start(parts: np.ndarray, row: int) -> int:
    start = 0
    for p in range(len(parts)):
        start += _part_start(parts, p, row)
    return start


@kernel
def _share_start(
    parts: np.ndarray, rows: int, item: int, share: int, shares: int
) -> tuple[int, int]:
    """The row and the output byte where a share of the work begins."""
    total, cost = _out_start(parts, rows) * item, ROW_COST * len(parts)
    if share == shares:
        return rows - 1, total
    goal = (total + rows * cost) // shares * share
    low, high = 0, rows - 1
    while low < high:
        middle = (low + high + 1) // 2
        if _out_start(parts, middle) * item + middle * cost <= goal:
            low = middle
        else:
            high = middle - 1
    return low, min(goal - low * cost, _out_start(parts, low + 1) * item)


@kernel
def _write(
    out: int, out_offsets: int, parts: np.ndarray, rows: int, item: int, share: int, shares: int
) -> None:
    first_row, begin = _share_start(parts, rows, item, share, shares)
    last_row, stop = _share_start(parts, rows, item, share + 1, shares)
    position = _out_start(parts, first_row)
    for row in range(first_row, last_row + 1):
        if out_offsets:
            store(out_offsets, row, position)
        for p in range(len(parts)):
            start = _part_start(parts, p, row)
            length = _part_start(parts, p, row + 1) - start
            start = start if parts[p, _OFFSETS] else row * parts[p, _PITCH]
            to, source, size = position * item, parts[p, _DATA] + start * item, length * item
            position += length
            if row in (first_row, last_row):  # these may be shared with another thread
                skipped = max(begin - to, 0)
                size = min(to + size, stop) - to - skipped
                to, source = to + skipped, source + skipped
                if size <= 0:
                    continue
            copy_run(out + to, source, size, out + stop, parts[p, _END])
