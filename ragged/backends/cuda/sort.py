"""Sorting each row on the GPU, and the counting and searching primitives that use sorting."""

from __future__ import annotations

import numpy as np

from ...basics.dtypes import INT64, DType, sort_key_masks
from .array import DeviceArray
from .copying import gather
from .dense_primitives import arange, full
from .dtypes import code_of, value_type
from .numbering import row_ids
from .plan import searchsorted
from .runtime.launch import THREADS, Kernel, blocks_for, int64, launch
from .segments import reduce

SORT = Kernel("sort.cu", "sort_pieces", ("WORD",), companions=("merge_pieces",))
_MERGE = Kernel("sort.cu", "merge_pieces", ("WORD",))
COUNT = Kernel("count.cu", "count_keys")
_SEARCH = Kernel("search.cu", "search_rows", ("Value",))
_PIECE, _RUN = 1024, 8  # as in sort.cu
_KEYS_PER_BLOCK = 16 * THREADS  # as in count.cu


def sort(
    data: DeviceArray, offsets: DeviceArray, longest: int, descending: bool, indices: bool
) -> DeviceArray:
    """Sort pieces of up to `_PIECE` items, then merge them in pairs until each row is one piece."""
    merges = (max(longest - 1, 0) // _PIECE).bit_length()

    def buffers(dtype: DType, wanted: bool) -> list[DeviceArray]:
        """The result and a second buffer; the merge passes alternate between them."""
        sizes = (len(data) * wanted, len(data) * (wanted and merges > 0))
        return [DeviceArray.empty((size,), dtype, data.device) for size in sizes]

    values, order = buffers(data.dtype, merges > 0 or not indices), buffers(INT64, indices)
    rows, word = len(offsets) - 1, (data.dtype.itemsize,)
    arguments: tuple[DeviceArray | int, ...] = (
        data,
        offsets,
        rows,
        *values,
        *order,
        *map(int64, sort_key_masks(data.dtype, descending)),
    )
    blocks = blocks_for(len(data) + _RUN * rows, _PIECE) if len(data) else 0
    launch(data.runtime, SORT, word, blocks, *arguments, 0)
    for merge in range(merges):
        launch(data.runtime, _MERGE, word, blocks, *arguments, merge)
    return order[0] if indices else values[0]


def search_rows(
    data: DeviceArray, offsets: DeviceArray, keys: DeviceArray, rows: DeviceArray, right: bool
) -> DeviceArray:
    out = keys._new(keys.shape, INT64)
    launch(
        out.runtime, _SEARCH, (value_type(data.dtype),), blocks_for(len(keys), THREADS),
        out, data, offsets, keys, row_ids(rows, len(keys)), len(keys), right, code_of(data.dtype),
    )  # fmt: skip
    return out


def bincount(keys: DeviceArray, weights: DeviceArray | None, size: int) -> DeviceArray:
    if weights is None:
        counts = arange(size, keys.device, 0)
        blocks = blocks_for(len(keys), _KEYS_PER_BLOCK)
        launch(keys.runtime, COUNT, (), blocks, counts, size, keys, len(keys))
        return counts
    # Atomic float additions would run in a different order each time, so sort and sum instead.
    order = sort(keys, arange(2, keys.device, len(keys)), len(keys), False, True)
    bins = searchsorted(gather(keys, order), arange(size + 1, keys.device, 1))
    return reduce("sum", weights, bins, weights.dtype, ids=order)


def isin(data: DeviceArray, values: DeviceArray, invert: bool) -> DeviceArray:
    common, count = np.result_type(data.dtype, values.dtype), len(values)
    if common.kind == "f" and data.dtype.kind in "iu" and values.dtype.kind in "iu":
        common = data.dtype  # float64 would round. The final comparison catches values that wrap.
    if not count:
        return full(data.shape, DeviceArray.from_host(np.array(invert), data.device))
    keys = values.astype(common, copy=False)
    order = sort(keys, arange(2, data.device, count), count, False, True)
    places = searchsorted(gather(keys, order), data.astype(common, copy=False).reshape(data.size))
    nearest = gather(gather(values, order), places - (places == count)).reshape(data.shape)
    return nearest != data if invert else nearest == data
