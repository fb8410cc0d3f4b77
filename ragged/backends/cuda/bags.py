"""Weighted sums of looked-up items (*bags*) and their gradients, on the GPU.

primitives/bags.py defines what each function returns.
"""

from __future__ import annotations

from math import prod

from ...basics.dtypes import INT64, DType, widened
from ...basics.layouts import Packed
from .array import DeviceArray
from .copying import gather, spread
from .dense_primitives import arange, join
from .dtypes import code_of, value_type
from .numbering import row_ids
from .plan import searchsorted
from .runtime.launch import THREADS, Kernel, blocks_for, divisor, launch
from .segments import reduce
from .sort import sort

_SCALE, _DOT = (Kernel("bags.cu", name, ("Value",)) for name in ("scale_rows", "dot_rows"))
_PER_BLOCK = 4 * THREADS


def bag_sum(
    table: DeviceArray, offsets: DeviceArray, ids: DeviceArray | None, weights: DeviceArray | None,
    dtype: DType,
) -> DeviceArray:  # fmt: skip
    return reduce("sum", table, offsets, dtype, ids=ids, weights=weights)


def bag_argmax(table: DeviceArray, offsets: DeviceArray, ids: DeviceArray) -> DeviceArray:
    return reduce("argmax", table, offsets, INT64, ids=ids)


def bag_spread(
    totals: DeviceArray, offsets: DeviceArray | None, ids: DeviceArray | None,
    weights: DeviceArray | None, count: int,
) -> DeviceArray:  # fmt: skip
    if ids is None:
        assert offsets is not None
        if weights is None:
            return spread(totals, Packed(offsets, count))
        out, width = totals._new((count, *totals.shape[1:])), prod(totals.shape[1:])
        launch(
            out.runtime, _SCALE, (value_type(out.dtype),), blocks_for(out.size, _PER_BLOCK),
            out, totals, row_ids(offsets, count), weights, code_of(out.dtype), out.size,
            *divisor(width or 1),
        )  # fmt: skip
        return out
    # Atomic float additions would run in a different order each time. Instead, the items are sorted
    # by id, and each id's items are summed as one bag. Ids that are out of range fall into an extra
    # first and last bag, which are dropped.
    order = sort(ids, arange(2, ids.device, len(ids)), len(ids), False, True)
    starts = searchsorted(gather(ids, order), arange(count + 1, ids.device, 1))
    bags = join([arange(1, ids.device, 0), starts, arange(2, ids.device, len(ids))[1:]])
    rows = order if offsets is None else gather(row_ids(offsets, len(ids)), order)
    weights = None if weights is None else gather(weights, order)
    return bag_sum(totals, bags, rows, weights, totals.dtype)[1:-1]


def bag_dot(
    totals: DeviceArray, table: DeviceArray, offsets: DeviceArray, ids: DeviceArray | None
) -> DeviceArray:
    count, width = len(table if ids is None else ids), prod(table.shape[1:])
    out = table._new((count,), widened(table.dtype))
    threads = min(32, 1 << (width // 4).bit_length())  # the threads for each dot product
    launch(
        out.runtime, _DOT, (value_type(table.dtype),), blocks_for(count * threads, THREADS),
        out, totals, row_ids(offsets, count), table, ids, code_of(table.dtype), count, width,
        threads.bit_length() - 1,
    )  # fmt: skip
    return out
