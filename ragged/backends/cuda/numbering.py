"""Numbering the items of rows on the device."""

from __future__ import annotations

from ...basics.layouts import Packed
from .array import DeviceArray
from .remap import index_type, tiles
from .runtime.launch import Kernel, launch

_NUMBER, _LOCATE = (Kernel("number.cu", name, ("Index",)) for name in ("number", "locate"))


def number(rows: Packed[DeviceArray], starts: DeviceArray | int, stride: int) -> DeviceArray:
    out, count = rows.offsets._new((rows.total,)), len(rows.offsets) - 1
    if out.size:
        firsts = (None, starts) if isinstance(starts, int) else (starts, 0)
        launch(
            out.runtime, _NUMBER, (index_type(out.size + 16 * count),), tiles(8, out.size, count),
            out, rows.offsets, count, *firsts, stride,
        )  # fmt: skip
    return out


def row_ids(offsets: DeviceArray, count: int) -> DeviceArray:
    """The row of each of `count` items."""
    return number(Packed(offsets, count), 1, 0)


def locate(offsets: DeviceArray, picks: DeviceArray, rows: DeviceArray) -> DeviceArray:
    out, count = picks._new(picks.shape), len(rows) - 1
    if out.size:  # the host does not know how far `offsets` reach, so positions have 64 bits
        blocks = tiles(8, out.size, count)
        launch(out.runtime, _LOCATE, ("i64",), blocks, out, rows, count, offsets, picks)
    return out
