"""Computing positions, row numbers and flat indices for the items of rows, on the GPU."""

from __future__ import annotations

from ...basics.layouts import Packed
from .array import DeviceArray
from .remap import INDEX_TYPES, index_type, tiles
from .runtime.launch import Kernel, launch

_NUMBER = Kernel("number.cu", "number", ("Index",), INDEX_TYPES, companions=("locate",))
_LOCATE = Kernel("number.cu", "locate", ("Index",))


def number(rows: Packed[DeviceArray], starts: DeviceArray | int, stride: int) -> DeviceArray:
    out, count = rows.offsets._new((rows.total,)), len(rows.offsets) - 1
    firsts = (None, starts) if isinstance(starts, int) else (starts, 0)
    blocks = tiles(8, out.size, count) if out.size else 0
    launch(
        out.runtime, _NUMBER, (index_type(out.size + 16 * count),), blocks,
        out, rows.offsets, count, *firsts, stride,
    )  # fmt: skip
    return out


def row_ids(offsets: DeviceArray, count: int) -> DeviceArray:
    """The row of each of `count` items."""
    return number(Packed(offsets, count), 1, 0)


def locate(offsets: DeviceArray, picks: DeviceArray, rows: DeviceArray) -> DeviceArray:
    out, count = picks._new(picks.shape), len(rows) - 1
    blocks = tiles(8, out.size, count) if out.size else 0
    # The host does not know how large `offsets` are, so positions always have 64 bits.
    launch(out.runtime, _LOCATE, ("i64",), blocks, out, rows, count, offsets, picks)
    return out
