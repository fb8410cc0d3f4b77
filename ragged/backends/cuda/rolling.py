"""Each item from those just before it, in one launch: short windows, and where runs start."""

from __future__ import annotations

from math import prod
from typing import Any

from ...basics.dtypes import BOOL, INT64, DType, is_float, is_time, widened
from .array import DeviceArray
from .dtypes import stored_type, value_type
from .remap import index_type, tiles
from .runtime.launch import Kernel, launch

_NEIGHBOURS = Kernel("rolling.cu", "neighbours", ("Index", "WORD", "Stored", "Value", "FOLD"))
_NARROW = 32  # items in a window, beyond which scans are less work than reading them all
_WIDEST = 1 << 20  # elements in an item, so that a window's are counted in 32 bits


def _fold(
    fold: str, data: DeviceArray, offsets: DeviceArray, size: int, value: str, dtype: DType
) -> DeviceArray:
    out, rows, width = data._new(data.shape, dtype), len(offsets) - 1, prod(data.shape[1:])
    if out.size:
        word = dtype.itemsize
        variant = index_type(out.size + 16 * rows), word, stored_type(data.dtype), value, fold
        given = out, offsets, rows, data, width, (size - 1) * width
        launch(out.runtime, _NEIGHBOURS, variant, tiles(word, out.size, rows), *given)
    return out


def rolling(data: DeviceArray, offsets: DeviceArray, op: str, size: int, dtype: DType) -> Any:
    if size > _NARROW or prod(data.shape[1:]) > _WIDEST:
        return NotImplemented
    value = "u64" if op == "sum" and not is_float(dtype) else value_type(dtype)  # which wraps
    return _fold(op.upper(), data, offsets, size, value, widened(dtype)).astype(dtype, copy=False)


def run_starts(data: Any, offsets: DeviceArray) -> Any:
    if data.ndim > 1:
        return NotImplemented
    keys = data.view(INT64) if is_time(data.dtype) else data
    return _fold("DIFFERS", keys, offsets, 2, value_type(keys.dtype), BOOL)
