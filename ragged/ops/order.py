"""Sorting, searching and counting within rows."""

from __future__ import annotations

from typing import Any, Literal

import numpy as np

from .. import primitives
from ..basics.dtypes import BOOL, FLOAT64, INT64, is_float, require_arithmetic
from ..basics.rules import require_one_device, require_within_reach
from ..core.nested import Nested, require_equal_levels, require_innermost
from ..primitives import Buffer, transfer
from .by_mask import keep_items
from .by_slice import head
from .elementwise import as_operand
from .inputs import as_integers, whole_number
from .move import shift
from .numbering import row_ids
from .reduce import reduce
from .regrouping import firsts
from .selection import gather, spread


def _require_scalars(x: Nested, axis: int | None, name: str) -> None:
    require_arithmetic(x.data.dtype, name)
    require_innermost(x, axis, name)
    if len(x.data.shape) > 1:
        feature = ", 0" * (x.data.ndim - 1)
        raise ValueError(
            f"{name} needs scalar items, not items of shape {x.data.shape[1:]}. To order them by "
            f"one feature, use a[a[...{feature}].argsort()]."
        )


def sort(x: Nested, descending: bool, axis: int | None, indices: bool = False) -> Nested:
    _require_scalars(x, axis, "argsort" if indices else "sort")
    level, data = x.levels[-1], x.data
    return Nested(
        primitives.sort(data, level.on(data.device), level.longest, bool(descending), indices),
        x.levels,
    )


def topk(x: Nested, k: Any, axis: int | None) -> tuple[Nested, Nested]:
    _require_scalars(x, axis, "topk")
    order = head(x, k, None, "k").apply(sort(x, True, axis, indices=True).data)
    starts = spread(x.levels[-1].on(x.data.device)[:-1], order.levels[-1])
    return Nested(gather(x.data, starts + order.data, distinct=True), order.levels), order


def _each_item(test: Literal["any", "all"], flags: Buffer) -> Buffer:
    """Whether `any` or `all` of each item's flags are set."""
    if len(flags.shape) == 1:
        return flags
    flat = flags.reshape((len(flags), flags[:1].size))
    return reduce(test, Nested(flat), 1, False, None).data


def unique_consecutive(x: Nested, axis: int | None) -> Nested:
    require_arithmetic(x.data.dtype, "unique_consecutive")
    require_innermost(x, axis, "unique_consecutive")
    data, before = x.data, shift(x, 1, 0, None, left=False).data
    changed = data != before
    if is_float(data.dtype):
        changed = changed & ~(np.isnan(data) & np.isnan(before))
    kept = _each_item("any", changed) | firsts(x.levels[-1], data.device)
    return keep_items(x, len(x.levels) - 1, kept).apply(data)


def unique(x: Nested, axis: int | None) -> Nested:
    _require_scalars(x, axis, "unique")
    return unique_consecutive(sort(x, False, None), None)


def find(x: Nested, value: Any, axis: int | None) -> Nested:
    require_arithmetic(x.data.dtype, "find")
    require_innermost(x, axis, "find")
    value, device = as_operand(value), x.data.device
    level, item = x.levels[-1], x.data.shape[1:]
    value = value.data if type(value) is Nested else value
    shape = getattr(value, "shape", ())
    if shape == (level.count, 1, *item):
        value = spread(transfer(value, device).reshape((level.count, *item)), level)
    elif shape not in ((), item):
        raise ValueError(
            f"find takes a scalar or one item of shape {item}, or one for each row, of shape "
            f"{(level.count, 1, *item)}; not {shape}."
        )
    matches = np.equal(x.data, transfer(value, device) if shape else value)
    rows = Nested(_each_item("all", matches), (level,))
    found, first = (
        reduce("any", rows, 1, False, None).data,
        reduce("argmax", rows, 1, False, 0).data,
    )
    return Nested(np.where(found, first, level.lengths(device)), x.levels[:-1])


def bincount(x: Nested, size: int, weights: Any, axis: int | None) -> Nested:
    _require_scalars(x, axis, "bincount")
    size, rows = whole_number(size, "size"), x.levels[-1].count
    values = (
        x.data.astype(INT64) if x.data.dtype == BOOL else as_integers(x.data, "bincount's items")
    )
    if weights is not None:
        if type(weights) is not Nested or weights.shape != x.shape:
            raise ValueError(f"weights must be a RaggedArray of shape {x.shape}, like the items.")
        require_one_device([values.device, weights.data.device])
        require_equal_levels(x.levels, weights.levels, "bincount")
        require_arithmetic(weights.data.dtype, "bincount")
        weights = weights.data.astype(FLOAT64, copy=False)
    least, greatest = primitives.extremes(values) if len(values) else (0, -1)
    if least < 0 or greatest >= size:
        raise ValueError(
            f"bincount needs items from 0 to size - 1, which is {size - 1}, but one is "
            f"{least if least < 0 else greatest}."
        )
    primitives.require_room((rows, size), INT64, values.device)
    counts = primitives.bincount(row_ids(x, None).data * size + values, weights, rows * size)
    return Nested(counts.reshape((rows, size)), x.levels[:-1])


def isin(x: Nested, candidates: Any, invert: bool) -> Nested:
    data, values = x.data, as_operand(candidates.data if type(candidates) is Nested else candidates)
    values = np.asarray(values) if type(values) in (int, float) else values
    for dtype in (data.dtype, values.dtype):
        require_arithmetic(dtype, "isin")
    require_within_reach(data.device, values.device)
    flat = transfer(values, data.device).reshape(values.size)
    return Nested(primitives.isin(data, flat, bool(invert)), x.levels)
