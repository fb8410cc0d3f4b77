"""Reductions, scans and softmax: NumPy's result dtypes, and the rules for empty rows."""

from __future__ import annotations

from functools import cache
from numbers import Real
from typing import Any, Literal, TypeAlias

import numpy as np

from .. import primitives
from ..basics.dtypes import BOOL, FLOAT64, INT64, DType, is_float, require_arithmetic, widened
from ..basics.layouts import Fold, Scan
from ..core.nested import Nested
from ..primitives import Buffer, to_host, transfer
from .fills import as_fill
from .lanes import Lanes, along
from .selection import spread

Reduction: TypeAlias = Fold | Literal["mean", "var", "std", "any", "all"]


@cache
def _sum_dtype(dtype: DType) -> DType:
    return dtype if is_float(dtype) else np.dtype(np.uint64) if dtype.kind == "u" else INT64


def _float_dtype(dtype: DType) -> DType:
    return dtype if is_float(dtype) else FLOAT64


def _as_floats(data: Buffer) -> Buffer:
    return data if is_float(data.dtype) else data.astype(FLOAT64)


def _fold(op: Fold, lanes: Lanes, data: Buffer, dtype: DType) -> Buffer:
    return primitives.reduce(op, data, lanes.offsets, dtype)


def _lengths(lanes: Lanes) -> Buffer:
    """Shaped to broadcast against one item for each row."""
    lengths = lanes.level.lengths(lanes.data.device)
    return lengths.reshape((len(lengths), *[1] * (len(lanes.data.shape) - 1)))


def _moments(name: str, lanes: Lanes, ddof: float) -> Buffer:
    """In two passes, since the difference of two large sums would cancel."""
    dtype = _float_dtype(lanes.data.dtype)
    working = widened(dtype)
    counts = _lengths(lanes).astype(working)
    with np.errstate(all="ignore"):
        result = _fold("sum", lanes, lanes.data, working) / counts
        if name != "mean":
            squares = np.square(
                lanes.data.astype(working, copy=False) - spread(result, lanes.level)
            )
            result = _fold("sum", lanes, squares, working) / np.maximum(counts - float(ddof), 0)
        return (np.sqrt(result) if name == "std" else result).astype(dtype, copy=False)


def _refuse_empty_rows(name: str, lanes: Lanes) -> None:
    if lanes.level.count and not lanes.level.shortest:
        row = np.argmin(lanes.level.host_lengths())
        what = (
            f"row {row} is"
            if lanes.axis == 0
            else "the array is"
            if lanes.axis is None
            else "that axis is"
        )
        raise ValueError(
            f"{name} needs at least one item, but {what} empty. Pass fill= to say what it gives."
        )


def reduce(
    name: Reduction, x: Nested, axis: int | None, keepdims: bool, fill: Any, ddof: float = 0
) -> Any:
    """A `Nested`, or a NumPy scalar for a reduction of everything."""
    dtype = x.data.dtype
    require_arithmetic(dtype, name)
    lanes = along(x, axis, name)
    if name in ("sum", "prod"):
        result = _fold(name, lanes, lanes.data, _sum_dtype(dtype))
    elif name in ("min", "max", "argmin", "argmax"):
        if fill is None:
            _refuse_empty_rows(name, lanes)
        result = _fold(name, lanes, lanes.data, INT64 if name.startswith("arg") else dtype)
    elif name in ("any", "all"):
        truths = lanes.data if dtype == BOOL else lanes.data != 0
        result = _fold("max" if name == "any" else "min", lanes, truths, BOOL)
        fill = name == "all" if fill is None else fill
    elif name == "logsumexp":
        result = _fold(name, lanes, _as_floats(lanes.data), _float_dtype(dtype))
    else:
        result = _moments(name, lanes, ddof)
    if fill is not None:
        value = as_fill(fill, result.dtype, result.shape[1:])
        result = np.where(
            _lengths(lanes) > 0, result, transfer(value, result.device) if value.ndim else value
        )
    if axis is None and not keepdims:
        return to_host(result)[0]
    return lanes.per_row(result, keepdims)


def scan(
    op: Scan, x: Nested, axis: int | None, backwards: bool, discount: float | None = None
) -> Nested:
    name = f"cum{op}"
    require_arithmetic(x.data.dtype, name)
    if axis is None and (backwards or discount is not None):
        raise ValueError(
            f"{name} needs an axis with reverse or discount: for rows, axis={len(x.levels)}."
        )
    lanes = along(x, axis, name)
    data = lanes.data
    if discount is not None:
        if not isinstance(discount, Real):
            raise TypeError(f"discount must be one real number, not {discount!r}.")
        op, data = "discounted", _as_floats(data)
    if backwards:
        data = primitives.reverse(data, lanes.offsets)
    result = primitives.scan(op, data, lanes.offsets, _sum_dtype(data.dtype), float(discount or 0))
    return lanes.per_item(primitives.reverse(result, lanes.offsets) if backwards else result)


def softmax(x: Nested, axis: int | None, log: bool) -> Nested:
    name = "log_softmax" if log else "softmax"
    require_arithmetic(x.data.dtype, name)
    if axis is None and len(x.data.shape) > 1:
        raise ValueError(
            f"{name} needs an axis for shape {x.shape}: axis={len(x.levels)} to normalise along "
            "each row, or axis=-1 within each item."
        )
    lanes = along(x, -1 if axis is None else axis, name)
    return lanes.per_item(primitives.softmax(_as_floats(lanes.data), lanes.offsets, log))
