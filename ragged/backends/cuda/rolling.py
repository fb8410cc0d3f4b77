"""`rolling` for short windows, and `run_starts`, each in one launch on the GPU.

Both compute an item's result from the item and those just before it in its row. They return
NotImplemented for input that the kernel does not cover, and the general definition then runs.
"""

from __future__ import annotations

from math import prod
from typing import Any

from ...basics.dtypes import BOOL, INT64, DType, is_float, is_time, widened
from .array import DeviceArray
from .dtypes import stored_type, value_type
from .remap import INDEX_TYPES, index_type, tiles
from .runtime.launch import Kernel, launch

_NEIGHBOURS = Kernel(
    "rolling.cu", "neighbours", ("Index", "WORD", "Stored", "Value", "FOLD"), INDEX_TYPES
)
_LONGEST_WINDOW = 32  # for longer ones, scans are less work than reading every item
_WIDEST_ITEM = 1 << 20  # in elements, so that positions within a window fit in 32 bits


def _reduce_windows(
    fold: str, data: DeviceArray, offsets: DeviceArray, size: int, value: str, dtype: DType
) -> DeviceArray:
    out, rows, width = data._new(data.shape, dtype), len(offsets) - 1, prod(data.shape[1:])
    word = dtype.itemsize
    variant = index_type(out.size + 16 * rows), word, stored_type(data.dtype), value, fold
    launch(
        out.runtime, _NEIGHBOURS, variant, tiles(word, out.size, rows) if out.size else 0,
        out, offsets, rows, data, width, (size - 1) * width,
    )  # fmt: skip
    return out


def rolling(data: DeviceArray, offsets: DeviceArray, op: str, size: int, dtype: DType) -> Any:
    if size > _LONGEST_WINDOW or prod(data.shape[1:]) > _WIDEST_ITEM:
        return NotImplemented
    # Integer sums are unsigned, for which overflow is defined.
    value = "u64" if op == "sum" and not is_float(dtype) else value_type(dtype)
    return _reduce_windows(op.upper(), data, offsets, size, value, widened(dtype)).astype(
        dtype, copy=False
    )


def run_starts(data: Any, offsets: DeviceArray) -> Any:
    if data.ndim > 1:
        return NotImplemented
    keys = data.view(INT64) if is_time(data.dtype) else data
    return _reduce_windows("DIFFERS", keys, offsets, 2, value_type(keys.dtype), BOOL)
