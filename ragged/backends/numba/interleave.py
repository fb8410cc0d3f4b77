"""`interleave` in Numba."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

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


@inlined
def append_row(to: int, to_end: int, row: int, item: int, part: Any) -> int:
    """Copy a part's row, and give its length."""
    data, data_end, offsets, width, pitch = part
    start = load(offsets, row) if offsets else row * pitch
    length: int = load(offsets, row + 1) - start if offsets else width
    copy_run(to, data + start * item, length * item, to_end, data_end)
    return length


@inlined
def _part(parts: np.ndarray, p: int) -> tuple[int, ...]:
    return parts[p, _DATA], parts[p, _END], parts[p, _OFFSETS], parts[p, _WIDTH], parts[p, _PITCH]


@kernel
def _write_shared_row(
    out: int, out_offsets: int, parts: np.ndarray, row: int, item: int, begin: int, stop: int
) -> None:
    """As much of a row as lies in bytes ``begin .. stop`` of the output."""
    position = _out_start(parts, row)
    if out_offsets:
        store(out_offsets, row, position)
    for p in range(len(parts)):
        start = _part_start(parts, p, row)
        length = _part_start(parts, p, row + 1) - start
        start = start if parts[p, _OFFSETS] else row * parts[p, _PITCH]
        low, high = max(position * item, begin), min((position + length) * item, stop)
        if low < high:
            source = parts[p, _DATA] + (start - position) * item + low
            copy_run(out + low, source, high - low, out + stop, parts[p, _END])
        position += length


@kernel
def _write(
    out: int, out_offsets: int, parts: np.ndarray, rows: int, item: int, share: int, shares: int
) -> None:
    first_row, begin = _share_start(parts, rows, item, share, shares)
    last_row, stop = _share_start(parts, rows, item, share + 1, shares)
    _write_shared_row(out, out_offsets, parts, first_row, item, begin, stop)
    done, end = _out_start(parts, first_row + 1), out + stop
    left, right = _part(parts, 0), _part(parts, len(parts) - 1)  # these stay in registers
    for row in range(first_row + 1, last_row):
        if out_offsets:
            store(out_offsets, row, done)
        done += append_row(out + done * item, end, row, item, left)
        for p in range(1, len(parts) - 1):
            done += append_row(out + done * item, end, row, item, _part(parts, p))
        if len(parts) > 1:
            done += append_row(out + done * item, end, row, item, right)
    if last_row > first_row:
        _write_shared_row(out, out_offsets, parts, last_row, item, begin, stop)
