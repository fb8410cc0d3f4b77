"""`interleave` in Numba."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...basics.dtypes import INT64
from ...basics.layouts import Grid, Packed, Part, items_in, rows_in
from .. import numpy as numpy_backend
from ..host_memory import empty, empty_items
from .compiling import Compiled, Kernel, inlined
from .runs import copy_run
from .schedule import write_shares
from .simd.memory import load, store

_FIELDS = 5  # of a part


def _fields(part: Part[np.ndarray]) -> tuple[Any, ...]:
    """Data, its size, offsets, width and pitch."""
    data, layout = part
    if isinstance(layout, Packed):
        return data, data.nbytes, layout.offsets, 0, 0
    return data, data.nbytes, 0, layout.width, layout.width if isinstance(layout, Grid) else 0


def interleave(parts: Sequence[Part[np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    layouts = [layout for _, layout in parts]
    rows, total = rows_in(layouts[0]), sum(map(items_in, layouts))
    out, offsets = empty_items(total, parts[0][0]), empty((rows + 1,), INT64)
    if not (size := out.nbytes):
        return numpy_backend.interleave(parts)

    def start(row: int) -> int:
        """Through this the threads hold the parts, should an interrupt unwind the caller."""
        return sum(
            x.offsets.item(row) if isinstance(x, Packed) else row * x.width for _, x in parts
        )

    if len(parts) == 2:  # these stay in registers
        write, rest = _join_two(), _fields(parts[0]) + _fields(parts[1])
    else:
        table = [x if type(x) is int else x.ctypes.data for part in parts for x in _fields(part)]
        write, rest = _join_many(), (np.array(table, INT64), len(parts))
    offsets[rows] = total
    item = size // total
    write_shares(write, (out, offsets, item, *rest), start, rows, item, size)
    return out, offsets


@inlined
def _append(
    to: int, row: int, item: int, begin: int, end: int,
    data: int, size: int, offsets: int, width: int, pitch: int,
) -> int:  # fmt: skip
    """Copy a part's row, and give its length."""
    start = load(offsets, row) if offsets else row * pitch
    length: int = load(offsets, row + 1) - start if offsets else width
    copy_run(to, data + start * item, length * item, begin, end, data + size)
    return length


@Kernel
def _join_two() -> Compiled:
    def write(
        out: int, out_offsets: int, item: int,
        data: int, size: int, offsets: int, width: int, pitch: int,
        data2: int, size2: int, offsets2: int, width2: int, pitch2: int,
        first: int, last: int, begin: int, end: int,
    ) -> None:  # fmt: skip
        done = load(offsets, first) if offsets else first * width
        done += load(offsets2, first) if offsets2 else first * width2
        begin, end = out + begin, out + end
        for row in range(first, last):
            store(out_offsets, row, done)
            to = out + done * item
            done += _append(to, row, item, begin, end, data, size, offsets, width, pitch)
            to = out + done * item
            done += _append(to, row, item, begin, end, data2, size2, offsets2, width2, pitch2)

    return write


@Kernel
def _join_many() -> Compiled:
    def write(
        out: int, out_offsets: int, item: int, table: int, count: int,
        first: int, last: int, begin: int, end: int,
    ) -> None:  # fmt: skip
        done = 0
        for p in range(count):
            offsets = load(table, p * _FIELDS + 2)
            done += load(offsets, first) if offsets else first * load(table, p * _FIELDS + 3)
        for row in range(first, last):
            store(out_offsets, row, done)
            for p in range(count):
                at = table + 8 * p * _FIELDS
                done += _append(
                    out + done * item, row, item, out + begin, out + end,
                    load(at, 0), load(at, 1), load(at, 2), load(at, 3), load(at, 4),
                )  # fmt: skip

    return write
