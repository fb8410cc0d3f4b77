"""Choosing items by flag or by rank, on the GPU."""

from __future__ import annotations

import numpy as np

from ...basics.dtypes import FLOAT64, INT64, sort_key_masks
from ...basics.layouts import Packed, Spans, item_bytes
from .array import DeviceArray
from .copying import copy_spans, gather
from .dense_primitives import arange
from .flags import Bits, nonzero
from .runtime.launch import THREADS, Kernel, blocks_for, int64, launch, loading, preload
from .sort import SORT, sort
from .strided import word_size

_TOP = Kernel("top.cu", "top", ("WORD",))
# top.cu reads a row once for each item that it keeps. Beyond this many kept items, or this many
# loads by one thread, sorting is less work.
_MOST_KEPT, _MOST_LOADS = 16, 512


def compress(data: DeviceArray, flags: DeviceArray, count: int) -> DeviceArray:
    item = item_bytes(data)
    if not item or word_size(item, data.pointer) != item:
        # An item takes several loads, so writing its index first adds little.
        return gather(data, nonzero(flags, count))
    return Bits(flags, item).keep(data._new((count, *data.shape[1:])), data)


def top(
    data: DeviceArray, offsets: DeviceArray, longest: int, kept: Packed[DeviceArray], most: int,
    descending: bool,
) -> DeviceArray:  # fmt: skip
    rows = offsets.size - 1
    # Each row gets 2**shift threads: enough for each to read four to eight items of an average row,
    # and more if the longest row needs them.
    shift = max(len(data) // (8 * rows or 1), (longest * most - 1) // _MOST_LOADS).bit_length()
    shift = min(shift, 5)
    by_sorting = kept.total and (most > _MOST_KEPT or longest * most > _MOST_LOADS << shift)
    if loading:  # another batch may need either kernel
        preload(data.runtime, _TOP, (data.dtype.itemsize,))
        preload(data.runtime, SORT, (data.dtype.itemsize,))
    if by_sorting:
        return copy_spans(sort(data, offsets, longest, descending, True), Spans(offsets[:-1]), kept)
    out = offsets._new((kept.total,))
    blocks = blocks_for(rows << shift, THREADS) if kept.total else 0
    launch(
        out.runtime, _TOP, (data.dtype.itemsize,), blocks,
        out, kept.offsets, data, offsets, rows, shift,
        *map(int64, sort_key_masks(data.dtype, descending)),
    )  # fmt: skip
    return out


def ranked(data: DeviceArray, offsets: DeviceArray, longest: int, q: float) -> DeviceArray:
    """Sorts each row, and gathers the items at a quantile's two ranks and at the last rank."""
    last = np.maximum(offsets[1:] - offsets[:-1] - 1, 0)[:, None]
    below, column = (last.astype(FLOAT64) * q).astype(INT64), arange(3, data.device, 1)
    ranks = np.where(column < 2, np.minimum(below + column, last), last)
    places = np.minimum(offsets[:-1][:, None] + ranks, len(data) - 1)
    in_order = sort(data, offsets, longest, False, False)
    return gather(in_order, places.reshape(-1)).reshape(-1, 3)  # type: ignore[arg-type]
