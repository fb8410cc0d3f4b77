"""Sorting on the device, and the counting that rests on it."""

from __future__ import annotations

from ..dtypes import INT64, DType, sort_key_masks
from .array import DeviceArray
from .copy import gather
from .dense import arange
from .launch import THREADS, Kernel, blocks_for, int64, launch
from .plan import searchsorted
from .segments import reduce

_SORT = Kernel("sort.cu", "sort_pieces", ("WORD",))
_MERGE = Kernel("sort.cu", "merge_pieces", ("WORD",))
_COUNT = Kernel("count.cu", "count_keys")
_PIECE = 1024


def sort(
    data: DeviceArray, offsets: DeviceArray, longest: int, descending: bool, indices: bool
) -> DeviceArray:
    merges = (max(longest - 1, 0) // _PIECE).bit_length()

    def buffers(dtype: DType, wanted: bool) -> list[DeviceArray]:
        """The result, and the other buffer that merging alternates with."""
        sizes = (len(data) * wanted, len(data) * (wanted and merges > 0))
        return [DeviceArray.empty((size,), dtype, data.device) for size in sizes]

    values, order = buffers(data.dtype, merges > 0 or not indices), buffers(INT64, indices)
    rows, word = len(offsets) - 1, (data.dtype.itemsize,)
    arguments = (
        data.pointer,
        offsets.pointer,
        rows,
        *[x.pointer for x in values + order],
        *map(int64, sort_key_masks(data.dtype, descending)),
    )
    blocks = blocks_for(len(data) + rows, _PIECE) if len(data) else 0
    launch(data.runtime, _SORT, word, blocks, *arguments, 0)
    for merge in range(merges):
        launch(data.runtime, _MERGE, word, blocks, *arguments, merge)
    return order[0] if indices else values[0]


def bincount(keys: DeviceArray, weights: DeviceArray | None, size: int) -> DeviceArray:
    if weights is None:
        counts = arange(size, 0, keys.device)
        launch(
            keys.runtime,
            _COUNT,
            (),
            blocks_for(len(keys), THREADS),
            counts.pointer,
            keys.pointer,
            len(keys),
        )
        return counts
    # Float atomics would add in a different order on each run.
    order = sort(keys, arange(2, len(keys), keys.device), len(keys), False, True)
    bins = searchsorted(gather(keys, order), arange(size + 1, 1, keys.device))
    return reduce("sum", gather(weights, order), bins, weights.dtype)
