"""Choosing items by flag or by rank, on the device."""

from __future__ import annotations

import numpy as np

from ...basics.dtypes import FLOAT64, INT64, sort_key_masks
from ...basics.layouts import Packed, Spans, item_bytes
from .array import DeviceArray
from .copying import copy_spans, gather
from .dense_primitives import arange
from .flags import Bits, nonzero
from .runtime.launch import THREADS, Kernel, blocks_for, int64, launch
from .sort import sort
from .strided import word_size

_TOP = Kernel("top.cu", "top", ("WORD",))
# Beyond this many kept from a row, or this many loads by one lane, sorting is less work.
_MOST_KEPT, _MOST_LOADS = 16, 512


def compress(data: DeviceArray, flags: DeviceArray, count: int) -> DeviceArray:
    item = item_bytes(data)
    if not item or word_size(item, data.pointer) != item:  # an index is little beside a wide item
        return gather(data, nonzero(flags, count))
    return Bits(flags, item).keep(data._new((count, *data.shape[1:])), data)


def top(
    data: DeviceArray, offsets: DeviceArray, longest: int, kept: Packed[DeviceArray], most: int,
    descending: bool,
) -> DeviceArray:  # fmt: skip
    if not kept.total:
        return offsets._new((0,))
    rows = len(offsets) - 1
    # A lane takes four to eight items of a usual row, and more lanes help if one is far longer.
    shift = max(len(data) // (8 * rows), (longest * most - 1) // _MOST_LOADS).bit_length()
    shift = min(shift, 5)
    if most > _MOST_KEPT or longest * most > _MOST_LOADS << shift:
        return copy_spans(sort(data, offsets, longest, descending, True), Spans(offsets[:-1]), kept)
    out = offsets._new((kept.total,))
    launch(
        out.runtime, _TOP, (data.dtype.itemsize,), blocks_for(rows << shift, THREADS),
        out, kept.offsets, data, offsets, rows, shift,
        *map(int64, sort_key_masks(data.dtype, descending)),
    )  # fmt: skip
    return out


def ranked(data: DeviceArray, offsets: DeviceArray, longest: int, q: float) -> DeviceArray:
    last = np.maximum(offsets[1:] - offsets[:-1] - 1, 0)[:, None]
    below, column = (last.astype(FLOAT64) * q).astype(INT64), arange(3, data.device, 1)
    ranks = np.where(column < 2, np.minimum(below + column, last), last)
    places = np.minimum(offsets[:-1][:, None] + ranks, len(data) - 1)
    in_order = sort(data, offsets, longest, False, False)
    return gather(in_order, places.reshape(-1)).reshape(-1, 3)  # type: ignore[arg-type]
