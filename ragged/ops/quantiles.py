"""Medians and quantiles, by NumPy's linear method."""

from __future__ import annotations

from math import prod
from numbers import Real
from typing import Any

import numpy as np

from .. import primitives
from ..basics.dtypes import FLOAT64, NAT, is_time, require_arithmetic
from ..core.level import Level
from ..core.nested import Nested
from ..primitives import Buffer, with_fill
from . import times
from .fills import fill_values
from .indexing.by_mask import kept
from .indexing.selection import gather
from .reduce import float_dtype
from .reduce_outer import Across, is_outer
from .resolve_axis import along
from .sort_keys import ordered, reinterpreted


def quantile(x: Nested, q: Any, axis: int | None, keepdims: bool, fill: Any, where: Any) -> Any:
    if not isinstance(q, Real) or not 0 <= float(q) <= 1:
        raise ValueError(f"q must be one number from 0 to 1, not {q!r}.")
    if not is_time(x.data.dtype):
        require_arithmetic(x.data.dtype, "quantile")
    if axis is not None and is_outer(x, axis):
        across = Across(x, axis)
        inner = quantile(across.rows, q, 1, False, fill, across.beside(where, "where"))
        return across.result(inner.data, keepdims)
    view = along(x, axis, "quantile")
    data, level, item = view.data, view.level, view.data.shape[1:]
    flags = None if where is None else view.flags(where)
    if flags is not None and flags.shape != data.shape:
        flags = primitives.full(data.shape, flags, data.device)
    if item:  # make a separate row of scalars for each element of the item shape
        data, level = _transposed(data), _repeated(level, prod(item), data.device)
        flags = None if flags is None else _transposed(flags)
    if flags is not None:
        level = kept(level, flags)
        data = primitives.compress(data, flags, level.total)

    def by_row(y: Buffer) -> Buffer:
        rows = view.level.count
        return _transposed(y.reshape((prod(item), rows))).reshape((rows, *item)) if item else y

    result = by_row(_row_quantiles(data, level, float(q)))
    if fill is not None:
        filled = by_row(level.lengths(data.device) > 0)
        result = with_fill(filled, result, fill_values(fill, result, None))
    if axis is None and not keepdims:
        return primitives.as_scalar(result)
    return view.per_row(result, keepdims)


def _transposed(data: Buffer) -> Buffer:
    """Flatten `data` from ``[items, elements]`` to element-major order."""
    count, width, device = data.shape[0], prod(data.shape[1:]), data.device
    indices = primitives.arange(width, device)[:, None] + primitives.arange(count, device, width)
    return gather(data.reshape(data.size), indices.reshape(indices.size), distinct=True)


def _repeated(level: Level, times: int, device: str) -> Level:
    """Return a level with the rows of `level` repeated `times` times, end to end."""
    starts = primitives.arange(times, device, level.total)[:, None] + level.on(device)[:-1]
    return Level.starting_at(starts.reshape(starts.size), times * level.total)


def _row_quantiles(data: Buffer, level: Level, q: float) -> Buffer:
    """Return quantile `q` of each row of scalars, with NaN or NaT for an empty row."""
    device, timed, dtype = data.device, is_time(data.dtype), float_dtype(data.dtype)
    offsets = level.on(device)
    if not level.total and timed:
        return primitives.full((level.count,), np.array(NAT).view(data.dtype), device)
    if not level.total:  # these means are NaN too and, unlike a constant, they have a gradient
        return primitives.reduce("mean", data, offsets, dtype)
    three = primitives.ranked(ordered(data, "quantile"), offsets, level.longest, q)
    if not timed:
        return primitives.interpolate(three, offsets, q)
    lengths = level.lengths(device)
    places = np.maximum(lengths - 1, 0).astype(FLOAT64) * q
    shares = places - np.floor(places)
    low, high, greatest = (three[:, i] + 1 for i in range(3))  # as counts, which undoes `ordered`
    counts = times.between(low, np.where(shares > 0, high, low), shares)
    return reinterpreted(np.where((lengths == 0) | (greatest == NAT), NAT, counts), data.dtype)
